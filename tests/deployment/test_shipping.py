"""One library, with variants of a kernel and versions for several processors, from C, from Python and from JAX."""

import ctypes
import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner
from support.c_programs import run_c
from support.cpu_running import require
from support.simulated_driver import STREAM, Driver, in_own_process

import tt_opt
from tt_opt import ptxsim
from tt_opt.cli import translate
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia import library
from tt_opt.targets.cpu import cpu_named

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
LEVELS = ("sapphirerapids", "x86-64-v3", "x86-64-v2")
MATMULS = (
    *(
        EXAMPLES / "kernels.py",
        "--kernel",
        "matmul:matmul_f32",
        "--signature",
        "*fp32,*fp32,*fp32,i32,i32,i32,32,64,16",
    ),
    *("--kernel", "matmul:matmul_bf16", "--signature", "*bf16,*bf16,*fp32,i32,i32,i32,64,32,32"),
)
ACCUMULATE = ("--kernel", "accumulate", "--signature", "*fp32,*fp32,*fp32,fp16,fp64,i32:16,i64,i1,16")
OTHERS = (HERE / "kernels.py", *ACCUMULATE, "--prefix", "my_")
COUNT = ("--kernel", "count", "--signature", "*i32,*i64,16")
PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#include "matmuls.h"
const char *tt_opt_arch(void);
enum { M = 70, N = 90, K = 50 };
static float a[M * K], b[K * N], c[M * N], d[M * N];
static uint16_t a16[M * K], b16[K * N];
static int cdiv(int x, int y) { return (x + y - 1) / y; }
int main(void) {
    for (int i = 0; i < M * K; i++) a[i] = i % 7, memcpy(a16 + i, (char *)(a + i) + 2, 2);
    for (int i = 0; i < K * N; i++) b[i] = i % 11, memcpy(b16 + i, (char *)(b + i) + 2, 2);
    printf("%d ", matmul_f32(cdiv(M, matmul_f32_BM), cdiv(N, matmul_f32_BN), 1, a, b, c, M, N, K));
    printf("%d ", matmul_bf16(cdiv(M, matmul_bf16_BM), cdiv(N, matmul_bf16_BN), 1, a16, b16, d, M, N, K));
    int right = 0;
    for (int i = 0; i < M * N; i++) {
        float sum = 0;
        for (int k = 0; k < K; k++) sum += a[i / N * K + k] * b[k * N + i % N];
        right += c[i] == sum && d[i] == sum;
    }
    printf("%s %d", tt_opt_arch(), right);
}
"""


def so(*words, status=0):
    result = CliRunner().invoke(translate.main, ["so", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    levels = "x86-64-v3,sapphirerapids,x86-64-v2"
    so(*MATMULS, "--arch", levels, "-o", folder / "matmuls.so", "--metadata", folder / "matmuls.json")
    so(*OTHERS, *COUNT, "-o", folder / "others.so")
    return folder


def best_level():
    return next(level for level in LEVELS if cpu_named(level).features <= cpu_named("native").features)


@pytest.mark.parametrize(
    ("processor", "printed"),
    [
        (None, None),
        ("Haswell", "0 0 x86-64-v3 6300"),
        ("Nehalem", "0 0 x86-64-v2 6300"),
        ("core2duo", "2 2 x86-64-v2 0"),
    ],
)
def test_from_c_on_each_processor(folder, processor, printed):
    require("qemu-x86_64")
    runner = ["qemu-x86_64", "-cpu", processor] if processor else []
    assert run_c(folder, PROGRAM, "matmuls", runner=runner) == (printed or f"0 0 {best_level()} 6300")


def test_from_python(folder):
    loaded, rng = tt_opt.load(folder / "matmuls.so"), np.random.default_rng(0)
    assert list(loaded) == ["matmul_f32", "matmul_bf16"]
    a, b = rng.integers(-3, 4, (70, 50)), rng.integers(-3, 4, (50, 90))
    for kernel, dtype in ((loaded.matmul_f32, np.float32), (loaded["matmul_bf16"], ml_dtypes.bfloat16)):
        c, sizes = np.zeros((70, 90), np.float32), kernel.constexprs
        kernel[-(-70 // sizes["BM"]), -(-90 // sizes["BN"])](a.astype(dtype), b.astype(dtype), c, 70, 90, K=50)
        assert (c == a @ b).all() and kernel.metadata["arch"] == best_level()
    with pytest.raises(tt_opt.ArgumentError, match="holds float32"):
        loaded.matmul_bf16[1](c, c, c, 1, 1, 1)
    with pytest.raises(AttributeError, match="has no kernel 'matmul'; it has: matmul_f32, matmul_bf16"):
        loaded.matmul[1]()
    with pytest.raises(KeyError, match="has no kernel '__class__'"):
        loaded["__class__"]
    others = tt_opt.load(folder / "others.so")
    assert others.accumulate is others.my_accumulate and "my_accumulate" in others


def from_jax(folder, platform):
    command = [sys.executable, HERE / "from_jax.py", folder / "matmuls.so", folder / "others.so"]
    variables = os.environ | {"JAX_PLATFORMS": platform, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_from_jax(folder):
    assert from_jax(folder, "cpu") == "cpu"


@pytest.mark.gpu
def test_from_jax_and_torch_on_the_gpu(tmp_path):
    import torch

    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    so(*MATMULS, "--arch", arch, "-j1", "-o", tmp_path / "matmuls.so")
    so(*OTHERS, *COUNT, "--arch", arch, "-o", tmp_path / "others.so")
    assert from_jax(tmp_path, "cuda") == "gpu"
    with torch.cuda.stream(torch.cuda.Stream()):
        total, x, copy = torch.ones(64).cuda(), torch.arange(64.0).cuda(), torch.zeros(64).cuda()
        tt_opt.load(tmp_path / "others.so").accumulate[4](total, x, copy, 1.5, 0.25, -16, -(2**62), True)
        assert total.equal(1.5 * x - 17.75) and copy.equal(2 * x)


def test_the_metadata_has_each_version_with_its_constexprs(folder):
    metadata = json.loads((folder / "matmuls.json").read_text())
    assert metadata["kernels"] == ["matmul_f32", "matmul_bf16"]
    listed = [(each["arch"], each["constexprs"]["BM"]) for each in metadata["versions"]]
    assert listed == [(level, size) for level in LEVELS for size in (32, 64)]


def test_constexprs_outlast_stored_ir_and_stay_text(tmp_path):
    signature = r"""*i64,None,(-3,-1e999),-9223372036854775808,'*/ "é\n??/',tl.bfloat16"""
    ttir = tt_opt.compile(HERE / "kernels.py", kernel="constants", signature=signature).asm["ttir"]
    for name in ("one", "two"):
        (tmp_path / f"{name}.ttir").write_text(ttir.replace("EPS = 1.0", "EPS = 2.0") if name == "two" else ttir)
    so(*sorted(tmp_path.glob("*.ttir")), "--kernel=constants:k", "--kernel=constants:k_SIZE", "-o", tmp_path / "k.so")
    loaded = tt_opt.load(tmp_path / "k.so")
    want = {"nothing": None, "pair.0": -3, "pair.1": "-inf", "SIZE": -(2**63), "TEXT": '*/ "é\n??/', "TYPE": "bf16"}
    assert (loaded.k.constexprs, loaded.k_SIZE.constexprs) == (want | {"EPS": 0.1}, want | {"EPS": 0.2})
    body = 'int64_t out; k_SIZE(1, 1, 1, &out); printf("%d %d %g %s", out == k_SIZE_SIZE, 1-k_pair_0, k_EPS, k_TEXT);'
    source = f'#include <stdio.h>\n#include "k.h"\nint main(void) {{ {body} }}'
    assert run_c(tmp_path, source, "k") == '1 4 0.1 */ "é\n??/'


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--arch x86-64-v3,neoverse-v1", 2, "must all be NVIDIA GPUs, x86-64 CPUs or aarch64 CPUs"),
        ("--arch sm_90,x86-64-v3", 2, "must all be"),
        ("--arch znver3,skylake -j1", 0, "the version for skylake will never run"),
        ("--kernel add:", 2, "the name to export it under"),
        ("--kernel add:a-b", 1, "not a C identifier"),
        ("--kernel add:llvm.trap", 1, "not a C identifier; export it under another name"),
        ("--prefix 2d_", 1, "not a C identifier; give another --prefix"),
        ("--kernel add:std", 1, "which C already uses"),
        ("--kernel add:SIZE_MAX", 1, "which C already uses"),
        ("--kernel add:sum --kernel sub:sum", 1, "no kernel is called 'sub'"),
    ],
)
def test_what_is_asked_is_done_or_refused(tmp_path, words, status, message):
    assert message in so(EXAMPLES / "add.ttir", *words.split(), "-o", tmp_path / "k.so", status=status)


def test_an_input_that_is_left_out_is_named(tmp_path):
    said = so(EXAMPLES / "add.ttir", EXAMPLES / "matmul.ttir", "--kernel", "add", "-o", tmp_path / "k.so")
    assert said.count("warning") == 1 and "matmul.ttir is in the library" in said


def test_only_our_libraries_are_loaded(folder, tmp_path):
    (tmp_path / "cut.so").write_bytes((folder / "others.so").read_bytes()[:3000])
    so(EXAMPLES / "add.ttir", "--arch", "aarch64,neoverse-v1", "-j1", "-o", tmp_path / "arm.so")
    for path, error, message in [
        (tmp_path / "cut.so", ValueError, "cut short"),
        (folder / "others.h", ValueError, "is not a library that"),
        (sys.executable, ValueError, "is not a library that"),
        (tmp_path / "arm.so", tt_opt.LaunchError, "cannot be loaded on this machine"),
    ]:
        with pytest.raises(error, match=message):
            tt_opt.load(path)


def on_gpu(array):
    """Host memory, which the stand-in for the driver reaches, passed off as a tensor on the GPU."""
    device, methods = SimpleNamespace(type="cuda", index=0), {"data_ptr": lambda: array.ctypes.data}
    return SimpleNamespace(dtype="float32", is_cuda=True, is_cpu=False, device=device, get_device=lambda: 0, **methods)


def floats(*values):
    array = ptxsim.allocate(4 * len(values)).view(np.float32)
    array[:] = values
    return array


@in_own_process
def test_a_gpu_library_from_python(tmp_path):
    sys.modules.pop("torch", None)
    so(*OTHERS, "--kernel=accumulate:again", "--arch", "sm_80,sm_90", "--output-dir", tmp_path)
    loaded = tt_opt.load(tmp_path / "kernels.so")
    assert list(loaded) == ["accumulate", "again"] and loaded.again.constexprs == {"BLOCK": 16}
    kernel = tt_opt.compile(HERE / "kernels.py", kernel="accumulate", signature=ACCUMULATE[-1], arch="sm_90")
    total, x, copy = floats(*[1] * 32), floats(*range(32)), floats(*[0] * 32)
    driver = Driver(tmp_path, 90, [Artifacts(kernel.asm, kernel.metadata)], [total, x, copy])
    loaded.accumulate[2](*map(on_gpu, (total, x, copy)), 1.5, 0.25, -16, -(2**62), True)
    assert (total == 1.5 * x - 17.75).all() and (copy == 2 * x).all()
    driver.attributes[75] = 7
    with pytest.raises(tt_opt.LaunchError, match="no code for this GPU"):
        loaded.accumulate[2](*map(on_gpu, (total, x, copy)), 0, 0, 0, 0, 0)


@in_own_process
def test_the_gpu_handler_launches_on_the_stream_of_xla(tmp_path):
    include = Path(find_spec("jaxlib").submodule_search_locations[0]) / "include"
    command = ["gcc", "-shared", "-fPIC", "-I", include, HERE / "xla_frame.c", "-o", tmp_path / "frame.so"]
    subprocess.run(command, check=True)
    compiled = tt_opt.compile(
        EXAMPLES / "kernels.py", kernel="add", signature="*fp32:16," * 3 + "i32,128", arch="sm_90"
    )
    kernels, x, out = [Artifacts(compiled.asm, compiled.metadata)], floats(*range(200)), floats(*[0] * 200)
    (tmp_path / "add.so").write_bytes(library.build(kernels).asm["so"])
    driver, handler = Driver(tmp_path, 90, kernels, [x, out]), ctypes.CDLL(tmp_path / "add.so").tt_opt_xla_add
    call = ctypes.CDLL(tmp_path / "frame.so").call
    call.argtypes, call.restype = [ctypes.c_void_p] * 5 + [ctypes.c_int] * 2, ctypes.c_char_p

    def launch(stream, y):
        return call(handler, stream, x.ctypes.data, y.ctypes.data, out.ctypes.data, 2, 200)

    assert launch(STREAM, x) is None and (out == 2 * x).all()
    assert launch(0, x) == b"no stream"
    assert launch(STREAM, x[1:]) == b"3 add: the address of y_ptr must be a multiple of 16"
    driver.attributes[75] = 8
    assert launch(STREAM, x) == b"13 add: the library has no code for this GPU (status 209)"
    assert [stream for _, _, stream in driver.launched] == [STREAM]
