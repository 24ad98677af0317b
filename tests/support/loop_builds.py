"""Compiling a kernel once, and running it as TTGIR on the interpreter, as PTX on the simulator, and on any GPU."""

from functools import partial
from pathlib import Path

import numpy as np

from tt_opt import interp
from tt_opt.compiler import run_passes
from tt_opt.compiler.translation import translate
from tt_opt.runtime.cuda import launch_with_copies
from tt_opt.runtime.sim import Launcher
from tt_opt.syntax import parse, print_module
from tt_opt.targets.options import Options

HAS_GPU = Path("/dev/nvidiactl").exists()
HALVES = "*fp16:16 *fp16:16 *fp16:16"


class Build:
    def __init__(self, ttir, arch="sm_90", warps=4, stages=3, disable=(), enable=()):
        self.options = Options(arch, warps, stages, enable=frozenset(enable), disable=frozenset(disable))
        self.module = parse(ttir, "kernel.ttir")
        run_passes(self.module, ["make-ttgir"], self.options, quiet=True)
        self.text = print_module(self.module)
        self.fast_text = self.text.partition("tt.func private")[0]
        self.ran_plain = None
        self._simulated = self._binary = None

    @property
    def lowerable_text(self):
        module = parse(self.text, "kernel.ttgir")
        run_passes(module, ["make-lowerable"], self.options, quiet=True)
        return print_module(module)

    def translate(self, until):
        return translate(parse(self.text, "kernel.ttgir"), self.options, until)

    def results(self, grid, args, output, simulate=True):
        """What each way of running leaves in the argument at index `output`."""
        yield self._after(self._interpret, grid, args)[output]
        if simulate and self.options.arch.startswith("sm_"):
            self._simulated = self._simulated or Launcher(self.translate("ptx"))
            yield self._after(self._simulated, grid, args)[output]
        if HAS_GPU and self.options.arch == "sm_90":
            self._binary = self._binary or self.translate("cubin")
            yield self._after(partial(launch_with_copies, self._binary), grid, args)[output]

    def check(self, grid, args, output, want, atol=0, simulate=True):
        for got in self.results(grid, args, output, simulate):
            np.testing.assert_allclose(got.reshape(want.shape), want, rtol=0, atol=atol)

    def _interpret(self, grid, args):
        owners = set()
        has_proxies = self.options.arch == "sm_90"
        interp.run(self.module, grid, args, check_fences=has_proxies, observe=lambda value, _: owners.add(value.block))
        self.ran_plain = any(function.body in owners for function in self.module.functions if not function.is_public)

    @staticmethod
    def _after(run, grid, args):
        copies = {id(arg): _copy(arg) for arg in args if isinstance(arg, np.ndarray)}
        args = [copies.get(id(arg), arg) for arg in args]
        run((*grid, 1, 1)[:3], args)
        return args


def _copy(array):
    """With the same distance from a multiple of 16 bytes."""
    start = array.ctypes.data % 16 // array.itemsize
    copy = np.empty(start + array.size, array.dtype)[start:].reshape(array.shape)
    copy[...] = array
    return copy


def integers(*shape, dtype=np.float16, seed=0):
    """Small enough for sums of their products to be exact."""
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def poisoned(*shape, dtype=np.float16):
    return np.full(shape, np.nan, dtype)


def cdiv(number, divisor):
    return -(-number // divisor)
