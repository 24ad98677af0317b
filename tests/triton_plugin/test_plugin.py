"""Triton reads its back ends once, so each test is a program of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tt_opt.triton_plugin.selection import choose

HERE = Path(__file__).parent
OTHER_TRITONS = [folder for folder in os.environ.get("TT_OTHER_TRITONS", "").split(os.pathsep) if folder]
OLDEST_TRITON = os.environ.get("TT_OLDEST_TRITON")
SAMPLE = [
    "vector_add",
    "softmax",
    "matmul_f16",
    "descriptor_host_3d",
    "bool_logic",
    "dropout",
    "layernorm_backward_lock",
]


def standing_in(device, gpu="sm_90"):
    """The variables that `tt-python` would set."""
    return choose(device, None if device == "cuda" else gpu, None).variables


@pytest.fixture
def launch(tmp_path):
    pytest.importorskip("torch")

    def launch(*command, **variables):
        settings = {"TRITON_DEFAULT_BACKEND": "tt_opt", "TRITON_CACHE_DIR": str(tmp_path), **variables}
        done = subprocess.run(
            [sys.executable, *command], cwd=HERE, env=os.environ | settings, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return launch


def test_without_the_variable_nothing_changes(launch):
    program = """
import sys, triton
from triton.backends.compiler import GPUTarget
assert not triton.backends.backends["tt_opt"].driver.is_active()
print(type(triton.compiler.make_backend(GPUTarget("cuda", 90, 32))).__name__, "tt_opt.ir" in sys.modules)"""
    assert launch("-c", program, TRITON_DEFAULT_BACKEND="") == "CUDABackend False\n"


def test_corpus_on_the_cpu(launch):
    assert "cases pass" in launch("launch_corpus.py")


def test_corpus_in_the_simulator(launch):
    assert "7 of 7 cases pass" in launch("launch_corpus.py", *SAMPLE, TT_TRITON_DEVICE="sim")


@pytest.mark.parametrize("keeps", ["0", "1"])
def test_the_autotuner_says_what_runs(launch, keeps):
    program = """
import torch, triton, launch_features
tuned = triton.autotune([triton.Config({}, num_stages=stages) for stages in (16, 2)], key=[], do_bench=
                        lambda call, quantiles: [call() or 1] * 3)(launch_features.product)
print("stages", tuned[(1,)](torch.zeros(1 << 16, dtype=torch.half), 16).metadata.num_stages)"""
    said = launch("-c", program, TT_TRITON_DEVICE="sim", TRITON_PRINT_AUTOTUNING="1", TT_KEEP_CONFIG=keeps)
    is_told = "num_warps: 4, num_stages: 16 runs with num_warps: 4, num_stages: 3" in said
    assert (is_told, said.split()[-1]) == ((False, "2") if keeps == "1" else (True, "3"))


def test_tritons_interpreter_can_still_tune(launch):
    program = """
import torch, triton, launch_features
configs = [triton.Config({}, num_stages=stages) for stages in (2, 3)]
tuned = triton.autotune(configs, key=[])(launch_features.product)
tuned[(1,)](torch.zeros(1 << 16, dtype=torch.half), 1)
print(len(tuned.configs_timings))"""
    assert launch("-c", program, TRITON_INTERPRET="1") == "2\n"


def test_features_on_the_cpu(launch):
    assert "all features work" in launch("launch_features.py")


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_options_that_change_results(launch, device):
    assert "all options work" in launch("launch_options.py", TT_TRITON_DEVICE=device)


def test_other_releases_of_triton(launch):
    if not OTHER_TRITONS:
        pytest.skip("TT_OTHER_TRITONS names no folder with another Triton")
    for folder in OTHER_TRITONS:
        assert "7 of 7 cases pass" in launch("launch_corpus.py", *SAMPLE, PYTHONPATH=folder)
        assert "all features work" in launch("launch_features.py", PYTHONPATH=folder)
        assert "all options work" in launch("launch_options.py", PYTHONPATH=folder, TT_TRITON_DEVICE="sim")


def test_the_oldest_triton(launch):
    if not OLDEST_TRITON:
        pytest.skip("TT_OLDEST_TRITON names no folder with Triton 3.4")
    assert "2 of 2 cases pass with Triton 3.4" in launch("launch_corpus.py", *SAMPLE[2:4], PYTHONPATH=OLDEST_TRITON)


@pytest.mark.parametrize("version", ["3.3.1", "3.10.0+git1234"])
def test_an_unknown_triton_is_refused(tmp_path, version):
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton" / "__init__.py").write_text(f"__version__ = '{version}'\nraise ImportError")
    command = [sys.executable, "-c", "import tt_opt; tt_opt.activate('cpu')"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert f"works with Triton 3.4 to 3.9, and this is Triton {version.rpartition('.')[0]}\n" in said


@pytest.mark.parametrize("device", ["cpu", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_corners_of_the_language(launch, device):
    assert "all of the language works" in launch("launch_language.py", **standing_in(device))


@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_gluon(launch, device):
    assert "checks of Gluon pass" in launch("launch_gluon.py", **standing_in(device))


def test_the_newest_gluon_on_blackwell(launch):
    if not OTHER_TRITONS:
        pytest.skip("TT_OTHER_TRITONS names no folder with another Triton")
    said = launch("launch_gluon.py", **standing_in("sim", "sm_100"), PYTHONPATH=OTHER_TRITONS[-1])
    assert "9 checks of Gluon pass" in said


@pytest.mark.gpu
@pytest.mark.parametrize("script", ["launch_corpus.py", "launch_features.py", "launch_options.py"])
def test_on_a_gpu(launch, script):
    assert launch(script, TT_TRITON_DEVICE="cuda")


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_tuning_and_deferred_fallbacks(launch, device, tmp_path):
    variables = {"TT_TRITON_DEVICE": device, "TT_CACHE_DIR": str(tmp_path / "ours")}
    assert "nothing waits" in launch("launch_waiting.py", **variables)


def test_a_cache_that_is_warmed_without_a_gpu(launch, tmp_path):
    shipped = str(tmp_path / "shipped")
    launch(
        "launch_waiting.py",
        "warm",
        TT_TRITON_DEVICE="cpu",
        TT_TRITON_GPU="sm_90",
        TT_CACHE_WARM="1",
        TT_CACHE_DIR=shipped,
    )
    variables = {"TT_TRITON_DEVICE": "cuda", "TT_CACHE_DIR": "", "TT_CACHE_READ_ONLY": shipped}
    assert "nothing waits" in launch("launch_waiting.py", "shipped", **variables)
