"""The short way from Inductor's wrapper to a kernel, past the layers of Triton's launcher."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tt_opt.triton_plugin import host

if TYPE_CHECKING:
    from torch._inductor.runtime.triton_heuristics import CompileResult

_BEFORE_ARGUMENTS = 9  # The grid, the stream, the function, two kinds of metadata, and two hooks.


def adapt(result_class: type["CompileResult"]) -> None:
    usual = result_class._gen_launcher_code

    def generate(result: "CompileResult", scope: dict[str, Any], names: list[str], passed: list[str]) -> object:
        function, hooks = scope.get("function"), (scope.get("launch_enter_hook"), scope.get("launch_exit_hook"))
        if getattr(function, "device", None) == "cpu" and all(hasattr(hook, "calls") for hook in hooks):
            scope["runner"] = _runner(scope, *hooks)
            passed = [*passed[:4], *passed[_BEFORE_ARGUMENTS:]]
        return usual(result, scope, names, passed)

    result_class._gen_launcher_code = generate


def _runner(scope: dict[str, Any], enter: Any, leave: Any) -> Callable[..., None]:
    kernel, function, metadata, capture = scope["bin"], scope["function"], scope["metadata"], host.capture
    launcher, given = function.launcher, kernel.run.given

    def run(x: int, y: int, z: int, stream: int, *args: object) -> None:
        if enter.calls or leave.calls or capture.note_launch or not launcher.direct(x, y, z, stream, given(args)):
            description = kernel.launch_metadata((x, y, z), stream, *args)
            kernel.run(x, y, z, stream, function, metadata, description, enter, leave, *args)

    return run
