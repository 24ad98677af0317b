"""Triton's own ops."""

import numpy as np

from tt_opt.dialects import tt
from tt_opt.dialects.libdevice import lookup
from tt_opt.interp import arith, combining, dots, libdevice, numbers  # noqa: F401  (`combining` registers its ops)
from tt_opt.interp.blocks import ATOMIC_UPDATES, BlockPointer, Box, Descriptor, compare_and_swap
from tt_opt.interp.cf import run_function
from tt_opt.interp.machine import Contents, Frame, Running, Wait, evaluates, executes
from tt_opt.interp.numbers import Array, dtype_of, signed, unsigned
from tt_opt.ir.core import Op
from tt_opt.ir.types import pointee

# Programs and calls.


@executes(tt.GetProgramId)
def program_id(frame: Frame, op: tt.GetProgramId) -> Array:
    return np.int32(frame.program.id[tt.AXES[op.axis]])


@executes(tt.GetNumPrograms)
def num_programs(frame: Frame, op: tt.GetNumPrograms) -> Array:
    return np.int32(frame.launch.grid[tt.AXES[op.axis]])


@executes(tt.Call)
def call(frame: Frame, op: tt.Call, arguments: list[Contents]) -> Running[list[Contents]]:
    function = frame.launch.module.function(op.callee)
    if function is None:
        raise op.error(f"no function is called '{op.callee}'")
    callee = Frame(frame.launch, frame.program, frame.warps, frame.depth + 1)
    callee.observe = frame.observe and callee.observe
    return (yield from run_function(callee, function, arguments))


@executes(tt.Assert)
def assert_(frame: Frame, op: tt.Assert, condition: Array) -> None:
    if not condition.all():
        index = list(map(int, np.unravel_index(np.argmin(condition), condition.shape)))
        raise frame.error(op, f"assertion failed{f' at index {index}' if index else ''}: {op.message}", "assert")


@executes(tt.Print)
def print_(frame: Frame, op: tt.Print, values: list[Array]) -> None:
    """One line per element, as Triton writes them."""
    lines = [] if values else [f"pid {frame.program.id}{op.prefix}"]
    for number, (operand, value) in enumerate(zip(op.operands, values)):
        element = operand.type.element
        if op.hex or element.is_pointer:
            value, form = unsigned(value), "#x" if element.is_pointer else f"#0{2 + element.bits // 4}x"
        elif element.is_float:
            value, form = numbers.doubles(value), "f"
        else:
            is_signed = element.bits > 1 and (number >= len(op.is_signed) or op.is_signed[number])
            value, form = value if is_signed else unsigned(value), "d"
        label = op.prefix + (f"(operand {number}) " if len(values) > 1 else "")
        for index in np.ndindex(value.shape):
            place = ", ".join(f"{i:{len(str(size - 1))}}" for i, size in zip(index, value.shape))
            lines.append(f"pid {frame.program.id} idx ({place}){label}{value[index].item():{form}}")
    print("\n".join(lines))


# Elementwise ops.

evaluates(tt.Bitcast)(arith.bitcast)


@executes(tt.PtrToInt)
def ptr_to_int(frame: Frame, op: tt.PtrToInt, src: Array) -> Array:
    return frame.memory.to_integers(src)


@executes(tt.IntToPtr)
def int_to_ptr(frame: Frame, op: tt.IntToPtr, src: Array) -> Array:
    return frame.memory.from_integers(src)


@evaluates(tt.FpToFp)
def fp_to_fp(op: tt.FpToFp, src: Array) -> Array:
    return numbers.narrow(src, arith.float_result(op), "rz" if op.rounding == "rtz" else "rn", op.saturates)


@evaluates(tt.ClampF)
def clamp(op: tt.ClampF, src: Array, low: Array, high: Array) -> Array:
    clamped = arith.minnum(arith.maxnum(src, low), high)
    return np.where(src != src, src, clamped) if op.propagate_nan == "all" else clamped


@evaluates(tt.PreciseSqrt)
def precise_sqrt(op: Op, src: Array) -> Array:
    return libdevice.real_function("sqrt", [src])


@evaluates(tt.PreciseDivF, tt.ApproxDivF)
def divide(op: Op, lhs: Array, rhs: Array) -> Array:
    return lhs / rhs


@evaluates(tt.MulHiUI)
def multiply_high(op: Op, lhs: Array, rhs: Array) -> Array:
    bits, a, b = op.result.type.element.bits, unsigned(lhs).astype(np.uint64), unsigned(rhs).astype(np.uint64)
    high = a * b >> bits if bits < 64 else numbers.each(lambda x, y: x * y >> 64, a, b, dtype=np.uint64)
    return high.astype(lhs.dtype)


@evaluates(tt.ExternElementwise)
def extern_elementwise(op: tt.ExternElementwise, arguments: list[Array]) -> Array:
    function = lookup(op.symbol, [operand.type.element for operand in op.operands])
    if function is None:
        raise op.error(f"'{op.symbol}' is no libdevice function for these types, so the interpreter cannot run it")
    return libdevice.call(function, arguments).astype(dtype_of(op.result.type))


@executes(tt.ElementwiseInlineAsm)
def inline_asm(frame: Frame, op: tt.ElementwiseInlineAsm, arguments: list[Array]) -> list[Array]:
    from tt_opt.interp.inline_asm import run_snippet  # Few kernels need the simulator.

    return run_snippet(frame, op, arguments)


# Memory.


@evaluates(tt.AddPtr)
def add_pointer(op: tt.AddPtr, pointer: Array, offset: Array) -> Array:
    return pointer + signed(offset).astype(np.int64) * pointee(op.result.type).element_bytes


def _box(op: tt.Load | tt.Store, pointer: BlockPointer) -> Box:
    return pointer.tensor.block(pointee(op.ptr.type), pointer.offsets, op.boundary_check)


@executes(tt.Load)
def load(frame: Frame, op: tt.Load, pointer: Array | BlockPointer, mask: Array | None, other: Array | None) -> Array:
    frame.launch.polls += op.is_volatile
    if isinstance(pointer, BlockPointer):
        return _box(op, pointer)._replace(padding=op.padding).load(frame.memory)
    loaded = frame.memory.load(pointer, dtype_of(op.result.type), mask, other)
    return frame.memory.from_integers(loaded) if op.result.type.element.is_pointer else loaded


@executes(tt.Store)
def store(frame: Frame, op: tt.Store, pointer: Array | BlockPointer, value: Array, mask: Array | None) -> None:
    if isinstance(pointer, BlockPointer):
        _box(op, pointer).store(frame.memory, value)
    else:
        frame.memory.store(pointer, value, mask)


@executes(tt.AtomicRMW)
def atomic_rmw(frame: Frame, op: tt.AtomicRMW, pointer: Array, value: Array, mask: Array | None) -> Array:
    frame.launch.polls += 1
    return frame.memory.update(pointer, mask, ATOMIC_UPDATES[op.kind], value)


@executes(tt.AtomicCAS)
def atomic_cas(frame: Frame, op: tt.AtomicCAS, pointer: Array, expected: Array, value: Array) -> Array:
    frame.launch.polls += 1
    return frame.memory.update(pointer, None, compare_and_swap, expected, value)


@executes(tt.AtomicLoad)
def atomic_load(frame: Frame, op: Op, pointer: Array, mask: Array | None) -> Array:
    frame.launch.polls += 1
    return frame.memory.load(pointer, dtype_of(op.result.type), mask)


@executes(tt.AtomicStore)
def atomic_store(frame: Frame, op: Op, pointer: Array, value: Array, mask: Array | None) -> None:
    frame.memory.store(pointer, value, mask)


@executes(tt.AtomicPoll)
def atomic_poll(frame: Frame, op: Op, pointer: Array, expected: Array, timeout: Array | None) -> Running[Array]:
    """A timeout expires once the other programs have had a turn without changing anything."""
    seen, progress = np.False_, None
    while not (seen := seen | (frame.memory.load(pointer, expected.dtype) == expected)).all():
        if timeout is not None and progress == frame.launch.progress:
            break
        progress = frame.launch.progress
        yield [Wait(frame, op, "this polls memory that nothing changes")] if timeout is None else ()
        if frame.memory.races:
            frame.memory.races.before(frame, op)
    return seen


def _ints(values: list[Array]) -> tuple[int, ...]:
    return tuple(map(int, values))


@evaluates(tt.MakeTensorPtr)
def make_block_pointer(op: Op, base: Array, shape: list[Array], strides: list[Array], at: list[Array]) -> BlockPointer:
    return BlockPointer(Descriptor(int(base), _ints(shape), _ints(strides)), _ints(at))


@evaluates(tt.Advance)
def advance(op: Op, pointer: BlockPointer, steps: list[Array]) -> BlockPointer:
    return pointer._replace(offsets=tuple(offset + int(step) for offset, step in zip(pointer.offsets, steps)))


@evaluates(tt.MakeTensorDescriptor)
def make_descriptor(op: tt.MakeTensorDescriptor, base: Array, shape: list[Array], strides: list[Array]) -> Descriptor:
    return Descriptor(int(base), _ints(shape), _ints(strides), op.padding)


@executes(tt.DescriptorLoad)
def descriptor_load(frame: Frame, op: tt.DescriptorLoad, desc: Descriptor, indices: list[Array]) -> Array:
    return desc.block(op.desc.type, indices).load(frame.memory).reshape(op.result.type.shape)


@executes(tt.DescriptorStore)
def descriptor_store(frame: Frame, op: tt.DescriptorStore, desc: Descriptor, src: Array, indices: list[Array]) -> None:
    desc.block(op.desc.type, indices).store(frame.memory, src)


@executes(tt.DescriptorReduce)
def descriptor_reduce(frame: Frame, op: tt.DescriptorReduce, desc: Descriptor, src: Array, at: list[Array]) -> None:
    desc.block(op.desc.type, at).reduce(frame.memory, op.kind, src)


@executes(tt.DescriptorGather)
def descriptor_gather(frame: Frame, op: tt.DescriptorGather, desc: Descriptor, rows: Array, column: Array) -> Array:
    return desc.rows(op.desc.type, rows, column).load(frame.memory)


@executes(tt.DescriptorScatter)
def descriptor_scatter(
    frame: Frame, op: tt.DescriptorScatter, desc: Descriptor, rows: Array, column: Array, src: Array
) -> None:
    desc.rows(op.desc.type, rows, column).store(frame.memory, src)


# Shapes.


@evaluates(tt.MakeRange)
def make_range(op: tt.MakeRange) -> Array:
    return np.arange(op.start, op.end, dtype=np.int32)


@evaluates(tt.Splat)
def splat(op: Op, src: Array) -> Array:
    return np.full(op.result.type.shape, src)


@evaluates(tt.Broadcast)
def broadcast(op: Op, src: Array) -> Array:
    return np.broadcast_to(src, op.result.type.shape)


@evaluates(tt.ExpandDims, tt.Reshape, tt.Unsplat)
def reshape(op: Op, src: Array) -> Array:
    return src.reshape(op.result.type.shape)


@evaluates(tt.Trans)
def transpose(op: tt.Trans, src: Array) -> Array:
    return src.transpose(op.order)


@evaluates(tt.Cat)
def concatenate(op: Op, lhs: Array, rhs: Array) -> Array:
    return np.concatenate([lhs, rhs]).reshape(op.result.type.shape)


@evaluates(tt.Join)
def join(op: Op, lhs: Array, rhs: Array) -> Array:
    return np.stack([lhs, rhs], -1)


@evaluates(tt.Split)
def split(op: Op, src: Array) -> list[Array]:
    return [src[..., 0], src[..., 1]]


@evaluates(tt.Gather)
def gather(op: tt.Gather, src: Array, indices: Array) -> Array:
    """An index outside the source gives poison, which is harmless in a lane that is masked off later."""
    places = unsigned(indices).astype(np.uint64)
    inside = places < src.shape[op.axis]
    picked = np.take_along_axis(src, np.where(inside, places, 0).astype(np.int64), op.axis)
    return np.where(inside, picked, numbers.poison(op.result.type))


# Products and counts.


@evaluates(tt.Dot)
def dot(op: Op, a: Array, b: Array, c: Array) -> Array:
    return dots.dot(a, b, c)


@evaluates(tt.DotScaled)
def dot_scaled(op: tt.DotScaled, a: Array, b: Array, c: Array, a_scale: Array | None, b_scale: Array | None) -> Array:
    formats, packing = (op.a_elem_type, op.b_elem_type), (op.lhs_k_pack, op.rhs_k_pack)
    return dots.scaled_dot(a, b, c, (a_scale, b_scale), formats, packing)


@evaluates(tt.Histogram)
def histogram(op: tt.Histogram, src: Array, mask: Array | None) -> Array:
    """Values outside the bins are dropped."""
    bins, values = op.result.type.size, unsigned(src).astype(np.uint64)
    counted = (values < bins) & (True if mask is None else mask)
    return np.bincount(values[counted].astype(np.int64), minlength=bins).astype(dtype_of(op.result.type))
