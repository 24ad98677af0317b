"""`--fetch-whole-lines`: a tile whose rows are shorter than a line of L2 fetches the rest for its neighbours.

    columns = pid * 32 + arange(32)
    x = load(p + rows * n + columns) evict_first      =>      x = load(…) {tt_opt.whole_lines}

The next programs read the rest of those lines a moment later. Memory is faster if it is asked once for a whole line,
and a line that left L2 first would be read again. Both are hints to the caches, and change no value.
"""

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.origins import makers
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.mapping.sizes import step_between_programs
from tt_opt.passes.registry import register_pass
from tt_opt.targets.gpu import LINE_BYTES
from tt_opt.targets.options import Options

_MIN_ROWS = 8  # Fewer are mostly a table, which is in the cache anyway.


@register_pass("fetch-whole-lines", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Let L2 fetch and keep whole lines for a tile of short rows that neighbouring programs continue."""
    loads = [load for function in module.definitions if not has_dot(function) for load in function.find(tt.Load)]
    narrow = [(load, dim) for load in loads if not load.is_volatile for dim in _narrow_dims(load)]
    if not narrow:
        return
    axis = AxisAnalysis(module)
    for load, dim in narrow:
        run, is_streamed = axis[load.ptr].contiguity[dim], load.evict == "evict_first"
        # Measured: rows that stay in L2 anyway gain only if they wrap around, and so may start anywhere in a line.
        if run > 1 and (is_streamed or run < load.ptr.type.shape[dim]):
            load.remark("L2 fetches whole lines, since the next programs read the rest of them")
            load.attrs[markers.WHOLE_LINES] = UNIT
            if is_streamed:
                load.evict = "evict_normal"


def _narrow_dims(load: tt.Load) -> list[int]:
    """Those along which the tile is shorter than a line, and the next program's tile follows it."""
    type, found = load.result.type, []
    for dim, size in enumerate(type.shape):
        if size == 1 or size * type.element_bytes >= LINE_BYTES or type.size < _MIN_ROWS * size:
            continue
        along = tuple(size if other == dim else 1 for other in range(type.rank))
        if any(value.type.shape == along and step_between_programs(value) == size for value in makers([load.ptr])):
            found.append(dim)
    return found
