"""From the passes that were asked for to the passes that run: stages are expanded and missing steps added."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

from tt_opt.compiler.settings import checked, settle
from tt_opt.compiler.stages import Level, family_of, level_of, serves
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import Diagnostic, report
from tt_opt.passes import registry
from tt_opt.passes.info import PassInfo, Stage, Step
from tt_opt.targets.options import Options

_TARGET_NAMES = {"gpu": "GPUs", "nvidia": "NVIDIA GPUs", "amd": "AMD GPUs", "cpu": "CPUs"}
_TTIR_STAGE = "make-ttir"
_TILE_IMPORT = "tile-to-ttir"


class Run(NamedTuple):
    """One pass, ready to be called."""

    info: PassInfo
    step: Step
    options: Options

    @property
    def label(self) -> str:
        return registry.spell_step(self.step)


def plan(module: Module, passes: Sequence[str | Step], options: Options, *, quiet: bool = False) -> list[Run]:
    """Unless `quiet`, a note names the passes that are added because the module is of an earlier stage."""
    if not passes:
        return []
    steps = [registry.parse_step(step) for step in passes]
    options = checked(options)
    for step in steps:
        if arch := _shared_options(step).get("arch"):
            given, options = options.arch, checked(options._replace(arch=str(arch)))
            if given not in (None, options.arch):
                report(Diagnostic("warning", f"the target {given} is ignored: --{step.flag} names {options.arch}"))
    level = level_of(module)
    options = settle(module, level, options, [registry.find(step.flag).target for step in steps])
    planner = _Planner(level, options)
    for step in steps:
        planner.add_requested(step, quiet)
    return planner.runs


def expand(passes: Sequence[str], options: Options) -> list[Run]:
    """Exactly these passes and stages, for options that are already settled."""
    planner = _Planner(Level.TTIR, options)
    for step in passes:
        planner.add(registry.parse_step(step), options)
    return planner.runs


def steps_of(stage: Stage, options: Options) -> list[Step]:
    """What a stage stands for with these options, less what is disabled or for another kind of target."""
    family = family_of(options.arch or "")
    steps = [registry.parse_step(step) for step in stage.steps(options)]
    return [s for s in steps if s.flag not in options.disable and serves(registry.find(s.flag).target, family)]


class _Planner:
    def __init__(self, level: Level, options: Options) -> None:
        self.level, self.options = level, options
        self.family = family_of(options.arch or "")
        self.runs: list[Run] = []
        self.done: set[str] = set()

    def add_requested(self, step: Step, quiet: bool) -> None:
        entry = registry.find(step.flag)
        if reason := self._mismatch(entry):
            report(Diagnostic("warning", f"--{entry.flag} is skipped: it is for {reason}"))
            return
        # What a pass depends on must agree with it: --pipeline=4 schedules for four stages.
        options = checked(self.options._replace(**_shared_options(step)))
        added = list(self._add_needs(entry, options))
        if added and not quiet:
            flags = " ".join(f"--{flag}" for flag in added)
            report(Diagnostic("note", f"--{entry.flag} first runs {flags}"))
        self.add(step, options)

    def _mismatch(self, entry: PassInfo | Stage) -> str | None:
        kind = _TARGET_NAMES.get(entry.target)
        if (entry.target, self.level) == ("cpu", Level.TTGIR):
            return f"{kind}, and the module is TTGIR"
        if entry.target not in ("any", "cpu") and self.level is Level.TTCIR:
            return f"{kind}, and the module is TTCIR"
        return None if serves(entry.target, self.family) else f"{kind}, and the target is {self.options.arch}"

    def _add_needs(self, entry: PassInfo | Stage, options: Options) -> Iterator[str]:
        needs = entry.needs if self.level <= Level.TTIR else ()
        if self.level is Level.TILE and entry.flag != _TILE_IMPORT:
            needs = (_TILE_IMPORT, *needs)
        for need in map(registry.parse_step, needs):
            needed = registry.find(need.flag)
            if need.flag in self.done or need.flag in options.disable or self._mismatch(needed):
                continue
            yield from self._add_needs(needed, options)
            later = self._runs_past_ttir() if need.flag == _TTIR_STAGE else []
            del self.runs[len(self.runs) - len(later) :]
            self.add(need, options)
            self.runs += later
            yield need.flag

    def _runs_past_ttir(self) -> list[Run]:
        """The passes of --make-ttir are written for TTIR, so they go before these."""
        return list(dropwhile(lambda run: run.info.target == "any", self.runs))

    def add(self, step: Step, options: Options) -> None:
        entry = registry.find(step.flag)
        self.done.add(entry.flag)
        if isinstance(entry, PassInfo):
            self.runs.append(Run(entry, step, options))
        else:
            for inner in steps_of(entry, options):
                self.add(inner, options)


def _shared_options(step: Step) -> dict:
    """The options of a pass that also exist for a whole compilation."""
    names = {"target": "arch", "num-stages": "num_stages", "num-warps": "num_warps", "num-ctas": "num_ctas"}
    return {names[name]: value for name, value in step.options if name in names}
