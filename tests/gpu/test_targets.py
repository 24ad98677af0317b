"""Each GPU's row of facts, checked by two judges that never read it: the assembler and the simulator."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.corpus_cases import case, cases
from support.gpu_running import check_case, compiled
from support.kernel_builder import Kernel

from tt_opt import interp
from tt_opt.codegen.amd.backend import assembly_of
from tt_opt.compiler import run_passes
from tt_opt.dialects import arith, math, tt
from tt_opt.ir import CompileError
from tt_opt.runtime import sim
from tt_opt.syntax import parse, print_module
from tt_opt.targets.gpu import GPU_TARGETS
from tt_opt.targets.options import Options

WITH_OWN_TESTS = ("sm_80", "sm_90", "sm_100", "gfx942", "gfx1100")
# For each other GPU, cases that show what sets it apart, with an instruction that their code must have.
SAMPLES = {
    "sm_75": {
        "matmul_f16": "mma.sync.aligned.m16n8k8.row.col.f32.f16",
        "matmul_int8": "mma.sync.aligned.m8n8k16.row.col.s32.s8",
        "cast_f32_to_bf16_rtne_rtz": ".target sm_75",
        "hints_and_cache_modifiers": ".target sm_75",
        "reduce_xor_any_umax": "shfl.sync",
    },
    "sm_87": {"matmul_f16": "cp.async"},
    "sm_103": {"matmul_f16": "tcgen05.mma", "matmul_int8": "mma.sync"},
    "sm_121": {"matmul_tma_persistent_fp8": "mma.sync.aligned.m16n8k32.row.col.f32.e4m3"},
    "gfx90a": {"matmul_int8": "x8i8", "matmul_fp8e4nv": "bf16_1k"},
    "gfx950": {"flash_forward": "16x16x32_f16", "matmul_fp8e4nv": "fp8_fp8"},
}
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f8e5m2": ml_dtypes.float8_e5m2}


def pytest_generate_tests(metafunc):
    """With `--all`, the whole corpus on every GPU: a new row is tested without being named here."""
    if metafunc.function is test_corpus:
        pairs = [(arch, name) for arch in SAMPLES for name in SAMPLES[arch]]
        if metafunc.config.getoption("--all"):
            pairs = [(arch, each.name) for arch in GPU_TARGETS if arch not in WITH_OWN_TESTS for each in cases()]
        metafunc.parametrize(("arch", "name"), pairs)


def assembled_and_run(text, arch, grid, args, **options):
    """The assembly."""
    binary = "cubin" if GPU_TARGETS[arch].is_nvidia else "hsaco"
    artifacts = compiled(text, arch, binary, **options)
    assert artifacts.asm[binary].startswith(b"\x7fELF")
    sim.Launcher(artifacts)(grid, args)
    return artifacts.asm.get("ptx") or assembly_of(artifacts.asm["llir"])


def test_corpus(arch, name):
    recorded, gpu = case(name), GPU_TARGETS[arch]
    text, args = recorded.ttir.read_text(), recorded.arguments()
    if name == "inline_ptx" and not gpu.is_nvidia:
        with pytest.raises(CompileError, match=rf"\.py:\d+:\d+: error: .* cannot be compiled for {arch}"):
            compiled(text, arch, "llir")
        return
    options = recorded.options if gpu.has_clusters else recorded.options | {"num_ctas": 1}
    assembly = assembled_and_run(text, arch, recorded.grid, args, **options)
    recorded.check(args)
    assert SAMPLES.get(arch, {}).get(name, "") in assembly


@pytest.mark.gpu
@pytest.mark.parametrize("recorded", cases(), ids=str)
def test_sm_75_ptx_on_a_real_gpu(recorded):
    check_case(recorded, "cuda", "sm_75", num_ctas=1)


def ttgir_of(name, arch):
    module = parse(case(name).ttir.read_text(), name)
    run_passes(module, ["make-ttgir"], Options(arch=arch, **case(name).options))
    return print_module(module, debuginfo=True)


@pytest.mark.parametrize(
    ("name", "made_for", "arch", "message"),
    [
        ("matmul_bf16_b_transposed", "sm_80", "sm_75", "sm_75 has no tensor-core instruction for bf16"),
        ("matmul_f32_tf32", "sm_80", "sm_75", "sm_75 has no tensor-core instruction for tf32"),
        ("matmul_fp8e4nv", "sm_89", "sm_87", "sm_87 has no tensor-core instruction for fp8"),
        ("matmul_int8", "sm_100", "sm_103", "tcgen05.mma takes no integers on sm_103"),
        ("matmul_f16", "sm_100", "sm_121", "sm_121 has no tensor memory"),
        ("matmul_int8", "gfx942", "gfx90a", "gfx90a has no mfma of shape"),
        ("matmul_f32_tf32", "gfx942", "gfx950", "gfx950 has no mfma of shape"),
    ],
)
def test_ttgir_with_an_instruction_that_the_chip_lacks(name, made_for, arch, message):
    with pytest.raises(CompileError, match=rf"\.py:\d+:\d+: error: .*{message}"):
        compiled(ttgir_of(name, made_for), arch, "llir")


@pytest.mark.parametrize("arch", ["sm_75", "sm_87", "gfx90a", "gfx950"])
def test_clusters_that_the_chip_lacks(arch):
    recorded = case("matmul_f16_two_ctas")
    with pytest.raises(CompileError, match=rf"\.py:\d+:\d+: error: {arch} has no clusters"):
        compiled(recorded.ttir.read_text(), arch, "llir", **recorded.options)


def test_asynchronous_copies_become_plain_ones_on_sm_75():
    text = ttgir_of("matmul_f16", "sm_80")
    assert "async_copy_global_to_local" in text
    check_case(case("matmul_f16"), "sim", "sm_75", text)


@pytest.mark.parametrize(
    ("name", "arch", "output", "claimed", "message"),
    [
        ("matmul_f16", "sm_80", "ptx", "sm_75", "sm_75 has no cp.async"),
        ("matmul_int8", "gfx942", "llir", "gfx90a", "gfx90a has no mfma"),
    ],
)
def test_the_simulator_refuses_what_the_chip_lacks(name, arch, output, claimed, message):
    recorded = case(name)
    artifacts = compiled(recorded.ttir.read_text(), arch, output, **recorded.options)
    artifacts.asm[output] = re.sub(arch, claimed, artifacts.asm[output])
    with pytest.raises(sim.SimulationError, match=message):
        sim.Launcher(artifacts)(recorded.grid, recorded.arguments())


@pytest.mark.parametrize("element", ["f8e5m2", "f32", "f16"])
def test_dots_keep_denormals_on_gfx90a(element):
    k = Kernel(f"*{element}:16 *{element}:16 *f32:16")
    a, b, out = (pointer + k.tile(32, 32) for pointer in k.params)
    k.store(out, k.dot(k.load(a), k.load(b), k.constant(0, "f32", (32, 32))))
    run_passes(k.module, ["make-ttir", "f32-dot-tc=fp16x3"], Options(arch="gfx90a"))
    args = [np.full(1024, 2.0**-16, DTYPES[element]), np.ones(1024, DTYPES[element]), np.ones(1024, np.float32)]
    assert "v_mfma" in assembled_and_run(k.text, "gfx90a", (1, 1, 1), args)
    np.testing.assert_array_equal(args[2], 32 * 2.0**-16)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "gfx90a", "gfx942", "gfx950"])
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_16_bit_floats_round_as_in_the_interpreter(element, arch):
    """What a chip has for them differs most between generations: sm_75 has nothing for bf16."""
    k, size = Kernel(f"*{element}:16 *f32:16 *{element}:16"), 256
    x, y, z = (k.load(k.params[0] + k.arange(size, size * row)) for row in range(3))
    wide = k.load(k.params[1] + k.arange(size))
    binary = arith.AddF, arith.SubF, arith.MulF, arith.MaximumF, arith.MinimumF, arith.MaxNumF, arith.MinNumF
    results = [k.op(kind, x, y) for kind in binary]
    results += [
        k.op(arith.NegF, x),
        k.op(math.AbsF, x),
        k.op(math.Fma, x, y, z),
        k.op(arith.Select, x.compare("olt", y), x, z),
    ]
    results += [wide.cast(tt.FpToFp, element, rounding=rounding) for rounding in ("rtne", "rtz")]
    results += [wide.cast(tt.Bitcast, "i32").cast(arith.TruncI, "i16").cast(arith.SIToFP, element)]
    results += [(wide.cast(arith.ExtF, "f64") * (1 + 2.0**-40)).cast(arith.TruncF, element)]
    for row, result in enumerate(results):
        k.store(k.params[2] + k.arange(size, size * row), result)
    random = np.random.default_rng(0)
    narrow = random.integers(0, 1 << 16, (3, size), np.uint16).view(DTYPES[element])
    narrow[:, :4] = [[np.nan, 1, 9, 3], [1, np.nan, 29, 683], [1, 1, 2.0**-100, 2.0**-20]]  # Products that are ties.
    ties = (random.standard_normal(size).astype("f4").view("u4") & 0xFFFFF000).view("f4")
    want, got = np.zeros((2, len(results), size), DTYPES[element])
    interp.run(parse(k.text, "kernel"), 1, [narrow.ravel(), ties, want.ravel()])
    assembled_and_run(k.text, arch, (1, 1, 1), [narrow.ravel(), ties, got.ravel()], enable_fp_fusion=False)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got.astype("f4"), want.astype("f4"))


def test_no_pass_or_emitter_compares_a_name_or_a_capability():
    compares = re.compile(r"\.(arch|capability) (==|!=|<|>|in |not in )")
    root = Path(interp.__file__).parents[1]
    files = [
        path for folder in ("analysis", "codegen", "passes", "pipelines") for path in (root / folder).rglob("*.py")
    ]
    assert not [str(path) for path in files if compares.search(path.read_text())]
