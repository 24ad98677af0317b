"""Who calls whom, and how large a function would be with its calls written out."""

from collections.abc import Callable, Iterable, Mapping

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir.core import Op
from tt_opt.ir.limits import MAX_FUNCTION_OPS, MAX_NESTING

Callees = Mapping[tt.Call, tt.Func]


def callees_in(module: Module) -> dict[tt.Func, Callees]:
    """For each function, its calls and what they call."""
    named = {function.sym_name: function for function in module.functions}
    return {
        function: {call: named[call.callee] for call in function.find(tt.Call) if call.callee in named}
        for function in module.functions
    }


def callees_first(roots: Iterable[tt.Func], calls: Mapping[tt.Func, Callees]) -> list[tt.Func]:
    """The functions that the roots reach, each after all that it calls, unless they call it in turn."""
    order: list[tt.Func] = []
    entered: set[tt.Func] = set()
    pending = [(function, False) for function in reversed(list(roots))]
    while pending:
        function, is_done = pending.pop()
        if is_done:
            order.append(function)
        elif function not in entered:
            entered.add(function)
            pending += [(function, True), *((callee, False) for callee in calls[function].values())]
    return order


def require_room(order: Iterable[tt.Func], inlined: Mapping[tt.Func, Callees], calls_nest: bool = False) -> None:
    """That inlining these calls stays within the limits. Sizes are added up, so a refusal costs no inlining.

    `order` has callees first. With `calls_nest`, a call counts as one more region around its function's body.
    """
    sizes: dict[tt.Func, int] = {}
    depths: dict[tt.Func, int] = {}
    for function in order:
        levels: dict[Op | None, int] = {function: 0}
        for op in function.walk()[1:]:
            levels[op] = levels[op.parent_op] + 1
        size, depth = len(levels), max(levels.values())
        for call, callee in inlined[function].items():
            size += sizes.get(callee, 0)
            depth = max(depth, levels[call] - 1 + calls_nest + depths.get(callee, 0))
            if size > MAX_FUNCTION_OPS:
                raise call.error(f"inlining would give '{function.sym_name}' over {MAX_FUNCTION_OPS} ops")
            if depth > MAX_NESTING:
                raise call.error(f"inlining would nest the code of '{function.sym_name}' over {MAX_NESTING} deep")
        sizes[function], depths[function] = size, depth


def may_run(op: Op, test: Callable[[Op], object]) -> bool:
    """Whether the op passes a test, or calls a function with one that does. An opaque op there might."""
    if isinstance(op, tt.Call) and (callee := module_of(op).function(op.callee)):
        return any(inner.is_opaque or test(inner) for inner in callee.walk() if not inner.regions)
    return not op.regions and bool(op.is_opaque or test(op))
