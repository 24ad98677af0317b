"""The numbers that a descriptor stands for, made available wherever the descriptor is."""

from collections.abc import Sequence
from typing import NamedTuple

from tt_opt.analysis.launch_values import versions_of
from tt_opt.dialects import arith, tt, ttng, ub
from tt_opt.dialects.arith import constant
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import IntType, PointerType, TensorDescType, Type, i1, i32, i64
from tt_opt.passes.ttir.descriptor_flow import Flows, Junction, place_from_end, update_signatures, values_of

ALIGNMENT_BYTES = 16  # Of a descriptor's base and of all its strides but the last, which is 1.


class Parts(NamedTuple):
    base: Value
    shape: list[Value]
    strides: list[Value]  # In elements.
    pads_with_nan: Value

    @staticmethod
    def of(values: Sequence[Value]) -> "Parts":
        base, *numbers, pads_with_nan = values
        rank = len(numbers) // 2
        return Parts(base, numbers[:rank], numbers[rank:], pads_with_nan)


def part_types(type: Type) -> Sequence[Type]:
    """In the order of `Parts`. Empty for what is no descriptor."""
    if not isinstance(type, TensorDescType):
        return ()
    element = IntType(type.element.bits) if type.element.is_int else type.element
    return [PointerType(element), *[i32] * type.rank, *[i64] * type.rank, i1]


def host_descriptors(function: tt.Func) -> list[Value]:
    """The parameters that a launcher passes as descriptors."""
    parameters = function.params if function.is_public and function.region.blocks else []
    return [parameter for parameter in parameters if isinstance(parameter.type, TensorDescType)]


def has_sizes(kernel: tt.Func, parameter: Value) -> bool:
    """Whether a descriptor parameter is followed by its shape and its strides."""
    wanted = part_types(parameter.type)[1:-1]
    return [number.type for number in kernel.params[parameter.index + 1 :][: len(wanted)]] == wanted


def describe_in_kernel(kernel: tt.Func, parameter: Value) -> tt.MakeTensorDescriptor:
    """A descriptor parameter becomes the base pointer, from which the kernel makes the descriptor."""
    type, first = parameter.type, parameter.index + 1
    if not has_sizes(kernel, parameter):
        raise kernel.error(
            f"parameter {parameter.index} is a tensor descriptor, which this target can use only if {type.rank} i32"
            f" extents and {type.rank} i64 strides follow it, as they do since Triton 3.4"
        )
    numbers = kernel.params[first : first + 2 * type.rank]
    shape, strides = numbers[: type.rank], numbers[type.rank : -1]
    padding = tt.host_padding(kernel, parameter.index)
    attrs = [kernel.param_attrs(index) for index in range(len(kernel.params))]
    attrs[parameter.index] = {"tt.divisibility": ALIGNMENT_BYTES}
    for stride in strides:
        attrs[stride.index] = {"tt.divisibility": ALIGNMENT_BYTES // type.element_bytes} | attrs[stride.index]
    kernel.arg_attrs = tuple(attrs)
    users = list(parameter.users)
    parameter.type = part_types(type)[0]
    kernel.function_type = kernel.function_type.replace(inputs=tuple(value.type for value in kernel.params))
    b = Builder.at_start(kernel.body)
    strides.append(constant(b, 1, i64))
    made = b.create(tt.MakeTensorDescriptor, parameter, shape, strides, type=type, padding=padding)
    parameter.replace_uses(made.result, users)
    return made


def creation_of(descriptor: Value) -> ttng.TensormapCreate | None:
    """For a descriptor that is the address of a tensor map: the op that has just written that map."""
    cast = descriptor.defined_by(ttng.ReinterpretTensorDescriptor)
    op: Op | None = cast
    while cast and op:
        if isinstance(op, ttng.TensormapCreate) and op.desc_ptr is cast.raw_desc:
            return op
        op = op.prev or op.parent_op
    return None


def padding_of(root: Value) -> str:
    """For a descriptor that is a kernel's parameter, or has just been made."""
    if isinstance(root.op, tt.MakeTensorDescriptor):
        return root.op.padding
    if creation := creation_of(root):
        return "nan" if creation.fill_mode else "zero"
    kernel = root.block.parent_op
    return tt.host_padding(kernel, root.index) if root.op is None and isinstance(kernel, tt.Func) else "zero"


class PartFinder:
    """Loops, branches and calls that hand a descriptor on are made to hand its parts on beside it."""

    def __init__(self, module: Module) -> None:
        self.flows = Flows(module)
        self.from_parameters: list[tt.MakeTensorDescriptor] = []  # These stand for what the host used to pass.
        self._known: dict[Value, list[Value]] = {}

    def can_find(self, descriptor: Value) -> bool:
        """Not if it may be a tensor map that somebody else has filled in."""
        return all(map(_shows_parts, self.flows.roots(descriptor)))

    def find(self, user: Op) -> Parts:
        """Those of the op's first operand."""
        self.open_parameters(user.operands[0])
        return self.of(user.operands[0])

    def open_parameters(self, descriptor: Value) -> None:
        """A tensor map does not give its address away, so the host has to pass that instead."""
        for root in self.flows.roots(descriptor):
            if root.op is None:
                for kernel in _with_same_parameters(root):
                    self.from_parameters.append(describe_in_kernel(kernel, kernel.params[root.index]))

    def of(self, descriptor: Value) -> Parts:
        """For a descriptor that is no longer a parameter, nor comes from one."""
        parts = Parts.of(self._values(descriptor))
        update_signatures(self.flows.module)
        return parts

    def _values(self, descriptor: Value) -> list[Value]:
        if descriptor not in self._known:
            if junction := self.flows.junction(descriptor):
                self._pass_through(junction, descriptor)
            else:
                self._known[descriptor] = self._computed(descriptor)
        return self._known[descriptor]

    def _computed(self, descriptor: Value) -> list[Value]:
        op, types = descriptor.op, part_types(descriptor.type)
        if isinstance(op, arith.Select):
            pairs = list(zip(self._values(op.true_value), self._values(op.false_value)))
            return [Builder.before(op)(arith.Select, op.condition, *pair) for pair in pairs]
        assert op is not None
        b = Builder.before(op)
        if isinstance(op, ub.Poison):
            return [b(ub.Poison, type=type) for type in types]
        if isinstance(op, tt.MakeTensorDescriptor):
            base, shape, strides = op.base, op.shape, op.strides
        else:
            creation = creation_of(descriptor)
            assert creation is not None
            size = constant(b, descriptor.type.element_bytes, i64)
            strides = [*(b(arith.DivSI, step, size) for step in creation.global_stride[::-1]), constant(b, 1, i64)]
            base, shape = creation.global_address, creation.global_dim[::-1]
        if base.type is not types[0]:
            base = b(tt.Bitcast, base, type=types[0])
        return [base, *shape, *strides, constant(b, padding_of(descriptor) == "nan", i1)]

    def _pass_through(self, junction: Junction, descriptor: Value) -> None:
        sources, place = self.flows.sources(descriptor), place_from_end(descriptor)
        types = part_types(descriptor.type)
        for outlet in junction.outlets:
            received = values_of(outlet)[place]
            add = outlet.add_result if isinstance(outlet, Op) else outlet.add_arg
            self._known[received] = [add(type) for type in types]
        # Finding the sources' parts may lead round a loop and widen this junction again, so places are taken first.
        starts = [len(field.values(op)) for op, field in junction.inlets]
        for op, field in junction.inlets:
            field.assign(op, [*field.values(op), *self._known[descriptor]])
        for (op, field), start, source in zip(junction.inlets, starts, sources):
            parts = self._values(source)
            passed = field.values(op)
            field.assign(op, [*passed[:start], *parts, *passed[start + len(parts) :]])


def _shows_parts(root: Value) -> bool:
    if root.op:
        return isinstance(root.op, tt.MakeTensorDescriptor | ub.Poison) or creation_of(root) is not None
    owner = root.block.parent_op
    return isinstance(owner, tt.Func) and root.block is owner.body and has_sizes(owner, root)


def _with_same_parameters(parameter: Value) -> list[tt.Func]:
    """A kernel and its fallbacks are launched with the same arguments."""
    owner = parameter.block.parent_op
    assert isinstance(owner, tt.Func)
    for kernel in module_of(owner).functions:
        if kernel.is_public and owner in (versions := versions_of(kernel)):
            return versions
    return [owner]
