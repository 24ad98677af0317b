"""What test_drivers.py tries on a simulated driver, on a real one."""

import ctypes
from pathlib import Path

import pytest

import tt_opt
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia import library

pytestmark = pytest.mark.gpu

KERNELS = Path(__file__).with_name("kernels.py")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def copier(**keywords):
    return tt_opt.compile(KERNELS, kernel="copy", signature="*i32,*i32", device="cuda", **keywords)


@pytest.mark.parametrize("option", [{"num_ctas": 16}, {"launch_pdl": True}, {"launch_cooperative_grid": True}], ids=str)
def test_both_launchers(torch, option, tmp_path):
    copy, x = copier(**option), torch.arange(16, dtype=torch.int32, device="cuda")
    first, second = torch.zeros_like(x), torch.zeros_like(x)
    (tmp_path / "lib.so").write_bytes(library.build([Artifacts(copy.asm, copy.metadata)]).asm["so"])
    torch.cuda.synchronize()
    copy[2](x, first)
    pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, second))
    assert ctypes.CDLL(tmp_path / "lib.so").copy(None, 2, 1, 1, *pointers) == 0
    torch.cuda.synchronize()
    assert first.equal(x) and second.equal(x)


def test_a_launch_waits_for_the_stream_of_an_exporter(torch):
    busy, idle = torch.cuda.Stream(), torch.cuda.Stream()

    class Exporter:
        def __dlpack_device__(self):
            return x.__dlpack_device__()

        def __dlpack__(self, **keywords):
            with torch.cuda.stream(busy):
                return x.__dlpack__(**keywords)

    copy, (x, out) = copier(), torch.zeros(2, 16, dtype=torch.int32, device="cuda")
    copy[1](x, out)
    x.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(busy):
        torch.cuda._sleep(200_000_000)
        x.fill_(7)
    with torch.cuda.stream(idle):
        copy[1](Exporter(), out)
    torch.cuda.synchronize()
    assert (out == 7).all()


def test_a_fallback_and_native_launches_arrive_during_a_capture(torch):
    text = """
tt.func @rotate(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %out: !tt.ptr<f32> {tt.divisibility = 16 : i32},
                %shift: i32 {tt.divisibility = 16 : i32}, %size: i32 {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %shifts = tt.splat %shift : i32 -> tensor<1024xi32>
  %sizes = tt.splat %size : i32 -> tensor<1024xi32>
  %moved = arith.addi %i, %shifts : tensor<1024xi32>
  %turned = arith.remsi %moved, %sizes : tensor<1024xi32>
  %j = arith.addi %turned, %sizes : tensor<1024xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  %from = tt.addptr %xs, %j : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
  %values = tt.load %from : tensor<1024x!tt.ptr<f32>>
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  %to = tt.addptr %outs, %i : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
  tt.store %to, %values : tensor<1024x!tt.ptr<f32>>
  tt.return
}"""
    kernel = tt_opt.compile(text, arch="sm_90", device="cuda")
    assert kernel._artifacts.metadata["is_partial"]
    x, out = torch.arange(2048.0, device="cuda"), torch.zeros(2, 1024, device="cuda")
    kernel[1](x, out[0], 32, 16)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for shift in range(0, 1024, 16):
            kernel[1](x, out[0], shift, 16)
        kernel[1](x, out[1], -48, 16)
    out.zero_()
    graph.replay()
    for row, shift in zip(out, (1008, -48)):
        assert row.equal((torch.arange(1024.0, device="cuda") + shift).fmod(16) + 16)
