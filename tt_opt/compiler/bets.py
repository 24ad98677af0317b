"""Which bets a compilation made, and whether it lost them.

A bet is a step that spends registers or shared memory for speed, on an estimate. Only ptxas knows whether that was
right. A build is judged by its report and never by a timing, so the same input always gives the same code.
"""

from typing import NamedTuple

from tt_opt.analysis.launch_values import versions_of
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.codegen.nvidia.register_budget import ctas_that_fit
from tt_opt.compiler.planning import Run
from tt_opt.compiler.runner import Observer
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.pipelines import PIPELINES
from tt_opt.targets.options import Settings

# Measured: up to here a spill stays in the L1 cache and costs less than most bets gain. Bets on dots gain more.
_HARMLESS_SPILL_BYTES, _HARMLESS_SPILL_BYTES_WITH_DOTS = 128, 256
_FEW_THREADS = 512  # On a multiprocessor, of 2,048. With fewer, a kernel without dots hides little of memory's latency.
_COLLAPSE = 4  # A bet may trade threads for loads in flight, but not by this factor.
_NO_ATTRS: dict[str, object] = {}


def bets_of(settings: Settings) -> dict[str, int]:
    """The rank of each bet that may be withdrawn. One that `--enable` names may not."""
    steps = [step for steps in PIPELINES[settings.family].values() for step in steps]
    return {step.flag: step.bet for step in steps if step.bet and step.flag not in settings.enable}


class Trace(Observer):
    """Notes the bets that applied, which is those that changed the ops or their attributes."""

    def __init__(self, settings: Settings) -> None:
        self._ranks = bets_of(settings)
        self._applied: dict[str, None] = {}
        self._ops: list[Op] = []
        self._attrs: list[dict[str, object]] = []  # The ops' own dictionaries, which a pass changes in place.
        self._copies: list[dict[str, object]] = []
        self._is_current = False  # Whether those are known to show the module as it is.

    def before(self, run: Run, module: Module) -> None:
        if run.info.flag in self._ranks and not self._is_current and self._has_changed(ops := module.walk()):
            self._ops, self._attrs = ops, [op.attrs for op in ops]
            self._copies = [attrs.copy() if attrs else _NO_ATTRS for attrs in self._attrs]

    def after(self, run: Run, module: Module) -> None:
        is_bet = run.info.flag in self._ranks
        self._is_current = is_bet and not self._has_changed(module.walk())
        if is_bet and not self._is_current:
            self._applied[run.info.flag] = None

    def _has_changed(self, ops: list[Op]) -> bool:
        return ops != self._ops or self._attrs != self._copies

    @property
    def bets(self) -> list[str]:
        """In the order in which to suspect them: by rank, and within a rank the last first."""
        last_first = reversed(self._applied)
        return sorted(last_first, key=self._ranks.__getitem__)


def likely_versions(kernel: tt.Func) -> list[tt.Func]:
    """A kernel with dots falls back only on odd arguments. One without may do so for an ordinary grid."""
    if has_dot(kernel):
        return [kernel]
    return [version for version in versions_of(kernel) if markers.LAST_RESORT not in version.attrs]


class Report(NamedTuple):
    """What ptxas says of a kernel's worst version, among those that are likely to run."""

    has_dots: bool
    threads: int  # In a CTA.
    registers: int
    spilled_bytes: int
    serializes_wgmma: bool

    @staticmethod
    def of(kernel: tt.Func, artifacts: Artifacts) -> "Report":
        versions = LaunchPlan.from_metadata(artifacts.metadata).versions[: len(likely_versions(kernel))]
        worst = max(versions, key=lambda version: (version.spills, version.registers))
        registers, spills = worst.registers or 0, worst.spills or 0
        return Report(has_dot(kernel), worst.threads, registers, spills, bool(worst.serializes_wgmma))

    @property
    def resident_threads(self) -> int:
        """As far as registers limit them. A pass knows for itself how much shared memory it takes."""
        return self.threads * ctas_that_fit(self.threads, self.registers)

    @property
    def spills(self) -> bool:
        return self.spilled_bytes > _HARMLESS_SPILL_BYTES

    @property
    def spills_more_than_bets_gain(self) -> bool:
        return self.spilled_bytes > _HARMLESS_SPILL_BYTES_WITH_DOTS if self.has_dots else self.spills

    @property
    def trouble(self) -> str | None:
        """What makes a build without bets worth its time."""
        if self.spills_more_than_bets_gain:
            return f"each thread spilled {self.spilled_bytes} bytes"
        if self.serializes_wgmma:
            return "ptxas serialised the wgmma instructions"
        if not self.has_dots and self.resident_threads < _FEW_THREADS:
            return f"at {self.registers} registers, a multiprocessor held only {self.resident_threads} threads"
        return None

    def spills_far_less_than(self, other: "Report") -> bool:
        return not self.spills or 2 * self.spilled_bytes * self.threads <= other.spilled_bytes * other.threads

    def is_better_than(self, other: "Report") -> bool:
        """Clearly so, in the respect that troubles the other. In doubt the bet stands."""
        if other.spills_more_than_bets_gain:
            return self.spills_far_less_than(other)
        if self.spills_more_than_bets_gain:
            return False
        if other.serializes_wgmma:
            return not self.serializes_wgmma
        return self.resident_threads >= _COLLAPSE * other.resident_threads
