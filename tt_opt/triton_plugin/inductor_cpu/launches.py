"""The short way from Inductor's wrapper to a kernel: one generated function passes the arguments to the library.

It takes the place of the kernel's `run` after the first launch, which has its arguments checked. The guards of the
compiled graph keep their types and devices the same from then on. A launch that anybody watches goes the usual way.
"""

import ctypes
import struct
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tt_opt.triton_plugin import host

if TYPE_CHECKING:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner, CompileResult

Scope = dict[str, Any]  # The globals of a launcher that Inductor generates. Its last line is `runner(…)`.
Run = Callable[..., object]

_GRID, _BEFORE_ARGUMENTS = 3, 9  # After the grid come the stream, the function, two kinds of metadata, and two hooks.
_IS_WATCHED = """benchmark_run or launch_enter_hook.calls or launch_exit_hook.calls or _tt_capture.note_launch
    or _tt_profiler._is_profiler_enabled or _tt_modes._is_in_torch_dispatch_mode"""


def adapt(heuristics: ModuleType) -> None:
    usual_generate, usual_run = heuristics.CompileResult._gen_launcher_code, heuristics.CachingAutotuner.run

    def generate(result: "CompileResult", scope: Scope, names: list[str], passed: list[str]) -> object:
        launcher = usual_generate(result, scope, names, passed)
        if _may_be_shortened(scope):
            launcher.shortened = partial(_shortened, partial(usual_generate, result), scope, names, passed)
        return launcher

    def run(tuner: "CachingAutotuner", *args: object, **keywords: object) -> object:
        result = usual_run(tuner, *args, **keywords)
        is_plain = type(tuner) is heuristics.CachingAutotuner and list(keywords) == ["stream"]
        is_dumped = tuner.dump_launch_params or tuner.dump_launch_tensors
        if is_plain and not is_dumped and hasattr(tuner.launchers[0], "shortened"):
            tuner.run = tuner.launchers[0].shortened(partial(usual_run, tuner))
        return result

    heuristics.CompileResult._gen_launcher_code, heuristics.CachingAutotuner.run = generate, run


def _may_be_shortened(scope: Scope) -> bool:
    function = scope.get("function")
    if function is None or getattr(function, "device", None) != "cpu" or not scope["runner"].takes_plain_arguments:
        return False
    has_chains = all(hasattr(scope[hook], "calls") for hook in ("launch_enter_hook", "launch_exit_hook"))
    return has_chains and all(x.is_buffer or x.type in ("i32", "i64") for x in function.launcher.signature.parameters)


def _shortened(generate: Callable[..., Run], scope: Scope, names: list[str], passed: list[str], usual: Run) -> Run:
    import torch

    from tt_opt.runtime.cpu_call import native_call

    launcher, given = scope["function"].launcher, scope["runner"].given(passed[_BEFORE_ARGUMENTS:])
    call = f"(_tt_status := _tt_call(_tt_plan, {', '.join([*passed[:_GRID], *given])})) and _tt_check(_tt_status)"
    address_of = torch._C._dynamo.guards._torchinductor_pyobject_tensor_data_ptr  # Inductor's C++ calls it too.
    plan = struct.pack("2P", ctypes.cast(launcher.entry, ctypes.c_void_p).value, address_of)
    as_usual = f"_tt_usual({', '.join(names)}, stream=stream, benchmark_run=benchmark_run)"
    own = {
        "runner": id,  # The work is done in its argument, since even one more frame shows in a small graph's time.
        "_tt_usual": usual,
        "_tt_call": native_call(),
        "_tt_plan": plan + bytes(_GRID) + bytes(parameter.is_buffer for parameter in launcher.signature.parameters),
        "_tt_check": launcher.check,
        "_tt_capture": host.capture,
        "_tt_profiler": torch.autograd.profiler,
        "_tt_modes": torch.utils._python_dispatch,
    }
    return generate(scope | own, [*names, "*", "benchmark_run=False"], [f"{as_usual} if {_IS_WATCHED} else {call}"])
