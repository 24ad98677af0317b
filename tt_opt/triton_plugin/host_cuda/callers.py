"""Telling the program, which believes in a GPU, from PyTorch and ourselves, who know that there is none."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_INSIDERS = ("torch", "functorch", "tt_opt")
_FLEX_ATTENTION = "torch.nn.attention.flex_attention"  # It refuses a backward pass on a CPU. See `flex`.


def is_program(module: str) -> bool:
    return module.partition(".")[0] not in _INSIDERS or module == _FLEX_ATTENTION


def calling_module() -> str:
    """That of the caller's caller. The code that PyTorch generates for a graph has none."""
    return str(sys._getframe(2).f_globals.get("__name__") or "torch")


def for_program(answer: Callable[P, T], truth: Callable[P, T]) -> Callable[P, T]:
    """One module of Dynamo's evaluates such calls in the program's place."""

    @wraps(truth)
    def ask(*args: P.args, **keywords: P.kwargs) -> T:
        module = calling_module()
        is_believer = is_program(module) or module == "torch._dynamo.variables.torch"
        return (answer if is_believer else truth)(*args, **keywords)

    return ask
