"""`tt-run` on PTX and metadata from Triton."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from support import corpus_cases, triton_oracle

from tt_opt.cli.run import main

CASE = corpus_cases.case("vector_add")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compiled, (*arrays, count) = triton_oracle.compile_case(CASE, "sm_90"), CASE.arguments()
    for index, array in enumerate(arrays):
        np.save(f"{index}.npy", array)
    every_arg = ["--arg=0.npy", "--arg=1.npy", "--arg=2.npy", f"--arg={count}"]

    def run(*flags, grid=4, args=every_arg, ptx=compiled.asm["ptx"], **metadata):
        (tmp_path / "k.ptx").write_text(ptx)
        (tmp_path / "k.json").write_text(json.dumps(compiled.metadata | metadata))
        command = ["k.ptx", "--metadata=k.json", "--device=sim", f"--grid={grid}", "--output-dir=out", *flags, *args]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    return run


def test_results_and_stats(run):
    result = run("--stats")
    CASE.check([*(np.load(f"out/arg{index}.npy") for index in range(3)), None])
    loads = [line for line in result.output.splitlines() if "tl.load" in line]
    assert result.exit_code == 0 and loads and all("16.0  100%" in line for line in loads)


def test_a_fault_is_reported_at_the_kernels_line(run):
    result = run(grid=5, args=["--arg=0.npy", "--arg=1.npy", "--arg=2.npy", "--arg=8192"])
    assert result.exit_code == 1 and "error: in CTA (4, 0, 0), threads 0-127: load of 16 bytes" in result.output
    assert result.output.split(":")[0].endswith(".py") and "k.ptx:" in result.output


def test_going_past_a_fault(run):
    ptx = triton_oracle.compile_case(CASE, "sm_90").asm["ptx"]
    ptx = ptx.replace("ret;", "{ .shared .b32 cell; .reg .b32 lost; ld.shared.b32 lost, [cell]; } ret;")
    assert run(ptx=ptx).exit_code == 1
    result = run("--keep-going", ptx=ptx)
    assert result.exit_code == 0 and result.output.count("warning: ") == result.output.count("[uninitialized]") == 1
    CASE.check([*(np.load(f"out/arg{index}.npy") for index in range(3)), None])


@pytest.mark.parametrize(
    "change, status, words",
    [
        ({"args": ["--arg=0.npy"]}, 2, "takes 4 arguments, not 1"),
        ({"args": ["--arg=0.npy"] * 4}, 2, "argument 3 must be a number of 32 bits"),
        ({"args": ["--arg=0.npy"] * 3 + [f"--arg={2**40}"]}, 2, "does not fit"),
        ({"name": "other"}, 1, "has no kernel other"),
        ({"shared": "much"}, 1, "'shared' must be a size"),
        ({"shared": 1 << 20}, 1, "no GPU gives"),
        ({"num_ctas": 0}, 1, "a cluster has"),
        ({"tensordesc_meta": [1]}, 1, "tensordesc_meta"),
        ({"ptx": ".entry k() { add.u32"}, 1, "k.ptx:1:1: error: cannot read"),
    ],
)
def test_bad_input(run, change, status, words):
    result = run(**change)
    assert result.exit_code == status and words in result.output
