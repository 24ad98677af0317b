"""One entry point: its parameters, its attributes, and what a launcher must know about it."""

import re
from dataclasses import replace
from itertools import takewhile

from tt_opt.analysis.launch_values import Expression, guards_of, operand_expressions
from tt_opt.analysis.scratch import SIZE, TENSOR_MAP_BYTES, round_up
from tt_opt.analysis.tuning_hints import registers_for_occupancy
from tt_opt.codegen.artifacts import takes_grid
from tt_opt.codegen.gpu import rules as shared_rules
from tt_opt.codegen.gpu.control import emit_function
from tt_opt.codegen.gpu.emitter import Values, lowers
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.codegen.nvidia import (
    async_copy,
    inline_asm,
    launch_control,
    launch_plan,
    mbarriers,
    mma,
    ordering,
    streams,
    tcgen05,
    tma,
    tmem,
    warp_groups,
    wgmma,
)
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.launch_plan import TensorMap, Version
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import arith, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers, types
from tt_opt.ir.attributes import DenseArray
from tt_opt.ir.core import Op
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import Im2colDescType, TensorDescType, Type
from tt_opt.targets.gpu import PADDED_FP4

RULE_MODULES = (
    *(shared_rules, async_copy, inline_asm, launch_control, mbarriers, mma, ordering),
    *(streams, tcgen05, tma, tmem, warp_groups, wgmma),
)

_MAP_PARAMETER = f'ptr byval([{TENSOR_MAP_BYTES} x i8]) align 64 "nvvm.grid_constant"'
_SCRATCH_ALIGNMENT = 128
# The driver's CUtensorMapDataType. Types that it lacks move as unsigned integers.
_DATA_TYPES = {"u8": 0, "u16": 1, "u32": 2, "i32": 3, "u64": 4, "i64": 5}
_DATA_TYPES |= {"f16": 6, "f32": 7, "f64": 8, "bf16": 9, "tf32": 11}


def symbol_of(kernel: tt.Func) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", kernel.sym_name)
    is_taken = name in ("", "_", "vprintf", "WARP_SZ") or name[0].isdigit() or name.startswith(("__nv", "__assert"))
    return f"kernel_{name}" if is_taken else name


def _only_for_the_launcher(kernel: tt.Func) -> set[Op]:
    """The guards that test a product, and what only they need. Tensor maps bring many, which only slow LLVM down."""
    products: list[Op] = [op for op in kernel.body if isinstance(op, arith.MulI)]
    found = {op for op in reachable(products, _users_in_block) if markers.GUARD in op.attrs}
    for op in reversed(kernel.body.without_terminator()) if found else ():
        if op.traits & PURE and len(op.results) == 1 and found.issuperset(op.result.users):
            found.add(op)
    return found


def _users_in_block(op: Op) -> list[Op]:
    return [user for result in op.results for user in result.users if user.parent is op.parent]


class _GlobalScratch:
    """Each call has a part of its own, since what a function has put there may outlive the call."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.offsets: dict[Op, int] = {}  # Of each allocation and each call, in the part of its function.
        self.start = 0  # Of the part of the function that is being emitted.
        self._sizes: dict[tt.Func, int] = {}

    def bytes_of(self, function: tt.Func) -> int:
        if function not in self._sizes:
            size = self._sizes[function] = 0
            for op in function.find(ttg.GlobalScratchAlloc, tt.Call):
                if isinstance(op, ttg.GlobalScratchAlloc):
                    self.offsets[op] = round_up(size, op.alignment)
                    size = round_up(self.offsets[op] + op.nbytes, _SCRATCH_ALIGNMENT)
                elif isinstance(op, tt.Call) and (callee := self.module.function(op.callee)):
                    self.offsets[op] = size
                    size += self.bytes_of(callee)
            self._sizes[function] = size
        return self._sizes[function]


class Entry:
    """Parameters: the function's own, then those that it needs of the grid, the launcher's tensor maps and scratch."""

    def __init__(self, e: NvidiaEmitter, kernel: tt.Func, maxnreg: int | None) -> None:
        self.e, self.kernel = e, kernel
        self.hidden_maps = kernel.find(tt.MakeTensorDescriptor)
        self.scratch = _GlobalScratch(e.module)
        self.scratch_bytes = self.scratch.bytes_of(kernel)
        self.threads = e.threads = 32 * warp_groups.total_warps(e.module, kernel)
        self.cluster = e.module.num_ctas * kernel.attrs.get(markers.CTAS_PER_CLUSTER, 1)
        self.maxnreg = warp_groups.registers_at_launch(e.module, kernel) or maxnreg or e.module.maxnreg
        self.maxnreg = self.maxnreg or registers_for_occupancy(kernel, 32 * e.module.num_warps)
        if self.cluster > 1 and not e.gpu.has_clusters:
            raise kernel.error(f"{e.gpu.arch} has no clusters; compile with --num-ctas 1, or for sm_90")

    def emit(self) -> str:
        e, kernel = self.e, self.kernel
        e.state[Entry] = self
        e.left_out = _only_for_the_launcher(kernel) if self.hidden_maps else set()
        attachment = e.line_table.start_function(symbol_of(kernel), kernel)
        e.location = e.line_table.attachment(kernel)
        parameters = [f"{self._parameter_type(param.type)} %arg{param.index}" for param in kernel.params]
        if kernel.programs_per_cta > 1:
            parameters += [f"i32 %grid_{axis}" for axis in tt.AXES]
        maps = [f"%map{number}" for number in range(len(self.hidden_maps))]
        parameters += [f"{_MAP_PARAMETER} {name}" for name in maps]
        if self.scratch_bytes:
            parameters.append(f"{GLOBAL_POINTER} %scratch")
        arguments = [[f"%arg{param.index}"] for param in kernel.params]
        e.values.update(zip(kernel.params, arguments))
        self._prefetch_maps([f"%arg{p.index}" for p in kernel.params if isinstance(p.type, TensorDescType)] + maps)
        tmem.claim_tensor_memory(e, kernel, self.threads // 32)
        if kernel.find(ttg.WarpSpecialize):
            warp_groups.Workers(e, kernel).branch_off()
        emit_function(e, kernel, arguments)
        attributes = {
            "reqntid": self.threads,
            "maxnreg": self.maxnreg,
            "cluster_dim": self.cluster > 1 and f"{self.cluster},1,1",
        }
        listed = " ".join(f'"nvvm.{name}"="{value}"' for name, value in attributes.items() if value)
        return f"define ptx_kernel void @{symbol_of(kernel)}({', '.join(parameters)}) {listed} {attachment} {{\n{e}\n}}"

    def _parameter_type(self, type: Type) -> str:
        if isinstance(type, TensorDescType) and not self.e.gpu.has_tma:
            raise self.kernel.error(f"{self.e.gpu.arch} has no TMA for this TTGIR's descriptors; start from TTIR")
        return _MAP_PARAMETER if isinstance(type, TensorDescType) else self.e.spell(type)

    def _prefetch_maps(self, maps: Values) -> None:
        if maps:
            asm = Statement(self.e)
            guard = asm.guard(self.e.compare("eq", self.e.hardware_thread(), 0))
            asm.emit(" ".join(f"{guard}prefetch.tensormap [{asm.use('ptr', name)}];" for name in maps))

    def version(self) -> Version:
        kernel = self.kernel
        maps = [self._host_descriptor(param.index) for param in kernel.params if isinstance(param.type, TensorDescType)]
        maps += [_tensor_map(op, op.result.type, operand_expressions(op), op.padding) for op in self.hidden_maps]
        return Version(
            symbol=symbol_of(kernel),
            threads=self.threads,
            shared=max(kernel.attrs[SIZE], tmem.shared_bytes_to_claim(kernel)),
            cluster=(self.cluster, 1, 1),
            ctas=self._ctas(),
            persistent=markers.PERSISTENT in kernel.attrs,
            takes_grid=takes_grid(kernel) or kernel.programs_per_cta > 1,
            overlaps_up_to_ctas=kernel.attrs.get(markers.OVERLAPS_LAUNCH, 0),
            shared_to_overlap=kernel.attrs.get(markers.SHARED_TO_OVERLAP, 0),
            global_scratch_size=self.scratch_bytes,
            draws_programs=any(markers.TICKETS in op.attrs for op in self.scratch.offsets),
            tensor_maps=tuple(maps),
            guards=tuple(guards_of(kernel)),
        )

    def _ctas(self) -> tuple[launch_plan.Expression, ...]:
        if self.kernel.programs_per_cta > 1:
            return launch_plan.ctas_for_packed_programs(self.kernel.programs_per_cta, self.e.module.num_ctas)
        return launch_plan.ctas_for_each_program(self.e.module.num_ctas)

    def _host_descriptor(self, index: int) -> TensorMap:
        """Its shape and its strides are the parameters that follow it."""
        kernel, type, attrs = self.kernel, self.kernel.params[index].type, self.kernel.param_attrs(index)
        following, rank = kernel.params[index + 1 :], type.rank
        if isinstance(type, Im2colDescType):  # Its type does not say. Sizes have 32 bits, and strides 64.
            rank = len(list(takewhile(lambda param: param.type is types.i32, following)))
        sizes = [param.index for param in following[: 2 * rank] if param.type.is_int]
        if len(sizes) < 2 * rank or not rank:
            raise kernel.error(f"descriptor parameter {index} must be followed by its shape and its strides")
        operands: list[Expression] = [("parameter", position) for position in (index, *sizes)]
        described = replace(_tensor_map(kernel, type, operands, tt.host_padding(kernel, index)), parameter=index)
        if markers.HOST_TF32 in attrs:
            described = replace(described, data_type=_DATA_TYPES["tf32"])
        if isinstance(type, Im2colDescType):
            pixel_box = _pixel_box(kernel, index, rank)
            described = replace(described, box=tma.pixels_and_channels(kernel, type), pixel_box=pixel_box)
        return described


def _pixel_box(kernel: tt.Func, index: int, rank: int) -> tuple[tuple[int, ...], ...]:
    """By default it is the whole image."""
    dims = rank - 2
    given = kernel.param_attrs(index).get(markers.PIXEL_BOX, (0,) * 2 * dims + (1,) * rank)
    numbers = given.values if isinstance(given, DenseArray) else given
    if not 1 <= dims <= 3 or len(numbers) != 2 * dims + rank:
        raise kernel.error(f"parameter {index} needs 3 to 5 dimensions, and a {markers.PIXEL_BOX} for as many")
    return numbers[:dims], numbers[dims : 2 * dims], numbers[2 * dims :]


def _tensor_map(op: Op, block: Type, operands: list[Expression], padding: str) -> TensorMap:
    """`operands` are the base, the shape and the strides."""
    element, (base, *sizes) = block.element, operands
    name = f"i{element.bits}" if isinstance(element, types.IntType) and element.signedness != "u" else str(element)
    data_type = _DATA_TYPES.get(name, _DATA_TYPES[f"u{8 * block.element_bytes}"])
    return TensorMap(
        base=base,
        shape=tuple(sizes[: len(sizes) // 2]),
        strides=tuple(sizes[len(sizes) // 2 :]),
        padding=padding,
        box=tuple(tma.box_of(op, block)),
        element_bytes=block.element_bytes,
        data_type=PADDED_FP4 if getattr(block.encoding, "fp4_padded", False) else data_type,
        swizzle_bytes=getattr(block.encoding, "swizzling_byte_width", 0),
    )


@nvidia_lowers(tt.MakeTensorDescriptor)
def _launcher_built_map(e: NvidiaEmitter, op: tt.MakeTensorDescriptor) -> Values:
    maps = e.state[Entry].hidden_maps
    if op not in maps:
        raise op.error("a descriptor must be lowered before code is emitted (--tma-lowering)")
    return [f"%map{maps.index(op)}"]


@nvidia_lowers(tt.GetNumPrograms)
def _program_count(e: NvidiaEmitter, op: tt.GetNumPrograms) -> Values:
    """The hardware counts CTAs, so where those hold several programs the launcher passes the grid."""
    return [f"%grid_{op.axis}" if e.state[Entry].kernel.programs_per_cta > 1 else e.program_count(op.axis)]


@nvidia_lowers(tt.Call)
def _call(e: NvidiaEmitter, op: tt.Call) -> None:
    scratch, emit_call = e.state[Entry].scratch, lowers.find(tt.Call)
    assert emit_call is not None
    scratch.start += scratch.offsets[op]
    emit_call(e, op)
    scratch.start -= scratch.offsets[op]


@nvidia_lowers(ttg.GlobalScratchAlloc)
def _global_scratch(e: NvidiaEmitter, op: ttg.GlobalScratchAlloc) -> Values:
    """Each CTA has a part of its own. All share the counter in the first part."""
    entry, cta = e.state[Entry], "0"
    for axis in "" if markers.TICKETS in op.attrs else "zyx":
        cta = e.add(e.binary("mul", cta, e.register(f"nctaid.{axis}")), e.register(f"ctaid.{axis}"))
    offset = e.pure(f"mul i64 {e.resize('i32', cta, 'i64')}, {entry.scratch_bytes}")
    offset = e.pure(f"add i64 {offset}, {entry.scratch.start + entry.scratch.offsets[op]}")
    return [e.pure(f"getelementptr i8, {GLOBAL_POINTER} %scratch, i64 {offset}")]
