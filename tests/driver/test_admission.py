"""A module that no device could launch gets an error at its source, whatever the back end."""

import re
from pathlib import Path

import pytest

BLOCKED = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"
PARTS = "#ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #PLAIN}>"
PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
IN_PARTS = f"!ttg.memdesc<64xf32, {PARTS.replace('#PLAIN', PLAIN)}, #ttg.shared_memory, mutable>"
HOPPER = '"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"'
KERNEL = "import triton\nimport triton.language as tl\n\n@triton.jit\ndef one(out):\n    tl.store(out, 1)\n"


def module(attributes, parameters="", body=""):
    return f"module attributes {{{attributes}}} {{\ntt.func public @f({parameters}) {{\n{body}\ntt.return\n}}\n}}"


@pytest.mark.parametrize("format", ["ptx", "amdgcn", "asm"])
def test_tensor_parameter(tt, format):
    said = tt(f"translate {format} -", input=module("", "%x: tensor<64xf32>"), status=1).output
    assert "<stdin>:2:1: error: parameter 0 has type tensor<64xf32>, which a launch cannot pass" in said


@pytest.mark.parametrize(
    "text, line, message",
    [
        (module(HOPPER.replace("90", "70")), 1, "'cuda:70', which is not among our GPUs"),
        (module(HOPPER.replace("cuda:90", "hip:gfx908")), 1, "'hip:gfx908', which is not among our GPUs"),
        (module("", body="ttg.async_commit_group"), 1, "needs a module with the attribute 'ttg.num-warps'"),
        (module(HOPPER.replace("cuda:90", "hip:gfx942")), 1, "a warp of gfx942 has 64 threads"),
        (module(HOPPER.replace("4", "64")), 1, "sm_90 allows 32 warps, not 64"),
        (module(HOPPER, f"%x: tensor<128xf32, {BLOCKED}>"), 2, "which a launch cannot pass"),
        (module(HOPPER, body="%x = arith.constant dense<0> : tensor<128xi32>"), 3, "has no layout"),
        (module(HOPPER, body=f"%x = ttg.local_alloc : () -> {IN_PARTS}"), 3, "partitioned_shared is not supported"),
    ],
)
def test_ttgir(tt, text, line, message):
    assert re.search(rf"<stdin>:{line}:\d+: error: .*{message}", tt("translate llvm -", input=text, status=1).output)


def test_layouts_for_an_unknown_gpu_serve_a_known_one(tt):
    assert ".target sm_80" in tt("translate ptx - --arch sm_80", input=module(HOPPER.replace("90", "70"))).output


def test_a_pass_that_needs_an_unsupported_layout(tt):
    text = module(HOPPER, body=f"%x = ttg.local_alloc : () -> {IN_PARTS}")
    assert "<stdin>:3:6: error: the layout" in tt("opt - --allocate-shared-memory", input=text, status=1).output


@pytest.mark.parametrize("command", ["opt", "translate ttir"])
def test_suffix_in_capitals(tt, command):
    Path("ONE.PY").write_text(KERNEL)
    assert "tt.func public @one" in tt(f"{command} ONE.PY --signature *i32").output
    tt(f"{command} ONE.PY --signature *i32 -o ONE.PY", status=2)
    assert Path("ONE.PY").read_text() == KERNEL
