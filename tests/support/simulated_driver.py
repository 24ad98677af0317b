"""A stand-in for NVIDIA's driver that runs launches in the simulator. A process can load it only once."""

import ctypes
import multiprocessing
import struct
import subprocess
from collections import namedtuple
from functools import wraps

import numpy as np

from tt_opt import ptxsim
from tt_opt.codegen import c_interface
from tt_opt.codegen.nvidia import library, toolkit

FUNCTIONS = """cuInit cuCtxGetCurrent cuCtxSetCurrent cuDevicePrimaryCtxRetain cuCtxGetDevice cuDeviceGetAttribute
    cuLibraryLoadData cuLibraryGetKernel cuKernelSetAttribute cuKernelGetFunction cuOccupancyMaxActiveClusters
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuTensorMapEncodeTiled cuLaunchKernelEx cuMemAllocAsync
    cuMemFreeAsync cuMemsetD8Async cuDriverGetVersion cuGetErrorString"""
WORDS = ", ".join(f"a{index}" for index in range(12))
SOURCE = "int (*handler)(const char *, long *);\n" + "".join(
    f'int {name}({WORDS.replace("a", "long a")}) {{ return handler("{name}", (long[]){{{WORDS}}}); }}\n'
    for name in FUNCTIONS.split()
)
HANDLER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_size_t))
FAILED = 999
MAX_SHARED, NON_PORTABLE_CLUSTER = 8, 14
BIT_85 = 1 << 21  # In the second word of a tensor map.
C_TYPES = {"float": ctypes.c_float, "double": ctypes.c_double, "int64_t": ctypes.c_int64, "void *": ctypes.c_void_p}
STREAM = 0x5000
Launch = namedtuple("Launch", "symbol ctas threads shared_bytes stream attributes parameters")


def load_library(folder, kernels):
    """Builds one. Returns a function of the grid and the arguments that launches on `STREAM` and gives the status."""
    (folder / "lib.so").write_bytes(library.build(kernels, "tt_").asm["so"])
    metadata = kernels[0].metadata
    function = ctypes.CDLL(folder / "lib.so")[f"tt_{metadata['name']}"]
    types = [C_TYPES.get(c_interface.c_type(entry["type"]), ctypes.c_int) for entry in metadata["parameters"]]
    function.argtypes = [ctypes.c_void_p, *[ctypes.c_uint32] * 3, *types]
    return lambda grid, args: function(
        STREAM, *grid, *(x.ctypes.data if isinstance(x, np.ndarray) else x for x in args)
    )


def in_own_process(test):
    """The driver and a library's state last as long as the process."""

    @wraps(test)
    def run(**fixtures):
        process = multiprocessing.get_context("fork").Process(target=test, kwargs=fixtures)
        process.start()
        process.join()
        assert process.exitcode == 0

    return run


def read(address, code):
    return struct.unpack(code, ctypes.string_at(address, struct.calcsize(code)))


def answer(address, code, value):
    ctypes.memmove(address, data := struct.pack(code, value), len(data))


class Driver:
    """GPUs with two multiprocessors. `kernels` are the artifacts whose code it may be given.

    With `sets_bit_85` every tensor map gets that bit, as on Blackwell; `kept_bit_85` says which were launched with it.
    `requests` lists the calls that set up or launch a kernel, each with what its arguments mean. Without `simulates`
    a launch is only listed.
    """

    def __init__(self, folder, capability, kernels, arrays, version=13000, sets_bit_85=False, simulates=True, ctas=1):
        command = ["gcc", "-x", "c", "-", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        self.library, self.handler = ctypes.CDLL(folder / "libcuda.so.1"), HANDLER(self.handle)
        ctypes.c_void_p.in_dll(self.library, "handler").value = ctypes.cast(self.handler, ctypes.c_void_p).value
        self.attributes = {16: 2, 75: capability // 10, 76: capability % 10}
        self.kernels, self.entries, self.kernel_attributes, self.context, self.scratch = kernels, [], {}, 0, None
        self.version, self.device, self.sets_bit_85, self.ctas = version, 0, sets_bit_85, ctas
        self.loaded_for, self.launch_attributes, self.kept_bit_85 = [], [], []
        self.memory = {array.ctypes.data: array for array in arrays if isinstance(array, np.ndarray)}
        self.calls, self.requests, self.launched, self.errors, self.simulates = [], [], [], [], simulates

    def handle(self, name, words):
        self.calls.append(name.decode())
        try:
            method = getattr(self, name.decode())
            if meaning := method(*words[: method.__code__.co_argcount - 1]):
                self.requests.append((name.decode(), meaning))
        except Exception as error:
            self.errors.append(f"{name.decode()}: {error}")
            return FAILED
        return 0

    def cuInit(self):
        pass

    def cuDriverGetVersion(self, out):
        answer(out, "i", self.version)

    def cuGetErrorString(self):
        pass

    def cuCtxGetCurrent(self, out):
        answer(out, "Q", self.context)

    def cuDevicePrimaryCtxRetain(self, out):
        answer(out, "Q", 77)

    def cuCtxSetCurrent(self, context):
        self.context = context

    def cuCtxGetDevice(self, out):
        assert self.context
        answer(out, "i", self.device)

    def cuDeviceGetAttribute(self, out, attribute):
        answer(out, "i", self.attributes[attribute & 0xFFFFFFFF])

    def cuLibraryLoadData(self, out, image):
        index, cuda = next(
            (index, cuda)
            for index, cuda, cubin in self.known_cubins()
            if ctypes.string_at(image, 64) == cubin[:64] and ctypes.string_at(image, len(cubin)) == cubin
        )
        assert 1000 * cuda <= self.version, f"the cubin is for CUDA {cuda}"
        self.loaded_for.append(cuda)
        answer(out, "Q", 1 + index)

    def known_cubins(self):
        for index, kernel in enumerate(self.kernels):
            yield index, toolkit.cuda_needed(kernel), kernel.asm["cubin"]
        for ptxas in (toolkit.best_ptxas(12), toolkit.best_ptxas(None)):
            for index, kernel in enumerate(self.kernels):
                yield index, ptxas.release[0], toolkit.reassembled(kernel, ptxas)

    def cuLibraryGetKernel(self, out, handle, name):
        kernel, symbol = self.kernels[handle - 1], ctypes.string_at(name).decode()
        self.entries.append((kernel.metadata["arch"], symbol, ptxsim.Kernel(kernel.asm["ptx"], symbol)))
        answer(out, "Q", len(self.entries))
        return symbol

    def cuKernelSetAttribute(self, attribute, value, entry):
        self.kernel_attributes[entry, attribute & 0xFFFFFFFF] = value & 0xFFFFFFFF
        return self.entries[entry - 1][1], attribute & 0xFFFFFFFF, value & 0xFFFFFFFF

    def cuKernelGetFunction(self, out, entry):
        answer(out, "Q", entry)

    def cuOccupancyMaxActiveClusters(self, out, entry, config):
        answer(out, "i", 1)
        return self.entries[entry - 1][1], read(config, "7IPPI")

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, out, entry, threads, shared_bytes):
        answer(out, "i", self.ctas)
        return self.entries[entry - 1][1], threads & 0xFFFFFFFF, shared_bytes

    def cuTensorMapEncodeTiled(self, out, type, rank, address, sizes, strides, box, steps, _, swizzle, __, fill):
        type, rank, swizzle, fill = (word & 0xFFFFFFFF for word in (type, rank, swizzle, fill))
        assert out % 64 == 0 and set(read(steps, f"{rank}I")) == {1}
        geometry = read(sizes, f"{rank}Q"), read(strides, f"{rank - 1}Q"), read(box, f"{rank}I")
        ctypes.memmove(out, ptxsim.TensorMap(address, *geometry, type, swizzle, bool(fill)).encode(), 128)
        if self.sets_bit_85:
            answer(out + 8, "Q", read(out + 8, "Q")[0] | BIT_85)
        return ctypes.string_at(out, 128)

    def cuMemAllocAsync(self, out, size, stream):
        scratch = ptxsim.allocate(size)
        scratch[:] = 0xFF
        self.memory[scratch.ctypes.data] = scratch
        answer(out, "Q", scratch.ctypes.data)
        self.scratch = struct.pack("Q", scratch.ctypes.data)
        return size, stream

    def cuMemsetD8Async(self, address, byte, size, stream):
        self.memory[address][:size] = byte & 0xFF
        return size, stream

    def cuMemFreeAsync(self, address, stream):
        return self.memory.pop(address).nbytes, stream

    def cuLaunchKernelEx(self, config, entry, parameters):
        arch, symbol, kernel = self.entries[entry - 1]
        *sizes, shared_bytes, stream, attributes, count = read(config, "7IPPI")
        assert shared_bytes <= self.kernel_attributes[entry, MAX_SHARED]
        is_portable = (kernel.required_cluster or (1,))[0] <= 8
        assert is_portable or self.kernel_attributes.get((entry, NON_PORTABLE_CLUSTER)), "the cluster is too large"
        self.launch_attributes.append(dict(read(attributes + 72 * index, "I4xi") for index in range(count)))
        sizes_of = kernel.parameter_sizes
        values = [ctypes.string_at(at, size) for at, size in zip(read(parameters, f"{len(sizes_of)}P"), sizes_of)]
        listed = ["scratch" if value == self.scratch else value for value in values]
        if self.sets_bit_85:
            values = [self.without_bit_85(value) if len(value) == 128 else value for value in values]
        buffers = [ptxsim.Buffer("device memory", array) for array in self.memory.values()]
        if self.simulates:
            kernel.launch((*sizes[:3],), (*sizes[3:],), values, buffers, shared_bytes=shared_bytes)
        self.launched.append((arch, symbol, stream))
        return Launch(symbol, (*sizes[:3],), sizes[3], shared_bytes, stream, self.launch_attributes[-1], listed)

    def without_bit_85(self, tensor_map):
        """In the simulator's own layout of a map, the bit belongs to a stride."""
        address, word, rest = struct.unpack("QQ112s", tensor_map)
        self.kept_bit_85.append(bool(word & BIT_85))
        return struct.pack("QQ112s", address, word & ~BIT_85, rest)
