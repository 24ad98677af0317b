"""Building a GPU kernel again, in another way, when the first build came out badly.

    too much shared memory                  =>    without bets, then with fewer stages
    spills                                  =>    once with warps that have more room
    spills, serial wgmma, few threads       =>    at most twice with fewer bets

A kernel that comes out well is built once. Every attempt starts from the same TTIR, so each is as right as the first.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from tt_opt.analysis.registers import REGISTERS_PER_THREAD
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler.bets import Report, Trace, bets_of
from tt_opt.compiler.runner import Observer
from tt_opt.compiler.settings import takes_hints
from tt_opt.dialects import scf
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError, Diagnostic, OutOfChipMemory, handle_diagnostics, report
from tt_opt.pipelines.steps import GREEDY, MAJOR, ONLY_MEMORY, SLIGHT
from tt_opt.targets.options import DEFAULT_NUM_STAGES, DEFAULT_NUM_WARPS, Settings

Compile = Callable[[Module, Settings, Sequence[Observer]], Artifacts]

_LOOP_STAGES = "tt.num_stages"
# At 255 registers a thread, these have all of a multiprocessor's. More warps only hold more copies of the scalars.
_ROOMIEST_WARPS = 8


class _Attempt(NamedTuple):
    settings: Settings
    max_stages: int | None = None  # Also for the loops that ask for their own number.

    def without(self, flags: Sequence[str]) -> "_Attempt":
        return self._replace(settings=self.settings._replace(disable=self.settings.disable.union(flags)))

    def run(self, compile: Compile, module: Module, observers: Sequence[Observer]) -> Artifacts:
        settings = self.settings
        if self.max_stages:
            settings = settings._replace(num_stages=min(_stages_of(settings), self.max_stages))
            for loop in module.find(scf.For):
                if _LOOP_STAGES in loop.attrs:
                    loop.attrs[_LOOP_STAGES] = min(loop.attrs[_LOOP_STAGES], self.max_stages)
        artifacts = compile(module, settings, observers)
        stages = {"num_stages": _stages_of(settings)} if artifacts.metadata else {}
        return Artifacts(artifacts.asm, artifacts.metadata | stages)


class _Build(NamedTuple):
    attempt: _Attempt
    module: Module  # As the passes have left it.
    outcome: Artifacts | CompileError
    report: Report | None  # If ptxas has run.
    bets: list[str]
    said: list[Diagnostic]

    @property
    def overflow(self) -> tuple[str, int] | None:
        """The memory that is too small, and how much of it is needed."""
        return (self.outcome.memory, self.outcome.needed) if isinstance(self.outcome, OutOfChipMemory) else None

    @property
    def plain(self) -> _Attempt:
        """Also without the bets that did not apply, since one might in place of another."""
        return self.attempt.without(list(bets_of(self.attempt.settings)))

    @property
    def is_in_trouble(self) -> bool:
        return bool(self.report and self.report.trouble)


def best_build(
    compile: Compile, module: Module, settings: Settings, observers: Sequence[Observer], original: Callable[[], Module]
) -> Artifacts:
    """For TTIR or Tile IR. Only the build that is kept reports its warnings and remarks, and is shown to observers.

    `module` is left as the passes made it: in the build that observers saw, or else in the first.
    `original` makes it anew as it is now, for the few kernels that are built again.
    """
    search = _Search(compile, original)
    best = search.best(_Attempt(settings), None if observers else module)
    for diagnostic in search.reasons:
        report(diagnostic)
    if observers:
        return best.attempt.run(compile, module, observers)
    for diagnostic in best.said:
        report(diagnostic)
    if isinstance(best.outcome, CompileError):
        raise best.outcome
    return best.outcome


class _Search:
    def __init__(self, compile: Compile, original: Callable[[], Module]) -> None:
        self.compile, self._original = compile, original
        self.reasons: list[Diagnostic] = []
        self._blameless: set[str] = set()  # Bets without which the kernel has needed just as much memory.

    @cached_property
    def module(self) -> Module:
        return self._original()

    def best(self, asked: _Attempt, first_module: Module | None) -> _Build:
        build = self._build(asked, first_module)
        if build.overflow:
            build = self._fitted(build)
        # Too few warps are the likelier cause of a spill, and more of them leave room for the bets too.
        has_few_warps = build.module.num_warps == (asked.settings.num_warps or DEFAULT_NUM_WARPS) < _ROOMIEST_WARPS
        if has_few_warps:
            return self._without_lost_bets(self._with_roomier_warps(build))
        return self._with_roomier_warps(self._without_lost_bets(build))

    def _build(self, attempt: _Attempt, module: Module | None = None) -> _Build:
        module, trace, said = module or self.module.clone(), Trace(attempt.settings), list[Diagnostic]()
        try:
            with handle_diagnostics(said.append):
                artifacts = attempt.run(self.compile, module, [trace])
        except CompileError as error:
            return _Build(attempt, module, error, None, trace.bets, said)
        found = Report.of(module.kernel(attempt.settings.kernel), artifacts) if "cubin" in artifacts.asm else None
        return _Build(attempt, module, artifacts, found, trace.bets, said)

    def _say(self, severity: str, message: str, build: _Build) -> None:
        kernel = build.module.kernel(build.attempt.settings.kernel)
        self.reasons.append(Diagnostic(severity, message, kernel.loc, kernel.position))

    def _fitted(self, first: _Build) -> _Build:
        """If nothing fits, the error is that of the plain kernel with the stages that were asked for."""
        plain = self._with_bets_that_fit(first)
        error, settings = plain.outcome, first.attempt.settings
        if not isinstance(error, OutOfChipMemory) or not takes_hints(self.module, settings):
            return plain
        asked = [loop.attrs.get(_LOOP_STAGES, _stages_of(settings)) for loop in self.module.find(scf.For)]
        most = max(asked, default=_stages_of(settings))  # Tile IR has loops of its own kind.
        for stages in range(min(most - 1, most * error.limit // error.needed + 1), 0, -1):
            build = self._with_bets_that_fit(self._build(first.attempt._replace(max_stages=stages)))
            if isinstance(build.outcome, Artifacts):
                needs = f"{most} stages need {error.needed} {error.unit} of {error.memory}"
                message = f"{needs}, and {settings.arch} allows {error.limit}; the kernel is built with {stages}"
                self._say("warning", message, build)
                return build
        return plain

    def _with_bets_that_fit(self, first: _Build) -> _Build:
        """An attempt that does not fit ends before LLVM, so it is cheap to try without each bet before without all."""
        if not (first.overflow and first.bets):
            return first
        singly = [([bet], first.attempt.without([bet])) for bet in first.bets if bet not in self._blameless]
        for flags, attempt in [*singly, (first.bets, first.plain)]:
            build = self._build(attempt)
            if isinstance(build.outcome, Artifacts):
                self._say("remark", f"built again without {_listed(flags)}, to fit in the chip's memory", build)
                break
            if not build.bets:  # It was the plain one.
                break
            if build.overflow == first.overflow:
                self._blameless.update(flags)
        return build

    def _without_lost_bets(self, first: _Build) -> _Build:
        ranks = {flag: rank for flag, rank in bets_of(first.attempt.settings).items() if rank != ONLY_MEMORY}
        if first.report and first.report.trouble and first.bets and ranks.get(first.bets[0]) == GREEDY:
            self._say("remark", f"built again without --{first.bets[0]}: {first.report.trouble}", first)
            first = self._build(first.attempt.without(first.bets[:1]))
        bets, plain = [bet for bet in first.bets if bet in ranks], first.attempt.without(list(ranks))
        suspects = [bet for bet in bets if ranks[bet] > SLIGHT]
        if not (first.report and first.report.trouble and suspects):
            return first
        minor = [bet for bet in bets if ranks[bet] < MAJOR]
        if minor != bets and suspects[0] in minor:  # The major bets gain the most, so they get a chance by themselves.
            best = _better(self._build(first.attempt.without(minor)), first)
            best = _better(self._build(plain), best) if best.is_in_trouble else best
        else:  # The plain build tells whether the bets are to blame at all. If only they are, perhaps just the last is.
            best = _better(self._build(plain), first)
            if len(suspects) > 1 and not best.is_in_trouble:
                bolder = self._build(first.attempt.without(suspects[:1]))
                best = bolder if bolder.report and not bolder.is_in_trouble else best
        if best is not first:
            withdrawn = [bet for bet in bets if bet in best.attempt.settings.disable]
            self._say("remark", f"built again without {_listed(withdrawn)}: {first.report.trouble}", best)
        return best

    def _with_roomier_warps(self, first: _Build) -> _Build:
        if not (first.report and first.report.spills and self._may_change_warps(first)):
            return first
        before, spilled = first.module.num_warps, first.report.spilled_bytes
        # A thread has 255 registers of 4 bytes. If it spills less than that, half its share will probably fit.
        warps = min(2 * before, _ROOMIEST_WARPS) if spilled < 4 * REGISTERS_PER_THREAD else _ROOMIEST_WARPS
        build = self._build(first.attempt._replace(settings=first.attempt.settings._replace(num_warps=warps)))
        if not (build.report and build.report.spills_far_less_than(first.report)):
            return first
        reason = f"with {before}, each thread spilled {spilled} bytes"
        self._say("remark", f"built again with {build.module.num_warps} warps: {reason}", build)
        return build

    def _may_change_warps(self, build: _Build) -> bool:
        """Other warps change how many CTAs are resident at once, which programs that wait for each other rely on."""
        settings, module = build.attempt.settings, build.module
        may_wait = settings.launch_cooperative_grid or any(op.observes_other_programs() for op in self.module.walk())
        is_fixed = may_wait or module.maxnreg or not takes_hints(self.module, settings)
        has_long_block = "add-warps" in build.bets and module.num_warps > _ROOMIEST_WARPS  # Fewer would take seconds.
        return module.num_warps != _ROOMIEST_WARPS and not (is_fixed or has_long_block)


def _better(new: _Build, old: _Build) -> _Build:
    return new if new.report and old.report and new.report.is_better_than(old.report) else old


def _stages_of(settings: Settings) -> int:
    return DEFAULT_NUM_STAGES if settings.num_stages is None else settings.num_stages


def _listed(flags: Sequence[str]) -> str:
    return ", ".join(f"--{flag}" for flag in flags)
