"""AOTInductor and the C++ wrapper, which launch our cubins by themselves. These need a GPU and a C++ compiler."""

import os
import subprocess
import sys
import zipfile

import pytest
import torch
import torch._inductor.config
import triton
import triton.language as tl
from torch import nn
from torch.testing import assert_close
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.skipif(os.environ["TT_TRITON_DEVICE"] != "cuda", reason="needs the device cuda")

LOAD_AND_RUN = """
import sys, torch, torch._inductor.codecache
model = torch._inductor.aoti_load_package(sys.argv[1])
for inputs, expected in torch.load(sys.argv[2]):
    torch.testing.assert_close(model(*inputs), expected, rtol=1e-3, atol=1e-3)
assert "tt_opt.compiler" not in sys.modules
"""


@pytest.fixture(autouse=True)
def quick_builds():
    """Precompiled headers and the probes of the CPU take most of a minute, and nothing here gains from them."""
    settings = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}
    settings |= {"aot_inductor.precompile_headers": False, "aot_inductor.compile_wrapper_opt_level": "O0"}
    with torch._inductor.config.patch(settings):
        yield


@triton.jit
def rolled(x, out, shift, n, BLOCK: tl.constexpr):
    """Our own launcher would pick a version by the sign of `shift`."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + ((i + shift) % n + n) % n, i < n), i < n)


@triton.jit
def tile_products(a, b, out, SIZE: tl.constexpr):
    row, i = tl.program_id(0) * SIZE, tl.arange(0, SIZE)
    tl.store(out + (row + i[:, None]) * SIZE + i, tl.dot(a.load([row, 0]), b.load([0, 0])))


@triton.jit
def doubled_rows(x, rows, SIZE: tl.constexpr):
    tiles = tl.make_tensor_descriptor(x + tl.program_id(0) * SIZE * SIZE, [rows, SIZE], [SIZE, 1], [SIZE, SIZE])
    tiles.store([0, 0], 2 * tiles.load([0, 0]))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(50, 96), nn.LayerNorm(96), nn.Linear(96, 40), nn.GELU())

    def forward(self, tokens):
        x = self.layers(tokens).softmax(-1).flatten()
        out = torch.empty_like(x)
        rolled[(triton.cdiv(len(x), 256),)](x, out, tokens.shape[0] - 20, len(x), 256)
        return out * 40, x.amax(0)


def test_a_package_runs_without_us(tmp_path):
    model, inputs = Model().cuda(), [torch.randint(50, (batch, 7), device="cuda") for batch in (33, 4, 3000)]
    with torch.no_grad():
        program = torch.export.export(model, (inputs[0],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=True)
        package = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "model.pt2"))
        cases = [((tokens,), model(tokens)) for tokens in inputs]
    loaded = torch._inductor.aoti_load_package(package)
    for arguments, expected in cases:
        assert_close(loaded(*arguments), expected, rtol=1e-3, atol=1e-3)
    torch.save(cases, tmp_path / "cases.pt")
    with zipfile.ZipFile(package) as files:
        cubins = [files.read(name) for name in files.namelist() if name.endswith(".cubin")]
    assert len(cubins) >= 3
    command = [sys.executable, "-c", LOAD_AND_RUN, package, tmp_path / "cases.pt"]
    subprocess.run(command, env=os.environ | {"TRITON_DEFAULT_BACKEND": ""}, check=True)


def test_the_wrapper_with_descriptors():
    @torch.compile(fullgraph=True, options={"cpp_wrapper": True})
    def function(a, b):
        out = torch.empty(a.shape, device="cuda")
        tile_products[(8,)](*(TensorDescriptor.from_tensor(x, [64, 64]) for x in (a.relu(), b)), out, 64)
        doubled_rows[(8,)](out, 64, 64)
        return out.sum(-1)

    a, b = (torch.randint(-3, 4, (rows, 64), device="cuda").half() for rows in (512, 64))
    for _ in range(2):
        assert_close(function(a, b), 2 * (a.relu() @ b).float().sum(-1))
