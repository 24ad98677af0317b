"""One fuzzed kernel with its settings, and what each target makes of it."""

import json
import random
import re
import traceback
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from fuzzing import inputs
from fuzzing.kernels import Generator
from fuzzing.layouts import shake
from tt_opt import interp
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler import run_passes
from tt_opt.compiler.translation import translate
from tt_opt.ir.diagnostics import CompileError, handle_diagnostics
from tt_opt.runtime.arguments import LaunchError
from tt_opt.syntax import parse, verify
from tt_opt.targets.options import Options

TTIR_PASSES = ["canonicalize", "cse", "licm", "combine", "reorder-broadcast", "loop-unroll", "carry-offsets"]
TTIR_PASSES += ["rewrite-tensor-pointer", "rewrite-tensor-descriptor"]
# These may run again, in any order, once layouts are assigned.
TTGIR_PASSES = ["canonicalize", "cse", "licm", "remove-layout-conversions", "reduce-data-duplication"]
OPTIONAL_PASSES = [
    *("coalesce", "accelerate-matmul", "optimize-dot-operands", "remove-layout-conversions", "reorder-instructions"),
    *("optimize-thread-locality", "reduce-data-duplication", "promote-to-tma", "make-persistent", "hopper-warpspec"),
    *("prefetch", "wgmma-prefetch", "host-descriptors", "overlap-dots", "store-in-pieces", "warp-specialize"),
    "pipeline-small-grids",
]
TOO_LARGE = re.compile(r"needs \d+ (bytes of shared|columns of tensor) memory")
MOST_STEPS = 3_000_000
HEADING = "// fuzz: "


class Trial(NamedTuple):
    text: str
    grid: tuple
    num_warps: int
    num_stages: int
    num_ctas: int = 1
    first_passes: tuple = ()
    disabled: tuple = ()
    last_passes: tuple = ()
    enabled: tuple = ()
    layout_seed: int = 0

    def to_file(self, target):
        settings = {"target": target, **self._asdict()}
        del settings["text"]
        return f"{HEADING}{json.dumps(settings)}\n{self.text}"


def from_file(text):
    """The trial and its target."""
    settings = json.loads(re.search(f"{HEADING}(.*)", text)[1])
    target, text = settings.pop("target"), re.sub(r"(?m)^//.*\n", "", text)
    return Trial(text, **{key: tuple(x) if isinstance(x, list) else x for key, x in settings.items()}), target


def generate(seed):
    rng = random.Random(seed)
    generator = Generator(rng)
    text = generator.kernel()
    warps = max(rng.choice([1, 2, 4, 4, 4, 4, 8, 8, 16]), generator.largest // 4096 * 2)

    def some(passes, probability, most):
        return tuple(rng.choices(passes, k=rng.randint(1, most))) if rng.random() < probability else ()

    orders = some(TTIR_PASSES, 0.3, 5), some(OPTIONAL_PASSES, 0.25, 3), some(TTGIR_PASSES, 0.15, 3)
    rest = some(["multicast-loads", "defer-rescaled-sums"], 0.3, 2), seed * (rng.random() < 0.25)
    return Trial(text, tuple(generator.grid), warps, rng.randint(1, 4), 1 + (rng.random() < 0.06), *orders, *rest)


class Failure(NamedTuple):
    """Failures with the same `symptom` are probably the same fault."""

    symptom: str
    details: str


class Unfit(Exception):
    """The trial says nothing about the target: it is too large for it, or has no defined result."""


@lru_cache(maxsize=1)
def _reference(text, grid):
    try:
        module = parse(text, "fuzzed.ttir")
        expected = inputs.arguments(module)
        interp.run(module, grid, expected, max_iterations=20_000)
    except (CompileError, inputs.NotAFuzzedKernel) as error:
        raise Unfit(f"the interpreter rejects the kernel: {error}") from None
    return module, expected


def check(trial, target):
    """Returns None or a `Failure`. docs/fuzzing.md lists the targets."""
    module, expected = _reference(trial.text, trial.grid)
    arguments = inputs.arguments(module)
    try:
        with handle_diagnostics(lambda diagnostic: None):
            _run(module.clone(), trial, target, arguments)
    except Unfit:
        raise
    except (CompileError, LaunchError) as error:
        if TOO_LARGE.search(str(error)):
            raise Unfit("too large") from None
        message = re.sub(r"^.*?error: ", "", str(error).partition("\n")[0])
        return Failure(re.sub(r"<.*>|%\w+|0x\w+|\d+|\(.*?\)|-", "", message)[:100], str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Failure(f"{type(error).__name__} in {frame.name}", traceback.format_exc(-6))
    return None if target.startswith("cubin") else _compare(module, arguments, expected)


def _run(module, trial, target, arguments):
    device, _, arch = target.partition(":")
    if device == "triton":
        return _simulate(_compile_with_triton(trial, arch), trial, arguments)
    options = Options(arch or "native")
    if device != "cpu":
        ctas = trial.num_ctas if arch in ("sm_90", "sm_100") else 1
        options = Options(
            arch,
            trial.num_warps,
            trial.num_stages,
            ctas,
            enable=frozenset(trial.enabled),
            disable=frozenset(trial.disabled),
        )
    run_passes(module, trial.first_passes, options, quiet=True)
    if device == "interp" or ((trial.last_passes or trial.layout_seed) and device != "cpu"):
        run_passes(module, ["make-ttgir", *trial.last_passes], options, quiet=True)
        if trial.layout_seed:
            shake(module, trial.layout_seed)
        verify(module)
    if device == "interp":
        return interp.run(module, trial.grid, arguments, max_iterations=20_000)
    if device == "cubin":
        return translate(module, options, "cubin")
    artifacts = translate(module, options, device=device)
    verify(module)
    if device == "sim":
        return _simulate(artifacts, trial, arguments)
    if device == "cuda":
        from tt_opt.runtime.cuda import launch_with_copies

        return launch_with_copies(artifacts, trial.grid, arguments)
    from tt_opt.runtime.cpu import Launcher

    return Launcher(artifacts)(trial.grid, arguments)


def _simulate(artifacts, trial, arguments):
    from tt_opt.runtime.sim import Launcher

    launcher = Launcher(artifacts)
    launcher.max_steps = MOST_STEPS * prod(trial.grid)
    launcher(trial.grid, arguments)


def _compile_with_triton(trial, arch):
    import triton_oracle

    from tt_opt.syntax import print_module

    module = parse(trial.text, "fuzzed.ttir")
    run_passes(module, ["make-ttir"] + ["rewrite-tensor-descriptor"] * (arch == "sm_80"), quiet=True)
    try:
        compiled = triton_oracle.compile_text(
            print_module(module), arch, num_warps=trial.num_warps, num_stages=trial.num_stages
        )
    except triton_oracle.Refused:
        raise Unfit("Triton refuses it") from None
    return Artifacts(compiled.asm, compiled.metadata)


def _compare(module, arguments, expected):
    """Zeros of either sign are equal, and so are all NaNs."""
    for param, got, want in zip(module.kernel(None).params, arguments, expected):
        if not isinstance(got, np.ndarray):
            continue
        if inputs.is_overrun(got):
            return Failure("a store outside its buffer", f"%{param.name}")
        with np.errstate(all="ignore"):
            wrong = np.flatnonzero((got != want) & ((got == got) | (want == want)))
        if len(wrong):
            where = f"%{param.name} differs in {len(wrong)} of {len(got)} elements, first at {wrong[:8].tolist()}"
            return Failure("wrong result", f"{where}:\n  got  {got[wrong[:8]]}\n  want {want[wrong[:8]]}")
    return None
