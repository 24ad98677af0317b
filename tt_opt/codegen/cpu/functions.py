"""The LLVM functions for a kernel: its loop over a range of programs, what it calls, and its two entry points."""

from tt_opt.codegen import c_interface
from tt_opt.codegen.cpu import amx, arithmetic, checks, job, linked_calls, memory, panels, statuses, updates  # noqa: F401  (for their ops)
from tt_opt.codegen.cpu.arena import Cache, Frame
from tt_opt.codegen.cpu.control import emit_region, function_symbol, result_type, stop_if_told
from tt_opt.codegen.cpu.emitter import Emitter, Unit, in_memory, spell
from tt_opt.codegen.cpu.job import CONTEXT, JOB
from tt_opt.codegen.cpu.runtime import CHECK, MAX_RESCUERS, MAX_THREADS
from tt_opt.codegen.llvm.function import FunctionBody, Typed
from tt_opt.codegen.llvm.spelling import quoted
from tt_opt.dialects import tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.core import Op

LAUNCH_PREFIX = "tt_opt_launch_"

_WORK_PER_THREAD = 4096  # Instructions that make it worth involving one more.
_UNNOTICED_WORK = 1 << 24  # A launch of fewer instructions ends before anyone can wish to interrupt it.


def _argument(code: FunctionBody, type: str, arguments: str, index: int) -> str:
    return code.value(f"load {type}, ptr {code.pure(f'getelementptr i64, ptr {arguments}, i32 {index}')}, align 1")


def called_function(unit: Unit, function: tt.Func, frame: Frame) -> str:
    e, type = Emitter(unit, frame), result_type(list(function.function_type.results))
    debug, code = unit.lines.start_function(function.sym_name, function), e.code
    e.context = "%context"
    e.job = job.field(code, "ptr", CONTEXT, e.context, job.JOB_OF_CONTEXT)
    e.status = job.field(code, "ptr", JOB, e.job, job.STATUS)
    if any(isinstance(op, tt.GridQuery | tt.Assert) for op in function.walk()):
        fields = [job.field(code, "i32", CONTEXT, e.context, index) for index in range(6)]
        e.ids, e.grid = fields[:3], fields[3:]

    def leave(results: list[Typed]) -> None:
        value = "zeroinitializer"
        for index, result in enumerate(results):
            value = code.value(f"insertvalue {type} {value}, {' '.join(result)}, {index}")
        code.do(f"ret {type} {value}")

    def fail() -> None:
        code.do(f"store i32 1, ptr {job.address(code, CONTEXT, e.context, job.FAILED)}")
        leave([])

    e.leave, e.fail = leave, fail
    names = [f"%p{index}" for index in range(len(function.params))]
    emit_region(e, function.region, names)
    parameters = "".join(f", {spell(value.type)} {name}" for value, name in zip(function.params, names))
    heading = f"{type} {function_symbol(function.sym_name)}(ptr %context, ptr %arena{parameters})"
    return f"define internal {heading} #0 {debug} {{\n{code}\n}}"


def _programs_symbol(kernel: tt.Func) -> str:
    return f"@{quoted(kernel.sym_name + '.programs')}"


def programs_function(unit: Unit, kernel: tt.Func, frame: Frame, caches: dict[Op, Cache]) -> str:
    """What the pool calls. Returns a status."""
    e = Emitter(unit, frame)
    debug, code = unit.lines.start_function(kernel.sym_name, kernel), e.code
    code.location, e.caches = unit.lines.attachment(kernel), caches
    e.job, e.status = "%job", job.field(code, "ptr", JOB, "%job", job.STATUS)
    arguments = job.field(code, "ptr", JOB, e.job, job.ARGUMENTS)
    e.grid = [_argument(code, "i32", arguments, index) for index in range(3)]
    parameters = [_argument(code, in_memory(value.type), arguments, 3 + value.index) for value in kernel.params]
    parameters = [code.pure(f"icmp ne i8 {x}, 0") if p.type.bits == 1 else x for p, x in zip(kernel.params, parameters)]
    with code.only_if(code.pure("icmp ne i32 %is_first, 0")):
        for cache in caches.values():
            panels.reset(e, cache)
        if frame.updates is not None:
            updates.start(e, kernel)
    start, following = code.label(["i64", "i32", "i32", "i32"]), code.label()
    band = _band_width(code) if markers.BANDED in kernel.attrs else None
    code.jump(start, ["%begin", *_ids_in_order(code, "%begin", list(e.grid))])
    number, *ids = code.start(start)
    e.ids = _ids_in_bands(code, ids, list(e.grid), band) if band else ids
    if kernel.find(tt.Call):
        e.context = e.code.stack_slot(CONTEXT)
        for index, value in enumerate([*(f"i32 {number}" for number in (*e.ids, *e.grid, 0)), f"ptr {e.job}"]):
            code.do(f"store {value}, ptr {job.address(code, CONTEXT, e.context, index)}")
    e.leave = lambda results: code.jump(following)
    e.fail = lambda: code.do(f"ret i32 {statuses.ASSERTION_FAILED}")
    stop_if_told(e)
    emit_region(e, kernel.region, parameters)
    code.start(following)
    code.location = unit.lines.attachment(kernel)
    after, done = code.value(f"add i64 {number}, 1"), code.label()
    again = [after, *_next_ids(code, ids, list(e.grid))]
    code.branch(code.value(f"icmp ult i64 {after}, %end"), code.edge(start, again), code.edge(done))
    code.start(done)
    if unit.target.is_x86 and any(store.streams for store in kernel.find(ttc.Store)):
        code.do("call void @llvm.x86.sse.sfence()")
    code.do(f"ret i32 {statuses.OK}")
    signature = "ptr %job, ptr noalias align 64 %arena, i64 %begin, i64 %end, i32 %is_first"
    return f"define internal i32 {_programs_symbol(kernel)}({signature}) #0 {debug} {{\n{code}\n}}"


def _ids_in_order(code: FunctionBody, number: str, grid: list[str]) -> list[str]:
    ids = []
    for size in [code.pure(f"zext i32 {size} to i64") for size in grid[:2]]:
        ids.append(code.pure(f"urem i64 {number}, {size}"))
        number = code.pure(f"udiv i64 {number}, {size}")
    return [code.pure(f"trunc i64 {id} to i32") for id in (*ids, number)]


def _next_ids(code: FunctionBody, ids: list[str], grid: list[str]) -> list[str]:
    carry, following = "1", []
    for id, size in zip(ids, grid):
        moved = code.pure(f"add nuw nsw i32 {id}, {carry}")
        wraps = code.pure(f"icmp eq i32 {moved}, {size}")
        following.append(code.pure(f"select i1 {wraps}, i32 0, i32 {moved}"))
        carry = code.pure(f"zext i1 {wraps} to i32")
    return following


def _band_width(code: FunctionBody) -> str:
    """About the square root of a thread's share, as a square of programs needs the fewest operands."""
    threads = code.pure(f"zext i32 {job.field(code, 'i32', JOB, '%job', job.THREADS)} to i64")
    share = code.pure(f"udiv i64 {job.field(code, 'i64', JOB, '%job', job.PROGRAMS)}, {threads}")
    bits = code.pure(f"sub i64 64, {code.pure(f'call i64 @llvm.ctlz.i64(i64 {share}, i1 false)')}")
    return code.pure(f"shl i64 1, {code.pure(f'lshr i64 {bits}, 1')}")


def _ids_in_bands(code: FunctionBody, ids: list[str], grid: list[str], band: str) -> list[str]:
    """Walk the plane in bands of x: across a band first, then along y, then on to the next band."""
    x, y, width, height = (code.pure(f"zext i32 {value} to i64") for value in (*ids[:2], *grid[:2]))
    place = code.pure(f"add i64 {code.pure(f'mul i64 {y}, {width}')}, {x}")
    area = code.pure(f"mul i64 {band}, {height}")
    left = code.pure(f"mul i64 {code.pure(f'udiv i64 {place}, {area}')}, {band}")
    inside = code.pure(f"urem i64 {place}, {area}")
    across = code.pure(f"call i64 @llvm.umin.i64(i64 {band}, i64 {code.pure(f'sub i64 {width}, {left}')})")
    x = code.pure(f"add i64 {left}, {code.pure(f'urem i64 {inside}, {across}')}")
    y = code.pure(f"udiv i64 {inside}, {across}")
    return [code.pure(f"trunc i64 {x} to i32"), code.pure(f"trunc i64 {y} to i32"), ids[2]]


def launch_function(unit: Unit, kernel: tt.Func, arena_bytes: int, caches: list[Cache], ops: list[Op]) -> str:
    """The entry point that takes all arguments in one block. `ops` are those of the kernel and of what it calls."""
    code = FunctionBody()
    code.lines.append(f"  %job = alloca {JOB}, align 64")
    verdict = code.call("i32", CHECK)
    code.return_unless(code.value(f"icmp eq i32 {verdict}, 0"), verdict)
    x, y, z = (code.pure(f"zext i32 {_argument(code, 'i32', '%arguments', index)} to i64") for index in range(3))
    plane = code.pure(f"mul i64 {x}, {y}")
    is_small = code.pure(f"icmp ult i64 {code.pure(f'or i64 {x}, ' + code.pure(f'or i64 {y}, {z}'))}, {1 << 31}")
    code.return_unless(is_small, statuses.GRID_TOO_LARGE)
    estimate = code.pure(f"mul i64 {code.pure(f'lshr i64 {plane}, 31')}, {z}")
    code.return_unless(code.pure(f"icmp ult i64 {estimate}, {1 << 24}"), statuses.GRID_TOO_LARGE)
    programs = code.pure(f"mul i64 {plane}, {z}")
    code.return_unless(code.pure(f"icmp ne i64 {programs}, 0"), statuses.OK)
    if kernel.parent_op and kernel.parent_op.attrs.get(markers.COOPERATIVE):
        code.return_unless(code.pure(f"icmp ule i64 {programs}, {MAX_RESCUERS}"), statuses.GRID_TOO_LARGE)
    waits = any(isinstance(op, ttc.Pause) for op in ops)
    per_thread = max(1, _WORK_PER_THREAD // max(kernel.attrs.get(markers.WORK, _WORK_PER_THREAD), 1))
    worthwhile = code.pure(f"udiv i64 {programs}, {per_thread}")
    threads = code.pure(f"call i64 @llvm.umin.i64(i64 {worthwhile}, i64 {MAX_THREADS})")
    few_programs = _UNNOTICED_WORK // max(kernel.attrs.get(markers.WORK, _UNNOTICED_WORK), 1)
    ends_soon = code.pure(f"icmp ult i64 {programs}, {few_programs}")
    for cache in caches:
        now = code.pure(f"getelementptr i32, ptr {cache.history}, i32 1")
        was_reused = code.value(f"atomicrmw xchg ptr {now}, i32 0 monotonic")
        code.do(f"store atomic i32 {was_reused}, ptr {cache.history} monotonic, align 4")
    threads, is_brief = code.pure(f"trunc i64 {threads} to i32"), code.pure(f"zext i1 {ends_soon} to i32")
    fields = [f"ptr {_programs_symbol(kernel)}", f"i64 {programs}", f"i64 {arena_bytes}"]
    fields += [f"i32 {threads}", f"i32 {int(waits)}", "i32 0", f"i32 {is_brief}"]
    fields += ["ptr null", "ptr null", "ptr null"]  # The pool fills in what is zero here.
    fields += [f"ptr {updates.finish_symbol(kernel)}", "ptr %arguments"]
    for index, value in enumerate(fields):
        code.do(f"store {value}, ptr {job.address(code, JOB, '%job', index)}")
    status = code.call("i32", code.value(f"load ptr, ptr @{statuses.POOL_POINTER}"), ("ptr", "%job"))
    if any(isinstance(op, ttc.Print) for op in ops):
        code.call("i32", unit.c_function("fflush", "i32", "ptr"), ("ptr", "null"))
    code.do(f"ret i32 {status}")
    name = quoted(LAUNCH_PREFIX + kernel.sym_name)
    return f"define protected i32 @{name}(ptr %arguments) noinline nounwind {{\n{code}\n}}"


def c_function(kernel: c_interface.Metadata, name: str) -> str:
    """The entry point of the header."""
    code, grid = FunctionBody(), [("i32", f"%grid{axis}") for axis in range(3)]
    own = c_interface.parameters_from_c(kernel)
    code.lines.append(f"  %arguments = alloca [{3 + len(own)} x i64]")
    values = [
        c_interface.as_kernel_takes(code, x, parameter["type"]) for x, parameter in zip(own, kernel["parameters"])
    ]
    for index, (type, value) in enumerate([*grid, *values]):
        code.do(f"store {type} {value}, ptr {code.pure(f'getelementptr i64, ptr %arguments, i32 {index}')}")
    status = code.call("i32", f"@{quoted(LAUNCH_PREFIX + kernel['name'])}", ("ptr", "%arguments"))
    code.do(f"ret i32 {status}")
    return f"define i32 @{quoted(name)}({', '.join(map(' '.join, [*grid, *own]))}) nounwind {{\n{code}\n}}"
