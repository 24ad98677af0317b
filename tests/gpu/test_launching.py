"""Launches on a real GPU: streams, graphs, threads, and kernels that overlap the one before."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import loop_kernels
from support.corpus_cases import case

import tt_opt

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def on_gpu(torch, recorded):
    return [torch.from_numpy(arg).cuda() if isinstance(arg, np.ndarray) else arg for arg in recorded.arguments()]


def check(torch, recorded, args):
    torch.cuda.synchronize()
    recorded.check([arg.cpu().numpy() if torch.is_tensor(arg) else arg for arg in args])


@pytest.mark.parametrize("disable", [(), ("host-descriptors",)], ids=["maps from the host", "maps in scratch"])
def test_a_launch_can_be_captured_in_a_graph(torch, disable):
    recorded, graph = case("matmul_tma_device"), torch.cuda.CUDAGraph()
    kernel = tt_opt.compile(recorded.ttir, arch="sm_90", disable=disable, **recorded.options)
    assert bool(kernel.metadata["global_scratch_size"]) == bool(disable)
    args = on_gpu(torch, recorded)
    before = [arg.clone() for arg in args[:3]]
    with torch.cuda.graph(graph):
        kernel[recorded.grid](*args)
    assert all(torch.equal(arg.view(torch.uint8), old.view(torch.uint8)) for arg, old in zip(args, before))
    graph.replay()
    check(torch, recorded, args)


def test_new_threads_launch_on_their_own_streams(torch):
    recorded = case("softmax")
    kernel = tt_opt.compile(recorded.ttir, arch="sm_90", **recorded.options)
    launches = [on_gpu(torch, recorded) for _ in range(8)]
    torch.cuda.synchronize()

    def launch(args):
        with torch.cuda.stream(torch.cuda.Stream()):
            kernel[recorded.grid](*args)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(launch, launches))
    for args in launches:
        check(torch, recorded, args)


@pytest.mark.parametrize("size", [1 << 12, 1 << 18, 1 << 22])
def test_overlapping_launches_see_each_others_results(torch, size):
    """Each launch reads what other CTAs of the one before it wrote."""
    add, graph = tt_opt.compile(case("vector_add").ttir, arch="sm_90"), torch.cuda.CUDAGraph()
    assert add.metadata["overlaps_up_to_ctas"]
    ones, line = torch.ones(size, device="cuda"), torch.zeros(2, size + 100 * 2048, device="cuda")
    with torch.cuda.graph(graph):
        for step in range(100):
            add[size // 128](line[step % 2, 2048 * step :], ones, line[1 - step % 2, 2048 * (step + 1) :], size)
    graph.replay()
    assert (line[0, -size:] == 100).all()


def test_code_for_another_gpu_is_refused(torch):
    recorded = case("vector_add")
    with pytest.raises(tt_opt.LaunchError, match="another architecture|no kernel image"):
        tt_opt.compile(recorded.ttir, arch="sm_100")[recorded.grid](*on_gpu(torch, recorded))


@pytest.mark.parametrize("side", [128, 1024])
def test_a_chain_of_specialised_products(torch, side):
    """Each overlaps the one before, with the shared memory that leaves a multiprocessor one CTA, or two."""
    text = loop_kernels.ttir(loop_kernels.matmul, "*fp16:16 " * 3 + "i32:16 " * 5, BM=64, BN=64, BK=32, TB=False)
    multiply, graph = tt_opt.compile(text, arch="sm_90"), torch.cuda.CUDAGraph()
    assert multiply.metadata["shared"] < multiply.metadata["shared_to_overlap"]
    start, shift = torch.randn(side, side).half().cuda(), torch.eye(side).roll(1, 1).half().cuda()
    both = torch.stack([start, start])
    with torch.cuda.graph(graph):
        for step in range(100):
            multiply[side // 64, side // 64](both[step % 2], shift, both[1 - step % 2], *[side] * 5)
    graph.replay()
    assert both[0].equal(start.roll(100, 1))
