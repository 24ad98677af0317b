"""Replacing calls by the bodies of their functions, unless those are marked `noinline`."""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.locations import UNKNOWN, CallSiteLocation
from tt_opt.passes.common.canonicalize import canonicalize
from tt_opt.passes.common.symbol_dce import erase_unused_functions
from tt_opt.passes.ttir.structure import structure_branches
from tt_opt.targets.options import Options

MOST_OPS = 1_000_000


def run(module: Module, options: Options) -> None:
    functions = {function.sym_name: function for function in module.functions}
    calls = {name: [c for c in function.find(tt.Call) if c.callee in functions] for name, function in functions.items()}
    called = {call.callee for sites in calls.values() for call in sites}
    if not called:
        return
    sizes: dict[str, int] = {}  # Of the functions that are ready to be inlined.
    for name in _callees_first(calls):
        function = functions[name]
        size = len(function.walk())
        for call in calls[name]:
            size += sizes.get(call.callee, 0)
            if size > MOST_OPS:
                raise call.error(f"inlining would give '{name}' over {MOST_OPS} ops; mark '{call.callee}' noinline")
        for call in calls[name]:
            if call.callee in sizes:
                _inline(call, functions[call.callee])
            elif not functions[call.callee].attrs.get("noinline"):
                call.remark(f"'{call.callee}' stays a call: it is recursive, or its branches do not nest")
        if name in called and function.region.blocks and not function.attrs.get("noinline"):
            canonicalize(function)
            if structure_branches(function):
                sizes[name] = len(function.walk())
    erase_unused_functions(module)


def _callees_first(calls: dict[str, list[tt.Call]]) -> list[str]:
    order: dict[str, None] = {}
    entered: set[str] = set()
    pending = [(name, False) for name in reversed(calls)]
    while pending:
        name, is_done = pending.pop()
        if is_done:
            order[name] = None
        elif name not in entered:
            entered.add(name)
            pending += [(name, True), *((call.callee, False) for call in calls[name])]
    return list(order)


def _inline(call: tt.Call, callee: tt.Func) -> None:
    b = Builder.before(call)
    mapping = dict(zip(callee.params, call.operands, strict=True))
    for op in callee.body.without_terminator():
        for copy in b.clone(op, mapping).walk():
            if call.loc is not UNKNOWN:
                copy.loc = call.loc if copy.loc is UNKNOWN else CallSiteLocation(copy.loc, call.loc)
    call.replace_with(*(mapping[value] for value in callee.body.terminator.operands))
