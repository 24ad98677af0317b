"""`ttg.warp_specialize`: further warps, which branch off when the kernel starts and run only the partitions."""

from typing import NamedTuple

from tt_opt.analysis.registers import REGISTERS_PER_MULTIPROCESSOR
from tt_opt.analysis.scratch import CAPTURE_BYTES, passed_captures, round_up, runs_once
from tt_opt.codegen.gpu.control import carrier_types, from_carriers, to_carriers
from tt_opt.codegen.gpu.emitter import Values, WarpGroup
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.targets.gpu import WARPS_PER_GROUP

_MIN_REGISTERS, _MAX_REGISTERS = 24, 256
_EVERYONE = 1  # The named barrier of all warps. Partitions have those above.
_MAX_PARTITIONS = 12
_FIRST_TURN = 14  # The named barriers at which the kernel's own two warp groups wait for their turns.
_BOOKKEEPING = (tt.Return, ttg.LocalDealloc, ttng.InvalBarrier, ttg.MemDescView, ttg.LocalBarrier)


class Budget(NamedTuple):
    """Registers per thread inside a `warp_specialize`: for the kernel's own warps, and for each further group."""

    own: int
    groups: list[int]


def first_warps(op: ttg.WarpSpecialize) -> list[int]:
    """The largest partitions come first, so that each starts at a multiple of its size or of a group."""
    sizes, first = op.partition_num_warps, round_up(module_of(op).num_warps, WARPS_PER_GROUP)
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    return [first + sum(sizes[other] for other in order[: order.index(index)]) for index in range(len(sizes))]


def total_warps(module: Module, kernel: tt.Func) -> int:
    ops = kernel.find(ttg.WarpSpecialize)
    ends = [first + count for op in ops for first, count in zip(first_warps(op), op.partition_num_warps)]
    return round_up(max(ends), WARPS_PER_GROUP) if ends else module.num_warps


def registers_at_launch(module: Module, kernel: tt.Func) -> int | None:
    """None unless warps trade registers."""
    ops = [op for op in kernel.find(ttg.WarpSpecialize) if op.requested_registers or op.actual_registers]
    if not ops or module.num_warps % WARPS_PER_GROUP:
        return None
    warps = total_warps(module, kernel)
    most = min(module.maxnreg or _MAX_REGISTERS, REGISTERS_PER_MULTIPROCESSOR // (32 * warps) // 8 * 8)
    if all(op.actual_registers for op in ops):
        used = [op.actual_registers[0] * module.num_warps + sum(_groups(op, warps)) * WARPS_PER_GROUP for op in ops]
        return min(most, round_up(-(-max(used) // warps), 8))
    return most


def _groups(op: ttg.WarpSpecialize, warps: int) -> list[int]:
    """For each further warp group, the most registers that a partition in it asks for."""
    wanted = list(zip(first_warps(op), op.partition_num_warps, op.actual_registers[1:] or op.requested_registers))
    starts = range(module_of(op).num_warps, warps, WARPS_PER_GROUP)
    asked = ([count for first, size, count in wanted if first - 4 < start < first + size] for start in starts)
    return [round_up(max([_MIN_REGISTERS, *counts]), 8) for counts in asked]


def take_turn(e: NvidiaEmitter) -> None:
    e.named_barrier(e.add(e.binary("lshr", e.warp(), 2), _FIRST_TURN), 2 * WARPS_PER_GROUP * 32)


def pass_turn(e: NvidiaEmitter) -> None:
    asm, other = Statement(e), e.binary("xor", e.binary("lshr", e.warp(), 2), _FIRST_TURN + 1)
    asm.emit(f"bar.arrive {asm.use('i32', other)}, {2 * WARPS_PER_GROUP * 32};")


class Workers:
    """They wait for the one `warp_specialize`, if that is sure to run, and end. Else they are told which is next."""

    def __init__(self, e: NvidiaEmitter, kernel: tt.Func) -> None:
        self.e, self.kernel, self.ops = e, kernel, kernel.find(ttg.WarpSpecialize)
        self.warps = total_warps(e.module, kernel)
        self.registers = registers_at_launch(e.module, kernel) if e.gpu.has_setmaxnreg else None
        self.are_told = not all(map(runs_once, self.ops))
        if self.warps > 32 or any(len(op.partitions) > _MAX_PARTITIONS for op in self.ops):
            raise self.ops[0].error(
                f"a CTA has at most 32 warps in {_MAX_PARTITIONS} partitions; this has {self.warps} warps"
            )

    def branch_off(self) -> None:
        e = self.e
        with e.leaving(e.compare("ult", e.hardware_warp(), e.module.num_warps), when=False):
            self._serve()
        e.state[Workers] = self
        if self.are_told:
            e.before_exit.append(lambda: self._announce(len(self.ops)))

    def meet(self) -> None:
        """CTAs that use each other's mbarriers meet too: after setting them up, and before taking them down."""
        if markers.CTAS_PER_CLUSTER in self.kernel.attrs or markers.COOPERATING in self.e.module.attrs:
            self.e.ptx("fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;")
        else:
            self.e.ptx(f"barrier.sync {_EVERYONE}, {32 * self.warps};")

    def _announce(self, number: int) -> None:
        if self.are_told:
            self.e.store_shared(self.e.shared_address(self.kernel), 0, 4, [str(number)], self.e.leader())
        self.meet()

    def _serve(self) -> None:
        e = self.e
        waiting = e.label()
        e.jump(waiting)
        e.start(waiting)
        self.meet()
        told = e.load_shared(e.shared_address(self.kernel), 0, 4)[0] if self.are_told else ""
        for number, op in enumerate(self.ops):
            with e.only_if(e.compare("eq", told, number) if self.are_told else "true"):
                self._run_partitions(op)
        if self.are_told:
            done = e.label()
            e.branch(e.compare("eq", told, len(self.ops)), e.edge(done), e.edge(waiting))
            e.start(done)
        e.do("ret void")

    def _budget(self, op: ttg.WarpSpecialize) -> Budget | None:
        if not self.registers or not (op.requested_registers or op.actual_registers):
            return None
        groups = _groups(op, self.warps)
        left = (self.registers * self.warps - sum(groups) * WARPS_PER_GROUP) // self.e.module.num_warps // 8 * 8
        if left < _MIN_REGISTERS:
            raise op.error("the partitions ask for more registers than a multiprocessor has")
        return Budget(min(left, _MAX_REGISTERS, *op.actual_registers[:1]), groups)

    def _set_registers(self, before: int | None, after: int | None) -> None:
        if before and after and before != after:
            self.e.ptx(f"setmaxnreg.{'inc' if after > before else 'dec'}.sync.aligned.u32 {after};")

    def _keeps_registers(self, op: ttg.WarpSpecialize) -> bool:
        """Whether they need not be traded back, because nothing that follows could want them."""
        budget, later = self._budget(op), [other for other in op.block if op.is_before(other)]
        is_light = all(isinstance(other, _BOOKKEEPING) for other in later)
        return not self.are_told and (is_light or not budget or budget.own >= (self.registers or 0))

    def _run_partitions(self, op: ttg.WarpSpecialize) -> None:
        e, budget, own_group = self.e, self._budget(op), self.e.group
        starts = list(range(round_up(e.module.num_warps, WARPS_PER_GROUP), self.warps, WARPS_PER_GROUP))
        spans: list[tuple[int, int, int | None]] = []  # Runs of groups with the same number of registers.
        for start, count in zip(starts, budget.groups if budget else [None] * len(starts)):
            first = spans.pop()[0] if spans and spans[-1][2] == count else start
            spans.append((first, start + WARPS_PER_GROUP, count))
        for start, end, count in spans:
            with e.only_if(self._is_among(start, end)):
                self._set_registers(self.registers, count)
                for index, (first, size) in enumerate(zip(first_warps(op), op.partition_num_warps)):
                    if start <= first < end:
                        with e.only_if(self._is_among(first, first + size)):
                            e.group = WarpGroup(first, size, _EVERYONE + 1 + index)
                            e.emit_body(op.partitions[index].block, self._captures(op))
                if not self._keeps_registers(op):
                    self._set_registers(count, self.registers)
        e.group = own_group
        self.meet()

    def _is_among(self, first: int, end: int) -> str:
        return self.e.compare("ult", self.e.add(self.e.hardware_warp(), -first), end - first)

    def _captures(self, op: ttg.WarpSpecialize) -> list[Values]:
        e, known = self.e, dict[Value, Values]()
        for number, value in enumerate(passed_captures(op)):
            words = iter(e.load_shared(e.shared_address(op), CAPTURE_BYTES * number, CAPTURE_BYTES))
            carriers = [
                e.unpack(type, [next(words) for _ in e.pack(type, ["undef"])], 1)[0]
                for type in carrier_types(e, value.type)
            ]
            known[value] = from_carriers(e, value.type, carriers)
        return [known.get(value) or self._recompute(value) for value in op.captures]

    def _recompute(self, value: Value) -> Values:
        op: Op | None = value.op
        if isinstance(op, ttg.LocalAlloc):
            return [self.e.shared_address(op), "0"]
        if op:
            for operand in () if isinstance(op, tt.MakeTensorDescriptor) else op.operands:
                self.e.values[operand] = self._recompute(operand)
            self.e.emit(op)
        return self.e[value]

    def run_default(self, op: ttg.WarpSpecialize) -> None:
        e, budget = self.e, self._budget(op)
        for number, value in enumerate(passed_captures(op)):
            if value.type.is_tensor:
                raise op.error("a partition cannot capture a tensor; pass it through shared memory")
            carriers = zip(carrier_types(e, value.type), to_carriers(e, value.type, e[value]))
            words = [word for type, carrier in carriers for word in e.pack(type, [carrier])]
            e.store_shared(
                e.shared_address(op), CAPTURE_BYTES * number, CAPTURE_BYTES, [*words, *"0000"][:4], e.leader()
            )
        self._announce(self.ops.index(op))
        self._set_registers(self.registers, budget and budget.own)
        if markers.TURNS in op.attrs:
            with e.only_if(e.compare("uge", e.warp(), WARPS_PER_GROUP)):
                pass_turn(e)
        e.values.update(zip(op.results, e.emit_body(op.default_region.block, [])))
        if markers.TURNS in op.attrs:
            with e.only_if(e.compare("ult", e.warp(), WARPS_PER_GROUP)):
                take_turn(e)
        if not self._keeps_registers(op):
            self._set_registers(budget and budget.own, self.registers)
        self.meet()


@nvidia_lowers(ttg.WarpSpecialize)
def _specialize(e: NvidiaEmitter, op: ttg.WarpSpecialize) -> None:
    workers = e.state.get(Workers)
    if workers is None or op not in workers.ops:
        raise op.error("ttg.warp_specialize must be in the kernel itself, not in a function that it calls")
    workers.run_default(op)
