"""Triton compiles the TTGIR that `--syntax` writes, and its PTX gives the recorded results."""

import os
import re

import pytest
from click.testing import CliRunner
from support import triton_builder
from support.corpus_cases import case, cases
from support.gpu_running import check_case

from tt_opt.cli.opt import main
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.runtime.sim import Launcher

TRITONS = ["", *filter(None, os.environ.get("TT_OTHER_TRITONS", "").split(os.pathsep))]
SAMPLE = [  # With `--all`, the whole corpus.
    ("flash_forward", "sm_90"),  # wgmma, with a wait in the next iteration.
    ("matmul_tma_host", "sm_80"),  # Descriptors become many parameters.
    ("matmul_f64", "sm_80"),  # The releases have different instructions.
    ("loop_negative_step", "sm_80"),  # A guard, and a negation.
    ("cat_then_sort", "sm_80"),  # Reshapes of layouts with copies.
]
# The store may overlap the next load. To test that, our own launcher would be passed the descriptors' addresses.
COPY_ROWS = """!d = !tt.tensordesc<tensor<64xf32>>
tt.func public @copy(%from: !d, %n: i32, %s: i64, %to: !d, %m: i32, %t: i64) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  scf.for %i = %zero to %n step %step : i32 {
    %row = tt.descriptor_load %from[%i] : !d -> tensor<64xf32>
    tt.descriptor_store %to[%i], %row : !d, tensor<64xf32>
  }
  tt.return
}
"""


def pytest_generate_tests(metafunc):
    if "arch" in metafunc.fixturenames:
        whole = [(c.name, "sm_90") for c in cases()]
        whole += [(c.name, "sm_80") for c in cases() if c.options["num_ctas"] == 1]  # It has no clusters.
        metafunc.parametrize("name, arch", whole if metafunc.config.getoption("--all") else SAMPLE)


@pytest.fixture(scope="module", params=TRITONS, ids=lambda folder: os.path.basename(folder) or "installed")
def triton(request):
    with triton_builder.started(request.param) as release_and_builder:
        yield release_and_builder


def tt_opt(text, *flags):
    result = CliRunner().invoke(main, ["-", *flags], input=text)
    assert result.exit_code == 0, result.output
    return result.stdout


def ttgir_of(recorded, *flags):
    options = [f"--{key.replace('_', '-')}={value}" for key, value in recorded.options.items()]
    return tt_opt(recorded.ttir.read_text(), "--make-ttgir", *options, *flags)


def parameters_of(ptx):
    return re.findall(r"(?m)^\s*\.param .*", ptx)


def check_ptx(recorded, ptx, metadata):
    arguments = recorded.arguments()
    Launcher(Artifacts({"ptx": ptx}, metadata))(recorded.grid, arguments)
    recorded.check(arguments)


def test_triton_compiles_our_ttgir(triton, name, arch):
    release, build = triton
    check_ptx(case(name), *build(ttgir_of(case(name), "--arch", arch, "--syntax", release), "ttgir", arch))


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
def test_a_hosts_descriptors_are_passed_as_to_tritons_own_kernel(triton, chip):
    """The simulator would take them in our way too, so only Triton's own parameters show what its launcher passes."""
    (release, build), text = triton, tt_opt(COPY_ROWS, "--syntax", triton[0])
    ours = build(tt_opt(text, "--make-ttgir", "--arch", chip, "--syntax", release), "ttgir", chip)
    theirs = build(text, "ttir", chip)
    assert parameters_of(ours[0]) == parameters_of(theirs[0]) != []
    assert ours[1]["tensordesc_meta"] == theirs[1]["tensordesc_meta"]


def test_stored_ttgir_keeps_its_pipeline_and_tensor_cores(triton):
    (release, build), recorded = triton, case("matmul_f16")
    stored = ttgir_of(recorded, "--arch=sm_90")
    assert "tt_opt.persistent" in stored
    ptx, metadata = build(tt_opt(stored, "--syntax", release), "ttgir", "sm_90")
    assert "wgmma.mma_async" in ptx and "cp.async.cg" in ptx
    check_ptx(recorded, ptx, metadata)


def test_we_compile_the_layouts_that_later_tritons_have_for_f64():
    text = tt_opt(case("matmul_f64").ttir.read_text(), "--make-ttgir", "--num-warps=4", "--syntax=3.9")
    assert "instrShape = [8, 8]" in text
    check_case(case("matmul_f64"), "sim", text=text, num_warps=4)
