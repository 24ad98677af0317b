"""The short way from Inductor's wrapper to a kernel: its generated launcher packs the arguments and calls the library.

Only a kernel's first launch, and one that a hook or a graph's capture watches, goes through Triton's launcher and has
its arguments checked. The guards of the compiled graph keep their types and devices the same from then on.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tt_opt.triton_plugin import host

if TYPE_CHECKING:
    from torch._inductor.runtime.triton_heuristics import CompileResult

    from tt_opt.runtime.arguments import Parameter

_GRID, _BEFORE_ARGUMENTS = 3, 9  # After the grid come the stream, the function, two kinds of metadata, and two hooks.
_IS_WATCHED = "_tt_is_first or launch_enter_hook.calls or launch_exit_hook.calls or _tt_capture.note_launch"


def adapt(result_class: type["CompileResult"]) -> None:
    usual = result_class._gen_launcher_code

    def generate(result: "CompileResult", scope: dict[str, Any], names: list[str], passed: list[str]) -> object:
        """The launcher's last line is `runner(…)`, with the expressions `passed`."""
        has_chains = all(hasattr(scope.get(hook), "calls") for hook in ("launch_enter_hook", "launch_exit_hook"))
        if getattr(scope.get("function"), "device", None) == "cpu" and has_chains:
            passed = _shortened(scope, passed)
        return usual(result, scope, names, passed)

    result_class._gen_launcher_code = generate


def _shortened(scope: dict[str, Any], passed: list[str]) -> list[str]:
    launch, launcher = scope["runner"], scope["function"].launcher
    parameters: Sequence[Parameter] = launcher.signature.parameters
    if not launch.takes_plain_arguments or not all(
        each.is_buffer or each.type in ("i32", "i64") for each in parameters
    ):
        return passed

    def launch_as_usual(*args: object) -> None:
        launch(*args)
        scope["_tt_is_first"] = False

    scope.update(runner=launcher.check, _tt_usual=launch_as_usual, _tt_entry=launcher.entry, _tt_pack=launcher.pack)
    scope.update(_tt_is_first=True, _tt_capture=host.capture)
    numbers = [*passed[:_GRID], *map(_as_number, parameters, launch.given(passed[_BEFORE_ARGUMENTS:]))]
    return [f"_tt_usual({', '.join(passed)}) if {_IS_WATCHED} else _tt_entry(_tt_pack({', '.join(numbers)}))"]


def _as_number(parameter: "Parameter", argument: str) -> str:
    return f"{argument}.data_ptr()" if parameter.is_buffer else f"{argument} & {(1 << int(parameter.type[1:])) - 1}"
