"""Immutable values that exist once each, so that equality is `is` and anything derived from them can be cached."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@dataclass_transform(eq_default=False, frozen_default=True)
class Interned:
    """A subclass lists its fields as annotations, like a dataclass, but costs nothing to define."""

    field_defaults: ClassVar[dict[str, Any]] = {}
    field_names: ClassVar[tuple[str, ...]] = ()
    _instances: ClassVar[dict[tuple[Any, ...], Any]]

    def __init_subclass__(cls) -> None:
        own = [name for name, kind in cls.__annotations__.items() if "ClassVar" not in str(kind)]
        cls.field_names = (*cls.field_names, *own)
        cls.field_defaults = cls.field_defaults | {name: vars(cls)[name] for name in own if name in vars(cls)}
        cls._instances = {}

    def __new__(cls, *values: Any, **named: Any) -> Self:
        if named or len(values) != len(cls.field_names):
            values = cls._bind(values, named)
        instance = cls._instances.get(values)
        if instance is None:
            instance = object.__new__(cls)
            instance.__dict__.update(zip(cls.field_names, values))
            instance = cls._instances.setdefault(values, instance)
        return instance

    @classmethod
    def _bind(cls, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        rest = cls.field_names[len(values) :]
        given = cls.field_defaults | named
        if len(values) > len(cls.field_names) or not named.keys() <= set(rest) <= given.keys():
            raise TypeError(f"{cls.__name__} takes {', '.join(cls.field_names)}")
        return (*values, *(given[name] for name in rest))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), tuple(self.fields().values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.fields().values()))})"

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.field_names}

    def replace(self, **changes: Any) -> Self:
        return type(self)(*(self.fields() | changes).values())


def per_class(function: FunctionT) -> FunctionT:
    """`functools.cache` for a function of a class, which mypy does not take for hashable."""
    return cast(FunctionT, cache(function))
