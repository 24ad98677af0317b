"""Tensors that cross a loop's back edge, leave a branch or pass through a call travel in buffers.

    %r = scf.for iter_args(%t = %init)            %buffer = ttc.alloc;  write %init to %buffer
      yield f(%t)                          =>     scf.for
                                                    %t = read %buffer;  write f(%t) to %buffer
                                                  %r = read %buffer

Each such tensor has a buffer of its own. A read is a tensor like any other, with the contents that the buffer has at
that point, so writing one carried value cannot change another: a loop may swap two.
"""

from collections.abc import Sequence

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.dialects import cf, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.fields import OperandField
from tt_opt.ir.types import FunctionType, PointerType, Type
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.cpu.work import mark_if_lasting
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.carry_offsets import carry_offsets
from tt_opt.passes.ttir.structure import structure_branches
from tt_opt.targets.options import Options

Buffers = dict[int, Value]  # By position among the values that are passed together.


@register_pass("convert-control-flow-ops", target="cpu", aliases=("triton-cpu-convert-control-flow-op",))
def run(module: Module, options: Options) -> None:
    """Pass tensors through loops, branches and calls in buffers."""
    if not has_tiles(module, options):
        return
    carry_offsets(module)
    called = {call.callee for call in module.find(tt.Call)}
    for function in module.functions:
        if not function.region.blocks:
            continue
        if not structure_branches(function):
            _convert_blocks(function)
        if function.sym_name in called:
            _convert_signature(function)
        else:
            _copy_parameters(function)
    for op in module.walk():
        if isinstance(op, scf.For | scf.While):
            op.remark(f"this loop's iterations run in order, and carry {_describe_carried(op)}")
            mark_if_lasting(op)
        if isinstance(op, scf.For):
            _convert_for(op)
        elif isinstance(op, scf.If):
            _convert_if(op)
        elif isinstance(op, scf.While):
            _convert_while(op)
        elif isinstance(op, tt.Call):
            _convert_call(op)


def _describe_carried(loop: scf.For | scf.While) -> str:
    size_bytes = sum(value.type.size_bytes for value in loop.inits if value.type.is_tensor)
    return f"{size_bytes} bytes of tiles in buffers" if size_bytes else "no tile"


def _allocate(before: Op, values: Sequence[Value]) -> Buffers:
    b = Scalars.ahead_of(before)
    return {i: b.alloc(value.type.element, value.type.size) for i, value in enumerate(values) if value.type.is_tensor}


def _send(op: Op, field: OperandField, buffers: Buffers) -> None:
    """Write the tensors among the field's values before `op`, and take them out of the field.

    What reads a buffer's old contents is a tensor like any other, so all values change at once.
    Those of one shape share a nest, and so what they are made of.
    """
    if not buffers:
        return
    values = field.values(op)
    function, groups = op.enclosing(tt.Func), dict[object, list[int]]()
    has_dots = function is not None and bool(function.find(ttc.Dot))  # `cpu-canonicalize` looks for their plain copies.
    for position in buffers:
        groups.setdefault(position if has_dots else values[position].type.shape, []).append(position)
    for group in groups.values():
        Scalars.ahead_of(op).write([buffers[i] for i in group], [values[i] for i in group])
    field.assign(op, [value for position, value in enumerate(values) if position not in buffers])


def _receive_arguments(block: Block, buffers: Buffers, first: int = 0) -> None:
    b = Scalars(block, block.first, block.parent_op)
    for position, buffer in reversed(buffers.items()):
        argument = block.args[first + position]
        argument.replace_uses(b.read(buffer, argument.type))
        block.remove_arg(argument.index)


def _receive_results(op: Op, buffers: Buffers) -> None:
    b = Scalars.behind(op)
    for position, buffer in reversed(buffers.items()):
        op.results[position].replace_uses(b.read(buffer, op.results[position].type))
        op.remove_result(position)


def _send_yielded(block: Block, buffers: Buffers) -> None:
    _send(block.terminator, block.terminator.operand_fields[-1], buffers)


def _convert_for(loop: scf.For) -> None:
    buffers = _allocate(loop, loop.inits)
    _send(loop, loop.operand_fields[-1], buffers)
    _send_yielded(loop.body, buffers)
    _receive_arguments(loop.body, buffers, first=1)
    _receive_results(loop, buffers)


def _convert_if(op: scf.If) -> None:
    if buffers := _allocate(op, op.results):
        for region in op.regions:
            _send_yielded(region.block, buffers)
        _receive_results(op, buffers)


def _convert_while(loop: scf.While) -> None:
    tested, passed = _allocate(loop, loop.inits), _allocate(loop, loop.results)
    _send(loop, loop.operand_fields[-1], tested)
    _send_yielded(loop.before.block, passed)
    _send_yielded(loop.after.block, tested)
    _receive_arguments(loop.before.block, tested)
    _receive_arguments(loop.after.block, passed)
    _receive_results(loop, passed)


def _convert_blocks(function: tt.Func) -> None:
    """For branches that have no structured form. Afterwards no tensor is used outside its own block."""
    blocks, start = function.region.blocks, function.body.first
    assert start is not None
    for block in blocks:
        for value in [*block.args, *(result for op in block for result in op.results)]:
            far = [user for user in value.users if user.ancestor_in(block) is None]
            if value.type.is_tensor and far:
                buffer = _allocate(start, [value])[0]
                Scalars.ahead_of(block.terminator).write([buffer], [value])
                for other in blocks:
                    if users := [user for user in far if user.ancestor_in(other)]:
                        value.replace_uses(Scalars(other, other.first, function).read(buffer, value.type), users)
    arguments = {block: _allocate(start, block.args) for block in blocks[1:]}
    for branch in [block.terminator for block in blocks if isinstance(block.terminator, cf.BranchOp)]:
        for position, successor in enumerate(branch.successors):
            field = branch.operand_fields[position - len(branch.successors)]
            edge = function.region.add_block()  # Only the edge that is taken may write.
            jump = Scalars(edge, None, branch).create(cf.Branch, field.values(branch))
            jump.successors = [successor]
            field.assign(branch, [])
            branch.successors = [edge if i == position else other for i, other in enumerate(branch.successors)]
            for value in [value for value in jump.operands if value.type.is_tensor]:
                buffer = _allocate(start, [value])[0]
                Scalars.ahead_of(branch).write([buffer], [value])
                jump.set_operand(jump.operands.index(value), Scalars.ahead_of(jump).read(buffer, value.type))
            _send(jump, jump.operand_fields[0], arguments[successor])
    for block, buffers in arguments.items():
        _receive_arguments(block, buffers)


def _as_parameter(type: Type) -> Type:
    return PointerType(type.element) if type.is_tensor else type


def _convert_signature(function: tt.Func) -> None:
    """A tensor parameter becomes a pointer, and so does a tensor result, after all the others."""
    b = Scalars(function.body, function.body.first, function)
    for parameter in [parameter for parameter in function.params if parameter.type.is_tensor]:
        type, users = parameter.type, list(parameter.users)
        parameter.type = _as_parameter(type)
        parameter.replace_uses(b.read(parameter, type), users)
    results = function.function_type.results
    outputs = {i: function.body.add_arg(_as_parameter(type)) for i, type in enumerate(results) if type.is_tensor}
    for end in function.find(tt.Return):
        _send(end, end.operand_fields[0], outputs)
    scalars = tuple(type for type in results if not type.is_tensor)
    function.function_type = FunctionType(tuple(parameter.type for parameter in function.params), scalars)
    for stale in ("arg_attrs", "res_attrs"):
        function.attrs.pop(stale, None)


def _convert_call(call: tt.Call) -> None:
    inputs, outputs = _allocate(call, call.arguments), _allocate(call, call.results)
    for position, buffer in inputs.items():
        Scalars.ahead_of(call).write([buffer], [call.arguments[position]])
    call.arguments = [*(inputs.get(i, argument) for i, argument in enumerate(call.arguments)), *outputs.values()]
    _receive_results(call, outputs)


def _copy_parameters(function: tt.Func) -> None:
    """A function that nothing calls keeps its signature, so that a test can still pass it tensors."""
    for parameter in [parameter for parameter in function.params if parameter.type.is_tensor]:
        b = Scalars(function.body, function.body.first, function)
        users, shape = list(parameter.users), parameter.type.shape
        buffer = b.alloc(parameter.type.element, parameter.type.size)
        body, index = b.loops(shape)
        body.store(body.cell(buffer, index, shape), body.extract(parameter, index))
        parameter.replace_uses(b.read(buffer, parameter.type), users)
