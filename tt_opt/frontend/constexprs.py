"""`tl.constexpr`. Inside a kernel a constexpr is just its value; outside it also answers to `.value`."""

from typing import Any

from tt_opt.frontend.language.values import Composite, Tensor


class _Marked:
    @property
    def value(self) -> Any:
        return type(self).__bases__[1](self)


_MARKED = {kind: type(kind.__name__, (_Marked, kind), {}) for kind in (int, float, str, tuple)}


class _ConstexprType(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return not isinstance(value, Tensor | Composite)


class Constexpr(metaclass=_ConstexprType):
    def __new__(cls, value: Any) -> Any:
        return _MARKED[type(value)](value) if type(value) in _MARKED else value


def plain(value: Any) -> Any:
    """A value of the host's Python as a kernel sees it, where all sequences are tuples."""
    if isinstance(value, _Marked):
        value = value.value
    return tuple(map(plain, value)) if type(value) in (list, tuple) else value
