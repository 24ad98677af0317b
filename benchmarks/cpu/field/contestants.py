"""What runs in the two processes: one has tt-opt turned on, and the other has never imported it."""

import time
from collections.abc import Callable
from contextvars import Context
from statistics import median

import torch
from cases import CASES, Work
from torch import Tensor, nn

Step = Callable[[], list[Tensor]]

_steps: dict[str, tuple[Step, list[Tensor]]] = {}  # With their inputs.
_LARGE_BLOCK_BYTES = 31 << 20
_FEW_STEPS, _LONG_SECONDS = 5, 0.1  # A turn starts with cold caches, so it has so many steps, unless they are long.


def start(is_ours: bool) -> None:
    if is_ours:
        import tt_opt

        tt_opt.activate(device="cpu")
    # glibc keeps freed blocks up to the largest that it has seen, or 32 MiB. Else the order of the cases would count.
    torch.empty(_LARGE_BLOCK_BYTES, dtype=torch.uint8)


def _work(name: str) -> Work:
    torch.manual_seed(0)
    return CASES[name].work()


def _converted(work: Work, convert: Callable[[Tensor], Tensor]) -> Work:
    return work._replace(args=[convert(arg.detach()).requires_grad_(arg.requires_grad) for arg in work.args])


def _step(work: Work, function: Callable[..., object]) -> Step:
    parameters = list(work.function.parameters()) if isinstance(work.function, nn.Module) else []
    leaves = [tensor for tensor in (*work.args, *parameters) if tensor.requires_grad]
    from_later_layers: list[Tensor] = []

    def step() -> list[Tensor]:
        results = function(*work.args)
        results = [results] if isinstance(results, Tensor) else list(results)
        if not leaves:
            return results
        if not from_later_layers:
            torch.manual_seed(1)
            from_later_layers.extend(torch.empty_like(x).copy_(torch.randn(x.shape).bfloat16()) for x in results)
        return [*results, *torch.autograd.grad(results, leaves, from_later_layers)]

    return step


def _exact(name: str) -> list[Tensor]:
    work = _converted(_work(name), lambda arg: arg.double() if arg.is_floating_point() else arg)
    return _step(work, work.function.double() if isinstance(work.function, nn.Module) else work.function)()


def prepare(name: str, contestants: list[str]) -> dict[str, float]:
    """Compile, and run once. Gives each one's error: the greatest, over its results, beside eager PyTorch in f64."""
    _steps.clear()
    torch.compiler.reset()
    exact, errors = _exact(name), {}
    for contestant in contestants:
        work = _work(name)
        if contestant == "eager":
            step = _step(work, work.function)
        elif work.library:
            library, work = work.library(), _converted(work, Tensor.cuda)
            step = _step(work, library)
        else:
            step = _step(work, torch.compile(work.function, dynamic=False, fullgraph=True))
        pairs = zip(step(), exact, strict=True)
        errors[contestant] = max(float((x.detach().cpu() - y.detach()).norm() / y.detach().norm()) for x, y in pairs)
        _steps[contestant] = step, work.args
    return errors


def turn(contestant: str, seconds: float) -> float:
    """The median time of a step, without two kinds of luck that would otherwise last as long as the process.

    Where the inputs lie decides what the caches keep, so they move for each turn. And the context variables that
    compiling leaves make each of PyTorch's calls slower by microseconds, so a turn has a context of its own.
    """
    step, inputs = _steps[contestant]
    for tensor in inputs:
        tensor.data = tensor.data.clone()
    return Context().run(_median_time, step, seconds)


def _median_time(step: Step, seconds: float) -> float:
    """One thread is timed by the CPU's clock, which stops while others have the core."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    times: list[float] = []
    while sum(times) < (seconds if len(times) >= _FEW_STEPS else max(seconds, _LONG_SECONDS)):
        before = clock()
        step()
        times.append(clock() - before)
    return median(times)
