"""`tt-python`, `activate` and the variables from outside, and a sample of the checks in this folder on each device."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner

from tt_opt.cli.python import main

HERE = Path(__file__).parent
SAMPLES = {
    "cpu": [
        *("check_torch_cuda.py", "check_liger.py", "check_plugin.py", "check_fla.py::test_rotary_embedding"),
        "check_compile.py::test_a_triton_op_with_dynamic_shapes",
        *("check_templates.py::test_products_with_their_epilogues", "check_templates.py::test_a_strided_convolution"),
        "check_templates.py::test_attention_and_its_gradients[masked]",
        "check_templates.py::test_flex_attention_on_host_tensors[40-(32, 20)-16]",
        "check_templates.py::test_the_gradient_of_tied_embeddings",
        "check_templates.py::test_a_table_of_sines_is_computed_once",
        "check_templates.py::test_tiles_in_planes[False]",
        "check_templates.py::test_a_search_leaves_out_inductors_cpp",
        "check_compile.py::test_rows_strips_and_transposed_tiles[False]",
        "check_compile.py::test_more_rows_of_tiles_than_a_gpus_grid_has",
    ],
    "sim": [
        *("check_liger.py::test_rms_norm", "check_fla.py::test_gated_rms_norm", "check_simulator.py"),
        "check_compile.py::test_a_convolutional_network",
    ],
    "cuda": [f"check_{name}.py" for name in ("torch_cuda", "liger", "fla", "compile", "cpp_wrapper")],
}


def require(*packages):
    """Without importing them, which takes seconds."""
    if missing := [package for package in packages if not find_spec(package)]:
        pytest.skip(f"needs {', '.join(missing)}")


@pytest.fixture
def run(tmp_path):
    require("torch")

    def run(*command, **variables):
        caches = {"TRITON_CACHE_DIR": str(tmp_path / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
        settings = os.environ | caches | {"TORCHINDUCTOR_COMPILE_THREADS": "1"} | variables
        return subprocess.run(command, cwd=HERE, env=settings, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("device", ["cpu", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_programs_written_for_a_gpu(run, device):
    require("liger_kernel", "fla")
    checks = ["pytest", "--no-skips", "-p", "no:logging", *SAMPLES[device]]  # PyTorch would trace for that plug-in.
    done = run("tt-python", "--device", device, "--autotune", "first", "-m", *checks)
    assert done.returncode == 0, done.stdout + done.stderr


def test_arguments_status_and_children(run, tmp_path):
    (script := tmp_path / "script.py").write_text("""
import subprocess, sys
print(*sys.argv[1:], flush=True)
child = "import triton; print(type(d := triton.runtime.driver.active).__module__, d.get_current_target().arch)"
subprocess.run([sys.executable, "-c", child])
sys.exit(7)""")
    done = run("tt-python", "--device=sim", "--arch", "sm_80", script, "--device", "", "--help")
    assert (done.returncode, done.stdout) == (7, "--device  --help\ntt_opt.triton_plugin.driver 80\n"), done.stderr


@pytest.mark.parametrize(
    ("arguments", "variables", "sentence"),
    [
        ("--device simm x.py", {}, "did you mean 'sim'?"),
        ("--devcie sim x.py", {}, "did you mean '--device'?"),
        ("--device sim", {}, "name a script"),
        ("--arch sm_91 x.py", {}, "unknown GPU 'sm_91'"),
        ("--device sim --arch znver4 x.py", {}, "znver4 is none"),
        ("--device cpu --arch gfx942 x.py", {}, "gfx942 is none"),
        ("--device cuda --arch znver4 x.py", {}, "device"),
        ("x.py", {"TRITON_INTERPRET": "1"}, "no kernel would reach tt-opt"),
        ("x.py", {"TT_TRITON_DEVICE": "gpu"}, "expected one of cpu, check, sim, cuda"),
    ],
)
def test_a_bad_option(arguments, variables, sentence):
    done = CliRunner().invoke(main, arguments.split(), env=variables)
    assert done.exit_code == 2 and sentence in done.output


@pytest.mark.parametrize(
    ("variable", "value", "sentence"),
    [
        ("TT_TRITON_DEVICE", "gpu", "TT_TRITON_DEVICE is 'gpu'; expected one of cpu, check, sim, cuda"),
        ("TT_TRITON_ARCH", "sm_90", "code for sm_90 does not run on the device 'cpu', but on 'sim'"),
    ],
)
def test_a_bad_variable(run, variable, value, sentence):
    done = run(sys.executable, "-c", "import triton", TRITON_DEFAULT_BACKEND="tt_opt", **{variable: value})
    assert (done.returncode, done.stderr) == (1, f"tt-opt: error: {sentence}\n")


def test_activating_after_the_imports(run):
    program = """
import torch, torch._dynamo, small_kernels, tt_opt
assert torch.ones.__class__ is len.__class__, "PyTorch was changed unasked"
tt_opt.activate(device="sim")
ones = torch.compile(lambda: torch.ones(3, device="cuda") * torch.cuda.is_available(), fullgraph=True, backend="eager")
print(small_kernels.scale(ones(), 2.0).tolist())"""
    done = run(sys.executable, "-c", program)
    assert done.stdout == "[2.0, 2.0, 2.0]\n", done.stderr


def test_torch_compile_with_only_the_variables(run):
    program = """
import torch, torch._inductor.config, small_kernels
torch._inductor.config.cpu_backend = "triton"

@torch.compile(fullgraph=True)
def function(x):
    small_kernels.scale_kernel[(1,)](x + 1, x, 2.0, 3, 4)

function(x := torch.ones(3))
print(x.tolist(), torch.ones.__class__ is len.__class__)"""
    done = run(sys.executable, "-c", program, TRITON_DEFAULT_BACKEND="tt_opt", TT_TRITON_DEVICE="sim")
    assert done.stdout == "[4.0, 4.0, 4.0] True\n", done.stderr


@pytest.mark.gpu
def test_inductors_cache_never_mixes_the_compilers(run):
    program = """
import torch
from tt_opt.triton_plugin.launching import Launch
launches, launch = [], Launch.__call__
Launch.__call__ = lambda *args: launches.append(launch(*args))
print(torch.compile(lambda x: x + 1)(torch.ones(8, device="cuda")).sum().item(), bool(launches))"""
    for command, is_ours in ((sys.executable, False), ("tt-python", True), (sys.executable, False)):
        done = run(command, "-c", f"import triton{program}")
        assert done.stdout == f"16.0 {is_ours}\n", done.stderr
