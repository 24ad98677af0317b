"""Autotuning, warnings, and kernels for other launchers and devices."""

import os
import runpy

import pytest
import torch
import triton
import triton.language as tl
from small_kernels import blocks_of, copy_tile, scale
from torch.testing import assert_close
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.tools.tensor_descriptor import TensorDescriptor

import tt_opt

MAY_LAUNCH_NOTHING = True
pytestmark = pytest.mark.skipif(os.environ["TT_TRITON_DEVICE"] == "cuda", reason="a process cannot leave its GPU")


@pytest.fixture
def activate():
    before = {name: os.environ[f"TT_TRITON_{name.upper()}"] for name in ("device", "arch", "autotune")}
    yield tt_opt.activate
    tt_opt.activate(**before)


@triton.jit
def add_rows(x, total, n, BLOCK: tl.constexpr, FLAW: tl.constexpr):
    tl.static_assert(BLOCK >= 16)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.device_assert(BLOCK < 64 or FLAW != "fault", "too wide")
    end = n - 1 if BLOCK == 64 and FLAW == "wrong" else n
    tl.atomic_add(total, tl.sum(tl.load(x + i, i < end, 0)))


def tuned_sum(flaw):
    configs = [triton.Config({"BLOCK": size}) for size in (8, 16, 64)]
    kernel, total = triton.autotune(configs, key=[])(add_rows), torch.ones(1, device="cuda")
    kernel[blocks_of(50)](torch.full((50,), 0.1, device="cuda"), total, 50, FLAW=flaw, debug=True)
    return kernel.best_config.kwargs["BLOCK"], round(total.item(), 3)


def test_a_choice_is_kept_for_its_key_and_types_until_the_cache_is_cleared(activate):
    activate(autotune="first")
    tunings, hooked = [], []

    def prune(configs, arguments, **keywords):
        tunings.append((arguments["n"], arguments["x"].dtype))
        return configs[arguments["n"] == 50 :]

    def check(n, dtype):
        total = torch.zeros(1, dtype=dtype, device="cuda")
        hooked.clear()
        kernel[blocks_of(n)](torch.ones(n, dtype=dtype, device="cuda"), total, n)
        assert total.item() == n and tuner.best_config is configs[n == 50]
        assert [given["FLAW"] for given in hooked[:1]] == ["True"] * (n == 50)

    configs = [triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32}, pre_hook=hooked.append)]
    tuner = triton.autotune(configs, key=["n"], prune_configs_by={"early_config_prune": prune})(add_rows)
    rules = {"debug": lambda given: given["n"] > 0, "FLAW": lambda given: str(given["debug"])}
    kernel = triton.heuristics(rules)(tuner)
    cases = [(40, torch.float32), (50, torch.float32), (40, torch.int32)]
    for case in cases * 2:
        check(*case)
    tuner.cache.clear()
    check(*cases[0])
    assert tunings == [*cases, cases[0]]


@pytest.mark.parametrize(("mode", "launches"), [("first", 1), ("each", 3)])
def test_the_first_config_that_fits_is_taken(activate, launched, mode, launches):
    activate(autotune=mode)
    assert tuned_sum("none") == (16, 6) and len(launched) == launches


def test_each_names_a_config_that_disagrees(activate):
    activate(autotune="each")
    with pytest.raises(RuntimeError, match=r"add_rows disagrees .*BLOCK: 16.*BLOCK: 64.*: total\[0\] is 6 and 5.9"):
        tuned_sum("wrong")


def test_each_names_a_config_that_faults(activate):
    activate(autotune="each")
    with pytest.raises(RuntimeError, match=r"(?s)add_rows faults with the config \(BLOCK: 64.*assert"):
        tuned_sum("fault")


@triton.jit
def magnitude(x):
    value = tl.inline_asm_elementwise("abs.f32 $0, $1;", "=r,r", [tl.load(x)], tl.float32, True, 1)
    tl.store(x, value)


@gluon.jit
def count(x):
    i = gl.arange(0, 128, layout=gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(x + i, i)


def test_kernels_that_only_a_gpu_can_run():
    x, numbers = torch.tensor([-3.0], device="cuda"), torch.zeros(128, dtype=torch.int32, device="cuda")
    magnitude[(1,)](x)
    count[(1,)](numbers)
    assert x.item() == 3 and numbers.tolist() == list(range(128))


def test_a_change_of_device(activate):
    x = torch.ones(4, device="cuda")
    for device, arch, stage, capability in (("sim", "sm_80", "ttgir", (8, 0)), ("cpu", "sm_100", "ttcir", (10, 0))):
        activate(device, arch, "first")
        assert stage in add_rows[(1,)](x, x.clone(), 4, 16, "none").asm and scale(x, 2.0).sum() == 8
        assert torch.cuda.get_device_capability() == capability


def test_inductors_cache_is_for_one_device(activate):
    from torch._inductor.utils import fresh_cache

    counters, x, misses = torch._dynamo.utils.counters, torch.ones(8, device="cuda"), []
    with fresh_cache():
        for device in ("cpu", "sim", "cpu"):
            activate(device, autotune="first")
            before = counters["inductor"]["fxgraph_cache_miss"]
            assert torch.compile(lambda x: x + 1)(x).sum() == 16
            misses.append(counters["inductor"]["fxgraph_cache_miss"] - before)
    assert misses == [1, 1, 0]


def test_each_covers_inductors_configs(activate, launched):
    activate(autotune="each")
    x = torch.randn(40, 70, device="cuda")
    assert_close(torch.compile(lambda x: scale(x.sum(0), 2.0))(x), 2 * x.sum(0))
    assert sum(name.startswith("scale_kernel") for name in launched) == 3  # Each config, and then the first.


TOO_MANY_STAGES = """
import triton, triton.language as tl

@triton.jit
def product(x, n):
    tile, total = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], tl.zeros((64, 64), tl.float32)
    for step in range(n):
        total += tl.dot(tl.load(x + step * 64 + tile), tl.load(x + step * 128 + tile))
    tl.store(x + tile, total)
"""


@pytest.mark.parametrize(
    ("folder", "is_asked_for", "is_shown"),
    [("own", False, True), ("site-packages", False, False), ("site-packages", True, True), ("inductor", False, False)],
)
def test_who_gets_advice(activate, tmp_path, monkeypatch, capsys, folder, is_asked_for, is_shown):
    activate("sim", "sm_86")
    (file := tmp_path / folder / "kernel.py").parent.mkdir()
    file.write_text(TOO_MANY_STAGES)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    with triton.knobs.autotuning.scope(), triton.knobs.compilation.scope():
        triton.knobs.autotuning.print, triton.knobs.compilation.always_compile = is_asked_for, True
        runpy.run_path(str(file))["product"].warmup(torch.half, 99, grid=(1,), num_stages=9)
    assert ("9 stages need" in capsys.readouterr().err) == is_shown


@triton.jit
def gather_and_double(x, out, shift, rows, SIZE: tl.constexpr):
    i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.store(out + i, tl.load(x + (i + shift) % rows + rows))
    tiles = tl.make_tensor_descriptor(x + 1024, [rows, SIZE], [SIZE, 1], [4, SIZE])
    tiles.store([4 * tl.program_id(0), 0], 2 * tiles.load([4 * tl.program_id(0), 0]))


def test_a_plain_launch_has_one_version_for_every_input(activate):
    activate("sim", "sm_90")
    for shift in (32, -48):
        x, out = torch.arange(2048.0, device="cuda"), torch.zeros(256, device="cuda")
        own = gather_and_double[(4,)](x, out, shift, 16, 64, plain_launch=True).function.metadata
        assert not any(own[key] for key in ("fallback", "guards", "tensor_maps", "global_scratch_size", "takes_grid"))
        assert_close(out, (torch.arange(256.0, device="cuda") + shift).fmod(16) + 16)
        assert x[1024:].tolist() == list(range(2048, 4096, 2))


def test_what_a_plain_launch_cannot_do(activate):
    activate("sim", "sm_90")
    x, out = torch.randn(8, 64, device="cuda"), torch.zeros(8, 64, device="cuda")
    copy_tile[(1,)](*(TensorDescriptor.from_tensor(each, [8, 32]) for each in (x, out)), plain_launch=True)
    assert out[:, :32].equal(x[:, :32])
    with pytest.raises(tt_opt.CompileError, match="copy_tile needs another layout"):
        copy_tile[(1,)](*(TensorDescriptor.from_tensor(each, [8, 64]) for each in (x, out)), plain_launch=True)
    with pytest.raises(tt_opt.CompileError, match="needs clusters"):
        add_rows[(1,)](x, out, 4, 16, "none", num_ctas=2, plain_launch=True)
