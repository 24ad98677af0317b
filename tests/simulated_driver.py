"""A stand-in for NVIDIA's driver that runs launches in the simulator. A process can load it only once."""

import ctypes
import struct
import subprocess

import numpy as np

from tt_opt import ptxsim

FUNCTIONS = """cuInit cuCtxGetCurrent cuCtxSetCurrent cuDevicePrimaryCtxRetain cuCtxGetDevice cuDeviceGetAttribute
    cuLibraryLoadData cuLibraryGetKernel cuKernelSetAttribute cuKernelGetFunction cuOccupancyMaxActiveClusters
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuTensorMapEncodeTiled cuLaunchKernelEx cuMemAllocAsync
    cuMemFreeAsync"""
WORDS = ", ".join(f"a{index}" for index in range(12))
SOURCE = "int (*handler)(const char *, long *);\n" + "".join(
    f'int {name}({WORDS.replace("a", "long a")}) {{ return handler("{name}", (long[]){{{WORDS}}}); }}\n'
    for name in FUNCTIONS.split()
)
HANDLER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_size_t))
FAILED = 999


def read(address, code):
    return struct.unpack(code, ctypes.string_at(address, struct.calcsize(code)))


def answer(address, code, value):
    ctypes.memmove(address, data := struct.pack(code, value), len(data))


class Driver:
    """One GPU with two multiprocessors. `kernels` are the artifacts whose cubins it may be given."""

    def __init__(self, folder, capability, kernels, arrays):
        command = ["gcc", "-x", "c", "-", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        self.library, self.handler = ctypes.CDLL(folder / "libcuda.so.1"), HANDLER(self.handle)
        ctypes.c_void_p.in_dll(self.library, "handler").value = ctypes.cast(self.handler, ctypes.c_void_p).value
        self.attributes = {16: 2, 75: capability // 10, 76: capability % 10}
        self.kernels, self.entries, self.shared_limits, self.context = kernels, [], {}, 0
        self.memory = {array.ctypes.data: array for array in arrays if isinstance(array, np.ndarray)}
        self.calls, self.launched, self.errors = [], [], []

    def handle(self, name, words):
        self.calls.append(name.decode())
        try:
            method = getattr(self, name.decode())
            method(*words[: method.__code__.co_argcount - 1])
        except Exception as error:
            self.errors.append(f"{name.decode()}: {error}")
            return FAILED
        return 0

    def cuInit(self):
        pass

    def cuCtxGetCurrent(self, out):
        answer(out, "Q", self.context)

    def cuDevicePrimaryCtxRetain(self, out):
        answer(out, "Q", 77)

    def cuCtxSetCurrent(self, context):
        self.context = context

    def cuCtxGetDevice(self, out):
        assert self.context
        answer(out, "i", 0)

    def cuDeviceGetAttribute(self, out, attribute):
        answer(out, "i", self.attributes[attribute & 0xFFFFFFFF])

    def cuLibraryLoadData(self, out, image):
        cubins = [kernel.asm["cubin"] for kernel in self.kernels]
        starts = [ctypes.string_at(image, 64) == cubin[:64] for cubin in cubins]
        answer(
            out, "Q", 1 + next(i for i, c in enumerate(cubins) if starts[i] and ctypes.string_at(image, len(c)) == c)
        )

    def cuLibraryGetKernel(self, out, library, name):
        kernel, symbol = self.kernels[library - 1], ctypes.string_at(name).decode()
        self.entries.append((kernel.metadata["arch"], symbol, ptxsim.Kernel(kernel.asm["ptx"], symbol)))
        answer(out, "Q", len(self.entries))

    def cuKernelSetAttribute(self, attribute, value, entry):
        self.shared_limits[entry] = value & 0xFFFFFFFF

    def cuKernelGetFunction(self, out, entry):
        answer(out, "Q", entry)

    def cuOccupancyMaxActiveClusters(self, out):
        answer(out, "i", 1)

    cuOccupancyMaxActiveBlocksPerMultiprocessor = cuOccupancyMaxActiveClusters

    def cuTensorMapEncodeTiled(self, out, type, rank, address, sizes, strides, box, steps, _, swizzle, __, fill):
        type, rank, swizzle, fill = (word & 0xFFFFFFFF for word in (type, rank, swizzle, fill))
        assert out % 64 == 0 and set(read(steps, f"{rank}I")) == {1}
        geometry = read(sizes, f"{rank}Q"), read(strides, f"{rank - 1}Q"), read(box, f"{rank}I")
        ctypes.memmove(out, ptxsim.TensorMap(address, *geometry, type, swizzle, bool(fill)).encode(), 128)

    def cuMemAllocAsync(self, out, size):
        scratch = ptxsim.allocate(size)
        self.memory[scratch.ctypes.data] = scratch
        answer(out, "Q", scratch.ctypes.data)

    def cuMemFreeAsync(self, address):
        del self.memory[address]

    def cuLaunchKernelEx(self, config, entry, parameters):
        arch, symbol, kernel = self.entries[entry - 1]
        *sizes, shared_bytes, stream = read(config, "7IP")
        assert shared_bytes <= self.shared_limits[entry]
        sizes_of = kernel.parameter_sizes
        values = [ctypes.string_at(at, size) for at, size in zip(read(parameters, f"{len(sizes_of)}P"), sizes_of)]
        buffers = [ptxsim.Buffer("device memory", array) for array in self.memory.values()]
        kernel.launch((*sizes[:3],), (*sizes[3:],), values, buffers, shared_bytes=shared_bytes)
        self.launched.append((arch, symbol, stream))
