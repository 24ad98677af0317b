"""The host code that launches one cubin: it evaluates the launch plan and calls the driver, as `runtime.cuda` does."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tt_opt.analysis.scratch import TENSOR_MAP_BYTES
from tt_opt.codegen.artifacts import Parameter
from tt_opt.codegen.llvm.function import Typed
from tt_opt.codegen.nvidia.host_code import (
    INSUFFICIENT_DRIVER,
    INVALID_DEVICE,
    INVALID_VALUE,
    Expressions,
    HostFunction,
    HostModule,
)
from tt_opt.codegen.nvidia.launch_plan import Configuration, LaunchPlan, TensorMap, Version
from tt_opt.targets import cuda_driver as cuda

MAX_DEVICES = 64
STREAM, GRID = ("ptr", "%stream"), [("i32", f"%grid.{axis}") for axis in "xyz"]

_DEVICE = ("i32", "%device")
_CONFIG = "{i32, i32, i32, i32, i32, i32, i32, ptr, ptr, i32}"  # CUlaunchConfig
_LOADED = "{ptr, i32, i32}"  # A version on one device: its handle, the multiprocessors, and the resident clusters.
_NULL = ("ptr", "null")


class _Code(NamedTuple):
    cubins: dict[int, str]  # Their addresses, by ascending version of CUDA.
    library: str  # The variable for the driver's handle of the one that is loaded.


def _i32(value: str | int) -> Typed:
    return "i32", str(value)


def current_device(f: HostFunction) -> tuple[str, str]:
    """The device of the thread's context, and its compute capability times ten. Device 0's stands in for no context."""
    f.check(f.call("i32", "@tt.driver"))
    with f.only_if(f.value(f"icmp eq ptr {f.query('ptr', 'cuCtxGetCurrent')}, null")):
        f.check(f.driver("cuCtxSetCurrent", ("ptr", f.query("ptr", "cuDevicePrimaryCtxRetain", _i32(0)))))
    device = f.query("i32", "cuCtxGetDevice")
    f.return_if(f.value(f"icmp uge i32 {device}, {MAX_DEVICES}"), INVALID_DEVICE)
    major, minor = (
        f.query("i32", "cuDeviceGetAttribute", _i32(attribute), _i32(device))
        for attribute in (cuda.CAPABILITY_MAJOR, cuda.CAPABILITY_MINOR)
    )
    return device, f.value(f"add i32 {f.value(f'mul i32 {major}, 10')}, {minor}")


def define_launcher(module: HostModule, plan: LaunchPlan, cubins: Mapping[int, bytes], types: Sequence[str]) -> str:
    """A function of the device, the stream, the grid and the kernel's parameters, which have these LLVM types.

    `cubins` holds the kernel's code by the major version of CUDA that a driver needs for it.
    """
    f, arguments = HostFunction(module), [(type, f"%arg{index}") for index, type in enumerate(types)]
    code = _Code({major: module.data(cubins[major]) for major in sorted(cubins)}, module.variable("ptr"))
    inputs = {
        "parameter": [as_i64(f, argument, parameter) for argument, parameter in zip(arguments, plan.parameters)],
        "grid": [f.pure(f"zext i32 {size} to i64") for _, size in GRID],
    }
    for version in plan.versions:
        with f.only_if(f.pure(f"xor i1 {Expressions(f, inputs).fails(version.applies)}, true")):
            handle, device = _loaded(f, version, code)
            evaluate = Expressions(f, inputs | {"device": device})
            f.return_if("true", launch_version(f, plan, version, handle, arguments, evaluate))
    f.do(f"ret i32 {INVALID_VALUE}")
    return module.define(f"@tt.launch.{len(module.definitions)}", [_DEVICE, STREAM, *GRID, *arguments], f)


def as_i64(f: HostFunction, argument: Typed, parameter: Parameter) -> str:
    """What `("parameter", i)` stands for. No expression reads a float."""
    type, value = argument
    if type == "ptr":
        return f.pure(f"ptrtoint ptr {value} to i64")
    if parameter.type.startswith(("fp", "bf")):
        return "0"
    extend = "sext" if parameter.is_signed else "zext"
    return value if type == "i64" else f.pure(f"{extend} {type} {value} to i64")


def _loaded(f: HostFunction, version: Version, code: _Code) -> tuple[str, list[str]]:
    """The handle, and the facts of the device. The first launch on a device loads the version there, under the lock."""
    table = f.module.variable(f"[{MAX_DEVICES} x {_LOADED}]")
    state = f.value(f"getelementptr {_LOADED}, ptr {table}, i32 %device")
    with f.only_if(f.value(f"icmp eq ptr {f.value(f'load atomic ptr, ptr {state} acquire, align 8')}, null")):
        f.call("i32", "@pthread_mutex_lock", ("ptr", "@tt.lock"))
        status = f.call("i32", _define_loader(f.module, version, code), _DEVICE, ("ptr", state))
        f.call("i32", "@pthread_mutex_unlock", ("ptr", "@tt.lock"))
        f.check(status)
    handle, *facts = f.fields(f.value(f"load {_LOADED}, ptr {state}"), _LOADED, 3)
    return handle, [f.value(f"zext i32 {fact} to i64") for fact in facts]


def _newest_cubin(f: HostFunction, cubins: Mapping[int, str]) -> str:
    """The newest that the driver takes."""
    version, chosen = f.query("i32", "cuDriverGetVersion"), "null"
    for major, cubin in cubins.items():
        chosen = f.value(f"select i1 {f.value(f'icmp sge i32 {version}, {1000 * major}')}, ptr {cubin}, ptr {chosen}")
    f.return_if(f.value(f"icmp eq ptr {chosen}, null"), INSUFFICIENT_DRIVER)
    return chosen


def _define_loader(module: HostModule, version: Version, code: _Code) -> str:
    f, library = HostFunction(module), code.library
    f.return_if(f.value(f"icmp ne ptr {f.value('load ptr, ptr %state')}, null"), 0)
    with f.only_if(f.value(f"icmp eq ptr {f.value(f'load ptr, ptr {library}')}, null")):
        cubin, no_options = ("ptr", _newest_cubin(f, code.cubins)), (_NULL, _NULL, _i32(0))
        loaded = f.query("ptr", "cuLibraryLoadData", cubin, *no_options, *no_options)
        f.do(f"store ptr {loaded}, ptr {library}")
    name = ("ptr", module.string(version.symbol))
    handle = ("ptr", f.query("ptr", "cuLibraryGetKernel", ("ptr", f.value(f"load ptr, ptr {library}")), name))
    for attribute, value in version.function_attributes.items():
        f.check(f.driver("cuKernelSetAttribute", _i32(attribute), _i32(value), handle, _DEVICE))
    multiprocessors = f.query("i32", "cuDeviceGetAttribute", _i32(cuda.MULTIPROCESSOR_COUNT), _DEVICE)
    resident = _resident_clusters(f, version, handle, multiprocessors) if version.persistent else 0
    for index, fact in enumerate([multiprocessors, resident], 1):
        f.do(f"store i32 {fact}, ptr {f.value(f'getelementptr {_LOADED}, ptr %state, i32 0, i32 {index}')}")
    f.do(
        f"store atomic ptr {handle[1]}, ptr %state release, align 8"
    )  # Last: it tells other threads that all is there.
    f.do("ret i32 0")
    return module.define(f"@tt.load.{len(module.definitions)}", [_DEVICE, ("ptr", "%state")], f)


def _resident_clusters(f: HostFunction, version: Version, handle: Typed, multiprocessors: str) -> str:
    function = ("ptr", f.query("ptr", "cuKernelGetFunction", handle))
    if version.cluster[0] > 1:
        sizes = map(_i32, [*version.cluster, version.threads, 1, 1, version.shared])
        config = f.stack_slot(_CONFIG, [*sizes, _NULL, _NULL, _i32(0)])
        return f.query("i32", "cuOccupancyMaxActiveClusters", function, ("ptr", config))
    shape = _i32(version.threads), ("i64", str(version.shared))
    each = f.query("i32", "cuOccupancyMaxActiveBlocksPerMultiprocessor", function, *shape)
    return f.value(f"mul i32 {each}, {multiprocessors}")


def _tensor_map(f: HostFunction, tensor_map: TensorMap, arch: str, evaluate: Expressions) -> str:
    base, sizes, strides, box, data_type, swizzle, nan_fill, pixel_box = tensor_map.encoding
    tensor = ("i64", evaluate(base)), f.array("i64", [*map(evaluate, sizes)]), f.array("i64", [*map(evaluate, strides)])
    f.return_if(evaluate.fails(tensor_map.is_valid), INVALID_VALUE)
    encoded = f.stack_slot(f"[{TENSOR_MAP_BYTES} x i8]")
    head = ("ptr", encoded), _i32(data_type), _i32(len(sizes))
    if pixel_box:
        lower, upper, steps = (f.array("i32", part) for part in pixel_box)
        name, boxes = "cuTensorMapEncodeIm2col", [lower, upper, *map(_i32, box), steps]
    else:
        name, boxes = "cuTensorMapEncodeTiled", [f.array("i32", box), f.array("i32", [1] * len(box))]
    modes = map(_i32, [0, swizzle, cuda.L2_PROMOTION_128_BYTES, int(nan_fill)])
    f.check(f.driver(name, *head, *tensor, *boxes, *modes))
    with f.only_if(f.value(f"icmp ne i64 {evaluate(tensor_map.needs_mending(arch))}, 0")):
        place = f.value(f"getelementptr i8, ptr {encoded}, i32 {cuda.SMALL_TENSOR_BYTE}")
        cleared = f.value(f"and i8 {f.value(f'load i8, ptr {place}')}, {cuda.SMALL_TENSOR_MASK}")
        f.do(f"store i8 {cleared}, ptr {place}")
    return encoded


def launch_version(
    f: HostFunction,
    plan: LaunchPlan,
    version: Version,
    handle: str,
    arguments: Sequence[Typed],
    evaluate: Expressions,
    given_scratch: str | None = None,
) -> str:
    """Unless it is given the address of scratch memory, it allocates any that the version needs."""
    planned = plan.configuration(version)
    launch = Configuration(*map(evaluate, planned))
    f.return_if(evaluate.fails(planned.fits), INVALID_VALUE)
    slots = [f.array(type, [value])[1] for type, value in [*arguments, *GRID]]
    slots += [_tensor_map(f, tensor_map, plan.arch, evaluate) for tensor_map in version.tensor_maps]
    if version.global_scratch_size:
        scratch = given_scratch or f.query("i64", "cuMemAllocAsync", ("i64", launch.scratch_bytes), STREAM)
        slots.append(f.array("i64", [scratch])[1])
    if version.draws_programs:
        with f.only_if(f.value(f"icmp ne i64 {launch.zeroed_bytes}, 0")):
            f.check(f.driver("cuMemsetD8Async", ("i64", scratch), _i32(0), ("i64", launch.zeroed_bytes), STREAM))
    wide = [launch.x, launch.y, launch.z, version.threads, 1, 1, launch.shared_bytes, launch.attribute_count]
    *sizes, attribute_count = (_i32(f.pure(f"trunc i64 {number} to i32")) for number in wide)
    attributes = f.module.data(cuda.turned_on(plan.attributes))
    config = f.stack_slot(_CONFIG, [*sizes, STREAM, ("ptr", attributes), attribute_count])
    parameters = f.array("ptr", [slots[index] for index in plan.parameter_order(version)])
    status = f.driver("cuLaunchKernelEx", ("ptr", config), ("ptr", handle), parameters, _NULL)
    if version.global_scratch_size and not given_scratch:
        f.driver("cuMemFreeAsync", ("i64", scratch), STREAM)
    return status
