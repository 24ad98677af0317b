"""Testing what the author has promised with `tl.assume`, `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy`.

    llvm.intr.assume %holds                       =>     if not %holds: ttc.check fault
    %i = arith.addi … {tt.divisibility = 16}             %i = arith.addi …;  if %i % 16 != 0: ttc.check fault

The kernel's own values do not change. A divisor is promised only of the first element of each run of consecutive ones.
"""

from collections.abc import Callable
from functools import partial

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.analysis.hints import HINTS, has_hints, read_hint
from tt_opt.dialects import llvm
from tt_opt.dialects.builtin import Module
from tt_opt.findings.sites import Site
from tt_opt.ir.core import Op
from tt_opt.ir.types import i32, i64, pointee
from tt_opt.passes.checks.probes import Sites, adding_sites, address, elementwise, own_ops, report_any
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_ADDRESS_LIMIT = 1 << 62  # The remainder changes no address. Without it, LLVM 22 aborts on vectors of differences.


@register_pass("check-promises", target="cpu")
def run(module: Module, options: Options) -> None:
    """For the device `check`: report a broken `tl.assume`, `multiple_of`, `max_contiguous` or `max_constancy`."""
    if not has_tiles(module, options):
        return
    with adding_sites(module) as sites:
        for op in own_ops(module):
            if isinstance(op, llvm.Assume):
                b = Scalars.ahead_of(op)
                broken = elementwise(b, i32, lambda b, holds: b.select(holds, 0, 1), op.condition)
                report_any(b, sites.add(op, Site("broken-promise", (), "tl.assume")), broken)
            elif has_hints(op) and len(op.results) == 1 and not op.result.type.element.is_float:
                _Hinted(op, sites).check()


class _Hinted:
    def __init__(self, op: Op, sites: Sites) -> None:
        self.op, self.sites, self.type = op, sites, op.result.type
        self.unit = pointee(self.type).element_bytes if self.type.element.is_pointer else 1

    def check(self) -> None:
        contiguity, divisibility, constancy = (read_hint(self.op.attrs, name, max(self.type.rank, 1)) for name in HINTS)
        if max(constancy) > 1 and self.type.is_tensor:
            self._require("max_constancy", constancy, partial(self._runs_hold, constancy, 0))
        if max(contiguity) > 1 and self.type.is_tensor:
            self._require("max_contiguous", contiguity, partial(self._runs_hold, contiguity, self.unit))
        if max(divisibility) > 1:
            self._require("multiple_of", divisibility, partial(self._divides, max(divisibility)))

    def _require(self, name: str, numbers: tuple[int, ...], holds: Callable[[Scalars, list[Int]], Int]) -> None:
        b, text = Scalars.behind(self.op), f"tl.{name}(…, {list(numbers) if len(numbers) > 1 else numbers[0]})"
        broken = b.generate(self.type.with_element(i32), lambda b, index: b.value(b.select(holds(b, [*index]), 0, 1)))
        site = self.sites.add(self.op, Site("broken-promise", (), text, self.type.shape))
        report_any(b, site, broken, lambda b, index: [self._number(b, index)])

    def _number(self, b: Scalars, index: list[Int]) -> Int:
        element = b.extract(self.op.result, index)
        return b.rem(address(b, element), _ADDRESS_LIMIT) if element.type.is_pointer else b.resize(element, i64)

    def _rises_by(self, b: Scalars, index: list[Int], dim: int, step: int) -> Int:
        """From the element before. The first of a row is compared with itself."""
        before = [b.max(b.sub(i, 1), 0) if d == dim else i for d, i in enumerate(index)]
        return b.compare("eq", b.sub(self._number(b, index), self._number(b, before)), step)

    def _runs_hold(self, lengths: tuple[int, ...], step: int, b: Scalars, index: list[Int]) -> Int:
        starts = [b.compare("eq", b.rem(i, length), 0) for i, length in zip(index, lengths)]
        return b.all(b.either(start, self._rises_by(b, index, dim, step)) for dim, start in enumerate(starts))

    def _divides(self, divisor: int, b: Scalars, index: list[Int]) -> Int:
        holds = b.compare("eq", b.rem(self._number(b, index), divisor), 0)
        for dim in range(len(index)):
            # Triton takes a row to say nothing of the others: [16, 16] is written of tiles whose rows are aligned.
            holds = b.either(holds, self._rises_by(b, index, dim, self.unit))
        return holds
