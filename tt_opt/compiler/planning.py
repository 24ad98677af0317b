"""From the passes that were asked for to the passes that run: stages are expanded and missing steps added."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import dropwhile
from typing import Any, NamedTuple

from tt_opt.compiler.settings import checked, settle
from tt_opt.compiler.stages import IMPORTS, Level, level_of, serves
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import Diagnostic, report
from tt_opt.passes import registry
from tt_opt.passes.invocations import Invocation, parse_flag
from tt_opt.passes.joining import pipeline_with
from tt_opt.passes.registry import PassInfo
from tt_opt.pipelines import Stage
from tt_opt.pipelines.steps import Step
from tt_opt.targets.options import Options, Settings

_TARGET_NAMES = {"gpu": "GPUs", "nvidia": "NVIDIA GPUs", "amd": "AMD GPUs", "cpu": "CPUs"}
# The options of passes that also exist for a whole compilation.
_SHARED_OPTIONS = {"target": "arch", "num-stages": "num_stages", "num-warps": "num_warps", "num-ctas": "num_ctas"}


class Run(NamedTuple):
    """One pass, ready to be called."""

    info: PassInfo
    invocation: Invocation
    settings: Settings

    @property
    def label(self) -> str:
        return str(self.invocation)


def plan(module: Module, passes: Sequence[Invocation], options: Options, *, quiet: bool = False) -> list[Run]:
    """For checked options. Unless `quiet`, a note names the passes that are added to those asked for."""
    if not passes:
        return []
    for invocation in passes:
        if arch := _shared_options(invocation).get("arch"):
            options = aimed_at(options, arch, invocation.flag)
    level = level_of(module)
    settings = settle(module, level, options, [registry.find(invocation.flag).target for invocation in passes])
    planner = _Planner(level, settings)
    for invocation in passes:
        planner.add_requested(invocation, quiet)
    return planner.runs


def aimed_at(options: Options, arch: str, flag: str) -> Options:
    """With the target that an option of a pass names."""
    aimed = checked(options._replace(arch=arch))
    if options.arch not in (None, aimed.arch):
        report(Diagnostic("warning", f"the target {options.arch} is ignored: --{flag} names {aimed.arch}"))
    return aimed


def expand(steps: Sequence[Step], settings: Settings) -> list[Run]:
    """These passes and stages, for a module that has been through the ones before them."""
    # A user's pass may be declared again, so a plan with one is not kept.
    return list((_expanded.__wrapped__ if registry.user_places() else _expanded)(tuple(steps), settings))


@lru_cache(maxsize=256)
def _expanded(steps: tuple[Step, ...], settings: Settings) -> list[Run]:
    planner = _Planner(Level.TTIR, settings)
    for step in steps:
        planner.add_step(step, settings)
    return planner.runs


def _invocation(step: Step, settings: Settings) -> Invocation:
    values = {name: value(settings) if callable(value) else value for name, value in step.options.items()}
    return Invocation(step.flag, tuple((name.replace("_", "-"), value) for name, value in values.items()))


def _shared_options(invocation: Invocation) -> dict[str, Any]:
    return {_SHARED_OPTIONS[name]: value for name, value in invocation.options if name in _SHARED_OPTIONS}


class _Planner:
    def __init__(self, level: Level, settings: Settings) -> None:
        self.level, self.settings = level, settings
        self.pipeline = pipeline_with(registry.user_places(), settings.family)
        self.runs: list[Run] = []
        self.done: set[str] = set()
        # The first place of each pass in the pipeline, and what it builds on there. `Step` gives the rule.
        self.steps = {step.flag: step for step in IMPORTS.values()}
        self.needs: dict[str, tuple[str, ...]] = {}
        for stage, steps in self.pipeline.items():
            foundations: tuple[str, ...] = ()
            for step in steps:
                derived = foundations or registry.find(stage).needs
                self.steps.setdefault(step.flag, step)
                self.needs.setdefault(step.flag, derived if step.needs is None else step.needs)
                if step.foundation:
                    foundations += (step.flag,)

    def _step(self, flag: str) -> Step:
        return self.steps.get(flag) or Step(flag)

    def add_step(self, step: Step, settings: Settings) -> None:
        """A step of a stage. What it always needs mostly stands above it, and so has been added."""
        for need in map(self._step, step.always_needs):
            if need.flag not in self.done and need.when(settings):
                self.add_step(need, settings)
        self._add(_invocation(step, settings), settings)

    def _add(self, invocation: Invocation, settings: Settings) -> None:
        entry = registry.find(invocation.flag)
        self.done.add(entry.flag)
        if isinstance(entry, PassInfo):
            self.runs.append(Run(entry, invocation, settings))
            return
        for step in self.pipeline[entry.flag]:
            if step.runs(settings):
                self.add_step(step, settings)

    def add_requested(self, invocation: Invocation, quiet: bool) -> None:
        entry, settings = registry.find(invocation.flag), self.settings
        if reason := self._mismatch(entry):
            report(Diagnostic("warning", f"--{entry.flag} is skipped: it is for {reason}"))
            return
        if shared := _shared_options(invocation):  # What runs first must agree: --pipeline=4 schedules four stages.
            settings = checked(settings._replace(**shared))
        added = dict.fromkeys(self._add_prerequisites(entry, settings))
        if added and not quiet:
            report(Diagnostic("note", f"--{entry.flag} first runs {' '.join(f'--{flag}' for flag in added)}"))
        self._add(self._with_switches(invocation, settings), settings)

    def _with_switches(self, invocation: Invocation, settings: Settings) -> Invocation:
        """Add the options by which the pipeline would pass on `--enable` and `--disable`."""
        step = self._step(invocation.flag)
        usual = _invocation(step, settings._replace(enable=frozenset(), disable=frozenset())).options
        changed = dict(option for option in _invocation(step, settings).options if option not in usual)
        return Invocation(invocation.flag, tuple((changed | dict(invocation.options)).items()))

    def _mismatch(self, entry: PassInfo | Stage) -> str | None:
        kind = _TARGET_NAMES.get(entry.target)
        if (entry.target, self.level) == ("cpu", Level.TTGIR):
            return f"{kind}, and the module is TTGIR"
        if entry.target not in ("any", "cpu") and self.level in (Level.TTCIR, Level.TRITON_CPU):
            return f"{kind}, and the module is TTCIR"
        return None if serves(entry.target, self.settings.family) else f"{kind}, and the target is {self.settings.arch}"

    def _needs_of(self, entry: PassInfo | Stage) -> tuple[str, ...]:
        if self.level > Level.TTIR:
            return ()
        # A pass for any target, such as --cse, takes IR of any stage wherever a pipeline has put it.
        needs = entry.needs if entry.target == "any" else self.needs.get(entry.flag, entry.needs)
        if self.level in IMPORTS and entry.flag != IMPORTS[self.level].flag:
            return IMPORTS[self.level].flag, *needs
        return needs

    def _add_prerequisites(self, entry: PassInfo | Stage, settings: Settings) -> Iterator[str]:
        """Add what a pass that is named alone builds on, and give the flags."""
        for need in map(parse_flag, self._needs_of(entry)):
            needed = registry.find(need.flag)
            if need.flag not in self.done and need.flag not in settings.disable and not self._mismatch(needed):
                yield from self._add_prerequisites(needed, settings)
                yield from self._add_if_it_applies(need, settings)
        yield from self._add_always_needed(entry.flag, settings)

    def _add_always_needed(self, flag: str, settings: Settings) -> Iterator[str]:
        for need in self._step(flag).always_needs:
            if not self.runs or self.runs[-1].info.flag != need:  # Any pass since then may have outdated its work.
                yield from self._add_always_needed(need, settings)
                yield from self._add_if_it_applies(Invocation(need), settings)

    def _add_if_it_applies(self, need: Invocation, settings: Settings) -> Iterator[str]:
        step = self._step(need.flag)
        if not step.when(settings):
            return
        # The passes of --make-ttir are written for TTIR, so they go before all that have made something else.
        later = list(dropwhile(lambda run: run.info.target == "any", self.runs)) if need.flag == "make-ttir" else []
        del self.runs[len(self.runs) - len(later) :]
        self._add(need if need.options else _invocation(step, settings), settings)
        self.runs += later
        yield need.flag
