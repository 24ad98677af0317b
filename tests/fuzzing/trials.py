"""One fuzzed kernel with its settings, and what each target makes of it."""

import json
import random
import re
import traceback
import zlib
from ctypes import c_size_t, c_void_p
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from fuzzing import inline_ptx
from fuzzing.collectives import drop_implied_extensions
from fuzzing.comparing import Failure, compare
from fuzzing.inputs import Inputs, NotAFuzzedKernel
from fuzzing.kernels import Generator
from fuzzing.layers import Layers
from fuzzing.layouts import shake
from fuzzing.streaming import Streaming
from tt_opt import interp
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.compiler import run_passes
from tt_opt.compiler.translation import translate
from tt_opt.ir.diagnostics import CompileError, handle_diagnostics
from tt_opt.runtime import cpu, sim
from tt_opt.runtime.arguments import LaunchError, Signature
from tt_opt.runtime.launches import Device, Resolver
from tt_opt.syntax import parse, print_module, verify
from tt_opt.targets.options import Options

TTIR_PASSES = ["canonicalize", "cse", "licm", "combine", "reorder-broadcast", "loop-unroll", "carry-offsets"]
TTIR_PASSES += ["rewrite-tensor-pointer", "rewrite-tensor-descriptor"]
# These may run again, in any order, once layouts are assigned.
TTGIR_PASSES = ["canonicalize", "cse", "licm", "remove-layout-conversions", "reduce-data-duplication"]
OPTIONAL_PASSES = [
    *("coalesce", "accelerate-matmul", "optimize-dot-operands", "remove-layout-conversions", "reorder-instructions"),
    *("optimize-thread-locality", "reduce-data-duplication", "promote-to-tma", "make-persistent", "hopper-warpspec"),
    *("prefetch", "wgmma-prefetch", "host-descriptors", "overlap-dots", "store-in-pieces", "warp-specialize"),
    *("pipeline-small-grids", "prefetch-rows", "group-iterations", "align-rows", "keep-rows"),
    *("store-by-warps", "merge-dots", "skip-padded-rows", "defer-stores"),
]
TOO_LARGE = re.compile(r"needs \d+ (bytes of shared|columns of tensor) memory")
STREAMING_SHARE = 1 / 6
LAYERS_SHARE = 1 / 8
LARGE_ONE_IN = 5
LIGHT_ELEMENTS = 32
MOST_STEPS = 3_000_000
MOST_ITERATIONS = 50_000
ASSEMBLED_ONE_IN = 8
REJECTED = "the interpreter rejects the kernel"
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


def generate(seed, only_dots=False, large_grids=False):
    rng = random.Random(f"layers {seed}")
    if rng.random() < LAYERS_SHARE or only_dots:
        return _layers(rng, large_grids and seed % LARGE_ONE_IN == 0)
    rng = random.Random(f"streaming {seed}")
    return _streaming(rng) if rng.random() < STREAMING_SHARE else _general(seed)


def _layers(rng, is_large):
    """Mostly with the default settings, too."""
    made = Layers(rng, is_large)
    text, g = made.kernel(), made.g
    optional = [name for name in OPTIONAL_PASSES if name != "accelerate-matmul"]
    disabled = (rng.choice(optional),) if rng.random() < 0.15 else ()
    enabled = ("multicast-loads",) if rng.random() < 0.08 else ()
    if rng.random() < 0.8 and "gather-tiles" not in disabled:  # Most of these loops are too short to get it unasked.
        enabled += ("gather-tiles",)
    if rng.random() < 0.5:
        enabled += ("pair-programs",)
    return Trial(text, tuple(g.grid), g.warps, g.stages, disabled=disabled, enabled=enabled)


def _streaming(rng):
    """With the default settings, under which the passes for such kernels run."""
    made = Streaming(rng)
    disabled = tuple(name.partition("=")[0] for name in made.forced)
    return Trial(made.text, made.grid, made.warps, rng.choice([1, 1, 3]), disabled=disabled, last_passes=made.forced)


def _general(seed):
    rng = random.Random(seed)
    generator = Generator(rng)
    text = generator.kernel()
    least_warps = min(generator.largest // (32 * generator.elements_per_thread), 16)
    warps = max(generator.warps, least_warps)
    # Code grows with the elements of a thread, and more so in random layouts or without tensor cores.
    is_light = generator.largest <= warps * 32 * LIGHT_ELEMENTS
    optional = [name for name in OPTIONAL_PASSES if is_light or name != "accelerate-matmul"]

    def some(passes, probability, most):
        return tuple(rng.choices(passes, k=rng.randint(1, most))) if rng.random() < probability else ()

    trial = Trial(
        text,
        tuple(generator.grid),
        warps,
        num_stages=generator.stages,
        num_ctas=2 if rng.random() < 0.06 else 1,
        first_passes=some(TTIR_PASSES, 0.3, 5),
        disabled=some(optional, 0.25, 3),
        last_passes=some(TTGIR_PASSES, 0.15, 3),
        enabled=some(["multicast-loads", "defer-rescaled-sums", "pair-programs"], 0.3, 2),
        layout_seed=seed if is_light and rng.random() < 0.25 else 0,
    )
    if rng.random() < 0.25:  # These loops are too short for groups of the usual size.
        last_passes = (f"group-iterations={rng.randint(2, 3)}", *trial.last_passes)
        return trial._replace(disabled=(*trial.disabled, "group-iterations"), last_passes=last_passes)
    return trial


class Unfit(Exception):
    """The trial says nothing about the target: it is too large for it, or Triton refuses it."""


@lru_cache(maxsize=1)
def _reference(text, grid):
    """The module, its inputs, and the memory that the interpreter leaves."""
    try:
        module = parse(text, "fuzzed.ttir")
        inputs = Inputs(module)
        expected, arguments = inputs.fresh()
        interp.run(module, grid, arguments, check_claims=True, max_iterations=MOST_ITERATIONS)
    except (CompileError, NotAFuzzedKernel) as error:
        return Failure(f"{REJECTED}: {_without_specifics(error)}", str(error))
    return module, inputs, expected


def check(trial, target, reached):
    """Returns None or a `Failure`, and adds to the list `reached` the fast paths that the launch has taken."""
    device, _, arch = target.partition(":")
    try:
        reference = _reference(trial.text, trial.grid)
        if isinstance(reference, Failure):
            return reference
        module, inputs, expected = reference
        memory, arguments = inputs.fresh(runs_in_order=arch.startswith("gfx"))
        with handle_diagnostics(lambda diagnostic: None):
            _run(module.clone(), trial, device, arch, memory, arguments, reached)
    except Unfit:
        raise
    except (CompileError, LaunchError) as error:
        if TOO_LARGE.search(str(error)):
            raise Unfit("too large") from None
        return Failure(_without_specifics(error), str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Failure(f"{type(error).__name__} in {frame.name}", traceback.format_exc(-6))
    return None if device in ("cubin", "hsaco") else compare(inputs, memory, expected, is_gpu=device != "cpu")


def _without_specifics(error):
    message = re.sub(r"^.*?error: ", "", str(error).partition("\n")[0])
    message = re.sub(
        r"\(program id.*|in (CTA|program|workgroup) \(.*?\),?|(thread|warp|lane)s? [-\d, ]*(and \d+ more)?:?",
        "",
        message,
    )
    return " ".join(re.sub(r"<.*>|%\w+|0x\w+|\d+|\(.*?\)|-", "", message).split())[:100]


def _run(module, trial, device, arch, memory, arguments, reached):
    options = Options(arch or "native")
    if device != "cpu":
        options = Options(
            arch,
            trial.num_warps,
            trial.num_stages,
            trial.num_ctas if arch in ("sm_90", "sm_100") and device != "triton" else 1,
            enable=frozenset(trial.enabled),
            disable=frozenset(trial.disabled),
        )
    drop_implied_extensions(module)
    inline_ptx.respell(module, arch.startswith("sm_"), options.num_ctas)
    if device == "triton":
        return _simulate(_compile_with_triton(module, trial, arch), trial, arguments)
    run_passes(module, trial.first_passes, options, quiet=True)
    if device == "interp" or ((trial.last_passes or trial.layout_seed) and device != "cpu"):
        run_passes(module, ["make-ttgir", *trial.last_passes], options, quiet=True)
        if trial.layout_seed:
            shake(module, trial.layout_seed)
        verify(module)
    if device == "interp":
        return interp.run(module, trial.grid, arguments, check_claims=True, max_iterations=MOST_ITERATIONS)
    if device in ("cubin", "hsaco"):
        return translate(module, options, device)
    # AMD's simulator runs LLVM IR, and assembly takes longer than all else, so only some kernels go that far.
    stops_early = arch.startswith("gfx") and zlib.crc32(trial.text.encode()) % ASSEMBLED_ONE_IN
    artifacts = translate(module, options, "llir" if stops_early else None, device=device)
    verify(module)
    if arch.startswith("sm_"):
        reached += _fast_paths(artifacts, trial, arguments)
    if device == "sim":
        return _simulate(artifacts, trial, arguments)
    if device == "cuda":
        return _run_on_gpu(artifacts, trial, memory, arguments)
    return cpu.Launcher(artifacts)(trial.grid, arguments)


def _fast_paths(artifacts, trial, arguments):
    """Those of the version that the guards choose."""
    plan, numbers = LaunchPlan.from_metadata(artifacts.metadata), Signature(artifacts.metadata).convert(arguments)
    version = plan.versions[Resolver(plan).resolve(trial.grid, numbers, lambda index: Device(1, 1))[0]]
    paths = {
        "promotion to TMA": version.tensor_maps and "make_tensor_descriptor" not in trial.text,
        "a producer": version.threads > 32 * plan.num_warps and "mbarrier" in artifacts.asm["ptx"],
        "persistence": version.persistent,
    }
    return [name for name, is_taken in paths.items() if is_taken]


def _run_on_gpu(artifacts, trial, memory, arguments):
    """The memory is copied in one piece, so views overlap, alignments are kept and the margins are checked."""
    from tt_opt.runtime import cuda, cuda_driver

    with cuda.copied_to_gpu([memory]) as (copy,):
        shift = copy.value - memory.ctypes.data
        moved = [c_void_p(x.ctypes.data + shift) if isinstance(x, np.ndarray) else x for x in arguments]
        launcher = cuda.Launcher(artifacts, stream=0)
        launcher(trial.grid, moved)
        cuda_driver.check(cuda_driver.library().cuCtxSynchronize(), "running the kernel")
        cuda_driver.call("cuMemcpyDtoH_v2", c_void_p(memory.ctypes.data), copy, c_size_t(memory.nbytes))


def _simulate(artifacts, trial, arguments):
    launcher = sim.Launcher(artifacts)
    launcher.max_steps = MOST_STEPS * prod(trial.grid)
    launcher(trial.grid, arguments)


def _compile_with_triton(module, trial, arch):
    from support import triton_oracle

    run_passes(module, ["make-ttir"] + ["rewrite-tensor-descriptor"] * (arch == "sm_80"), quiet=True)
    try:
        compiled = triton_oracle.compile_text(
            print_module(module), arch, num_warps=trial.num_warps, num_stages=trial.num_stages
        )
    except triton_oracle.Refused:
        raise Unfit("Triton refuses it") from None
    return Artifacts({"ptx": triton_oracle.with_copies_fenced(compiled.asm["ptx"])}, compiled.metadata)
