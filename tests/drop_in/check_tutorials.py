"""Triton's tutorials 01 to 09, without their benchmarks. TRITON_TUTORIALS names `python/tutorials` in its source."""

import os
import runpy
from pathlib import Path

import pytest
import torch
import triton
from torch.testing import assert_close

IS_SIMULATED = os.environ["TT_TRITON_DEVICE"] == "sim"


@pytest.fixture
def run(monkeypatch, capsys):
    """Gives a tutorial's variables. Most compare their results by themselves, and some only print the verdict."""
    monkeypatch.setattr(triton.testing.Mark, "run", lambda *args, **keywords: None)
    yield lambda number: runpy.run_path(str(next(Path(os.environ["TRITON_TUTORIALS"]).glob(f"{number:02}-*.py"))))
    assert "❌" not in capsys.readouterr().out


def test_vector_addition(run):
    found = run(1)
    assert found["output_triton"].equal(found["output_torch"])


def test_softmax(run):
    found = run(2)
    assert_close(found["y_triton"], found["y_torch"])


def test_matrix_multiplication(run, capsys):
    run(3)
    assert capsys.readouterr().out.count("✅") == 2


def test_dropout(run):
    found = run(4)
    assert found["output"].equal(found["output2"]) and not found["output"].equal(found["output3"])
    assert ((found["output"] == 0) | (found["output"] == 2 * found["x"])).all()


def test_layer_norm(run):
    run(5)["test_layer_norm"](37, 1000, torch.float32)


@pytest.mark.parametrize("causal", [False, True])
def test_attention(run, causal):
    test, length = run(6)["test_op"], 128 if IS_SIMULATED else 1024
    test(1, 2, length, 64, causal, False, "bwd", "triton-fp16")
    test(1, 2, length, 64, causal, False, "fwd", "triton-fp8")


def test_external_functions(run):
    found = run(7)
    assert_close(found["output_triton"], found["output_torch"])


def test_grouped_products(run):
    found = run(8)
    assert_close(found["tri_out"], found["ref_out"], atol=1e-2, rtol=1e-2)


def test_persistent_products(run, capsys, monkeypatch):
    monkeypatch.setenv("TT_CHECKS", "no-promises")  # Its `tl.max_contiguous` is false in a tile at the edge.
    validate = run(9)["validate"]
    for shape in ((32, 32, 32), (256, 256, 128) if IS_SIMULATED else (8192, 8192, 512)):
        validate(*shape, torch.float16)
    said = capsys.readouterr().out
    assert "❌" not in said and said.count("✅") >= 6
