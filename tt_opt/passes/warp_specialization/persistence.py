"""Persistence: each CTA runs many programs in a loop, so that one's loads overlap the epilogue of the one before.

    tt.func @k(…)                          tt.func @k(…, %grid_x, %grid_y, %grid_z)
      body(program_id)          =>           scf.for %n = cta to %grid_x * %grid_y * %grid_z step ctas
                                               body(the id of program %n)

Programs may run in any order, and one after another, unless they wait for each other. It pays only with a producer
warp, so it is done only in the kernels that `--plan-specialization` has chosen.
"""

from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.traits import CONSTANT, PURE
from tt_opt.ir.types import FunctionType, i32
from tt_opt.passes.guards.guards import keep_plain_copy, tma_kernels
from tt_opt.passes.pipelining.fed_dots import fed_dots
from tt_opt.passes.pipelining.transport import target_of
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.passes.warp_specialization.channels import main_loops
from tt_opt.passes.warp_specialization.tile_order import ancestors, choose_order, is_search, program_axes
from tt_opt.targets.options import Options


@register_pass(
    "make-persistent",
    target="nvidia",
    bands=PassOption(bool, "take the tiles of a product in bands that fit in the L2 cache (the default)"),
    keep_plain=PassOption(bool, "keep the kernel as it was as a fallback, so that later passes can add guards"),
)
def run(module: Module, options: Options, bands: bool = True, keep_plain: bool = False) -> None:
    """Let each CTA run many programs, in an order that suits the L2 cache."""
    for kernel in tma_kernels(module):
        if markers.PERSISTENT in kernel.attrs or markers.SPECIALIZATION not in kernel.attrs:
            continue
        loops = main_loops(kernel)
        if reason := _obstacle(kernel, loops):
            loops[0].remark(f"the kernel is not made persistent: {reason}")
            continue
        if keep_plain:
            keep_plain_copy(kernel)
        _loop_over_programs(kernel, loops, bands)


def programs_in(block: Block) -> scf.For | None:
    """The loop over programs of a kernel's body or of a partition."""
    return next((op for op in block if isinstance(op, scf.For) and markers.PROGRAM_LOOP in op.attrs), None)


def dealt_programs(kernel: tt.Func) -> list[scf.For]:
    """Its loop over programs, if it is to get a producer and its CTAs take every so manieth program."""
    loops = [op for op in kernel.body if isinstance(op, scf.For) and markers.PROGRAM_LOOP in op.attrs]
    return [loop for loop in loops if markers.SPECIALIZATION in kernel.attrs and loop.lower.defined_by(tt.GetProgramId)]


def _obstacle(kernel: tt.Func, loops: list[scf.For]) -> str | None:
    ops = kernel.walk()
    polls = any(op.observes_other_programs() and op.enclosing(scf.For) for op in ops)
    if polls or not all(map(is_search, kernel.find(scf.While))):
        return "its programs may wait for each other"
    if any(isinstance(op, tt.Print) for op in ops):
        return "what it prints names its CTA as the program"
    if any(isinstance(op, tt.MakeTensorDescriptor) and markers.ON_HOST not in op.attrs for op in ops):
        return "its programs build descriptors of their own"
    around = [loop for inner in loops for loop in kernel.find(scf.For) if loop.contains(inner)]
    if any(program_axes([loop.lower]) for loop in around):
        return "its programs already loop over tiles"
    # Without a box, the consumers of attention load their queries themselves, and nothing would overlap that.
    is_paged = not kernel.find(tt.DescriptorLoad) and any(len(fed_dots(loop)) > 1 for loop in loops)
    if _are_lengths_loaded(kernel, loops) and (is_paged or not target_of(kernel).has_wgmma):
        return "how long a program runs depends on data, which the hardware's own scheduler balances better"
    return None


def _are_lengths_loaded(kernel: tt.Func, loops: list[scf.For]) -> bool:
    around = [loop for loop in kernel.find(scf.For) if any(map(loop.contains, loops))]
    bounds = [value for loop in (*loops, *around) for value in loop.operands[:3]]
    conditions = [branch.condition for branch in kernel.find(scf.If) if any(map(branch.contains, loops))]
    return any(isinstance(op, tt.Load) for op in ancestors(bounds)) or not all(map(_skips_long_runs, conditions))


def _skips_long_runs(condition: Value) -> bool:
    """Whether the programs that a condition skips are likely to be neighbours, and so spread evenly over the CTAs.

    They are if it loads only a count for the whole grid, or looks for a sentinel such as the -1 of padding.
    """
    test = condition.defined_by(arith.CmpI)
    if test and test.predicate in ("eq", "ne") and (arith.constant_value(test.rhs) or 0) < 0:
        return True
    return not any(isinstance(op, tt.Load) and program_axes(op.operands) for op in ancestors([condition]))


def _loop_over_programs(kernel: tt.Func, loops: list[scf.For], bands: bool) -> None:
    order = choose_order(loops, _are_lengths_loaded(kernel, loops))
    if not bands:
        order = order._replace(band=0)
    loops[0].remark(f"the kernel is persistent: each CTA runs many programs, {order.description}")
    work = _program_work(kernel)
    queries = kernel.find(tt.GridQuery)
    grid = _add_grid_parameters(kernel)
    b = Builder.before(kernel.body.terminator).located_at(loops[0])
    programs = b(arith.MulI, b(arith.MulI, grid[0], grid[1]), grid[2])
    first, ctas = b(tt.GetProgramId, axis="x"), b(tt.GetNumPrograms, axis="x")
    loop, ids = order.emit(b, first, ctas, programs, grid)
    loop.attrs[markers.PROGRAM_LOOP] = UNIT
    block = ids[0].block
    for op in work:
        op.move_before(block.terminator)
    for query in queries:
        query.replace_with((ids if isinstance(query, tt.GetProgramId) else grid)[tt.AXES[query.axis]])
    kernel.attrs[markers.PERSISTENT] = UNIT


def _program_work(kernel: tt.Func) -> list[Op]:
    """All but the constants and scalars that are the same for every program."""
    work: dict[Op, None] = {}
    for op in kernel.body.without_terminator():
        is_scalar = op.traits & PURE and not op.regions and not any(v.type.is_tensor for v in op.results)
        is_common = not isinstance(op, tt.GetProgramId) and not any(v.op in work for v in op.operands)
        if not (op.traits & CONSTANT or markers.GUARD in op.attrs or (is_scalar and is_common)):
            work[op] = None
    return list(work)


def _add_grid_parameters(kernel: tt.Func) -> list[Value]:
    known = tuple(kernel.param_attrs(index) for index in range(len(kernel.params)))
    grid = [kernel.body.add_arg(i32) for _ in tt.AXES]
    for size, axis in zip(grid, tt.AXES):
        size.name = f"grid_{axis}"
    kernel.arg_attrs = (*known, *({markers.GRID_SIZE: UNIT} for _ in grid))
    kernel.function_type = FunctionType(tuple(param.type for param in kernel.params))
    return grid
