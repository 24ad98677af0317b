"""What programs expect of "cuda". On a GPU these check the expectations, and elsewhere the stand-in."""

import io
import pickle
import threading

import numpy as np
import pytest
import torch
import triton
from small_kernels import is_ours, scale, scale_kernel
from torch.testing import assert_close

MAY_LAUNCH_NOTHING = True
GPU = torch.device("cuda", 0)
WAYS_TO_THE_GPU = {
    "a name": lambda: torch.ones(4, device="cuda"),
    "an index": lambda: torch.full((4,), 1.0, device=0),
    "a list": lambda: torch.tensor([1.0] * 4, device=GPU),
    "cuda": lambda: torch.ones(4).cuda(non_blocking=True),
    "to": lambda: torch.ones(4, dtype=torch.int32).to("cuda", torch.float32),
    "to by keyword": lambda: torch.ones(4).to(device="cuda:0", non_blocking=True),
    "like another": lambda: torch.ones(4).type_as(torch.empty(1, device="cuda")),
    "like": lambda: torch.ones_like(torch.empty(4, device="cuda")),
    "new": lambda: torch.empty(1, device="cuda").new_ones(4),
    "an operation": lambda: torch.zeros(4, device="cuda").exp(),
    "numpy": lambda: torch.as_tensor(np.ones(4, np.float32), device="cuda"),
    "pinned": lambda: torch.ones(4, pin_memory=True).pin_memory().cuda(),
    "a module": lambda: torch.nn.LayerNorm(4).to("cuda").cuda().weight.detach(),
    "the driver": lambda: torch.ones(4, device=triton.runtime.driver.active.get_active_torch_device()),
}


@pytest.mark.parametrize("way", WAYS_TO_THE_GPU)
def test_tensors_are_on_the_gpu(way):
    x = WAYS_TO_THE_GPU[way]()
    assert (x.device, x.is_cuda, x.is_cpu, x.get_device()) == (GPU, True, False, 0)
    result = scale(x, 3.0).cpu()
    assert (result.device.type, result.is_cuda, result.tolist()) == ("cpu", False, [3.0] * 4)


def test_a_move_copies_only_between_the_devices():
    array = np.ones(4, np.float32)
    for on_host in (torch.ones(4), torch.ones(4) * 1, torch.from_numpy(array)):
        for x in (on_host.cuda(), torch.as_tensor(on_host, device="cuda"), torch.as_tensor(array, device="cuda")):
            snapshot = x.cpu()
            assert x.cuda() is x and x.to(x.device) is x and snapshot.cpu() is snapshot
            scale(x, 2.0, out=x)
            assert (on_host[0], array[0], snapshot[0], x[0]) == (1, 1, 1, 2)


def test_the_default_device():
    with torch.device("cuda"):
        assert torch.nn.Linear(2, 2).weight.is_cuda and torch.ones(1).is_cuda
    with torch.device("meta"):
        assert torch.ones(1).is_meta
    assert torch.ones(1).is_cpu


def test_other_threads_and_the_backward_pass():
    class Tripled(torch.autograd.Function):
        forward = staticmethod(lambda context, x: scale(x, 3.0))
        backward = staticmethod(lambda context, grad: scale(grad.contiguous(), 3.0))

    x = torch.ones(5, device="cuda", requires_grad=True)
    thread = threading.Thread(target=lambda: Tripled.apply(x + torch.ones(5, device="cuda")).sum().backward())
    thread.start()
    thread.join()
    assert x.grad.tolist() == [3.0] * 5


def test_properties_agree():
    properties, driver = torch.cuda.get_device_properties("cuda"), triton.runtime.driver.active
    assert torch.cuda.is_available() and torch.accelerator.is_available() and torch.version.cuda
    assert torch.cuda.get_device_capability() == divmod(driver.get_current_target().arch, 10)
    assert torch.cuda.get_device_name(torch.cuda.current_device()) == properties.name
    assert driver.utils.get_device_properties(0)["multiprocessor_count"] == properties.multi_processor_count
    assert torch.cuda.mem_get_info()[1] == properties.total_memory > torch.cuda.max_memory_allocated()
    with pytest.raises(RuntimeError):
        torch.ones(1, device=f"cuda:{torch.cuda.device_count()}")


def test_streams_and_events():
    x, side, main = torch.ones(100, device="cuda"), torch.cuda.Stream(), torch.cuda.current_stream()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    side.wait_stream(main)
    with torch.cuda.device(x.device), torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side != main
        start.record()
        kernel = scale_kernel[(1,)](x, x, 2.0, 100, 128)
        side.record_event(end)
    main.wait_event(end)
    torch.cuda.synchronize()
    assert is_ours(kernel) and end.query() and start.elapsed_time(end) > 0 and x.sum() == 200


def test_a_graph_runs_only_when_it_is_replayed():
    x, total, graph = torch.ones(100, device="cuda"), torch.zeros(100, device="cuda"), torch.cuda.CUDAGraph()
    scale(x, 2.0)
    with torch.cuda.graph(graph):
        assert torch.cuda.is_current_stream_capturing()
        total += scale(x + 1, 2.0).view(10, 10).T.flatten()
        scale(x, 0.5, out=x)
        largest = total.max()
    assert (total[0], x[0]) == (0, 1)
    x.fill_(4)
    graph.replay()
    graph.replay()
    assert (total[0], largest, x[0]) == (16, 16, 1)


def test_random_numbers_repeat():
    def draws():
        torch.cuda.manual_seed(1)
        generator = torch.Generator(device="cuda").manual_seed(2)
        return torch.rand(3, device="cuda"), torch.randn(3, device="cuda", generator=generator)

    assert_close(draws(), draws())


def test_training_with_mixed_precision():
    model, x = torch.nn.Linear(8, 1).cuda(), torch.ones(4, 8, device="cuda")
    optimizer, scaler, losses = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler(init_scale=4), []
    for _ in range(2):
        with torch.autocast("cuda"):
            y = model(x)
        losses.append(y.float().mean())
        scaler.scale(losses[-1]).backward()
        scaler.step(optimizer)
        scaler.update()
    assert y.dtype == torch.float16 and model(x).dtype == torch.float32 and losses[1] < losses[0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_factories_are_still_operators():
    def function(x):
        return torch.ones_like(x) + torch.arange(3, device=x.device)

    assert torch.jit.script(function)(torch.zeros(3, device="cuda")).tolist() == [1, 2, 3]
    assert pickle.loads(pickle.dumps(torch.ones)) is torch.ones


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_products_in_half_precision(dtype):
    a, b, bias = (torch.randint(-2, 3, shape, device="cuda").double() for shape in ((2, 5, 16), (2, 16, 3), (3,)))

    def products(a, b, bias):
        into = torch.addmm(bias, a[0], b[0], beta=2, out=a.new_empty(5, 3))
        return a @ b, a[0] @ b[0], torch.baddbmm(bias, a, b, alpha=-1), into

    assert_close(products(a.to(dtype), b.to(dtype), bias.to(dtype)), [x.to(dtype) for x in products(a, b, bias)])


def test_loading_onto_the_gpu():
    torch.save(torch.arange(3), file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location="cuda")
    assert loaded.is_cuda and loaded.tolist() == [0, 1, 2]
