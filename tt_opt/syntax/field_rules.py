"""The rules for an op's fields, which text and a pass in Python can both break."""

from __future__ import annotations

from functools import cache

from tt_opt.ir.core import Op
from tt_opt.ir.diagnostics import suggestion
from tt_opt.ir.fields import REQUIRED, EnumAttr
from tt_opt.ir.interning import per_class
from tt_opt.syntax.properties import declared

_MEMBERS = frozenset(vars(Op()))  # What every op has.
_LIKENESS = 0.85  # About one wrong letter in seven.


@per_class
def _required(kind: type[Op]) -> list[str]:
    return [field.spelling for field in kind.attr_fields.values() if field.default is REQUIRED]


def warn_of_misspelt_attributes(op: Op) -> None:
    """It is no error, since stored IR may have a user's attribute of that name."""
    fields = declared(type(op))
    for key in op.attrs:
        if key not in fields and "." not in key and (meant := _misspelt(key, tuple(fields))):
            op.warn(f"{op.name} has no attribute '{key}'; did you mean '{meant}'?")


def verify_attributes(op: Op) -> None:
    fields = declared(type(op))
    for key, value in op.attrs.items():
        field = fields.get(key)
        if isinstance(field, EnumAttr) and not _is_choice(field, value):
            choices = ", ".join(field.numbers)
            raise op.error(f"the attribute '{key}' of {op.name} must be one of {choices}, not {value!r}")
    for key in _required(type(op)):
        if key not in op.attrs:
            raise op.error(f"{op.name} needs the attribute '{key}'")


def _is_choice(field: EnumAttr, value: object) -> bool:
    return isinstance(value, str) and (value in field.numbers or value == field.default)


@cache
def _misspelt(key: str, spellings: tuple[str, ...]) -> str | None:
    """Any op may carry attributes that we do not know, so only a name very near one of its own is a mistake."""
    from difflib import get_close_matches

    own = {_letters(spelling): spelling for spelling in spellings}
    letters = _letters(key[:100])
    near = get_close_matches(letters, own, 1, _LIKENESS) or [word for word in own if sorted(word) == sorted(letters)]
    return own[near[0]] if near else None


def _letters(name: str) -> str:
    return name.replace("_", "").lower()


def verify_field_names(op: Op) -> None:
    """Python lets `op.is_volatil = True` pass. A `__setattr__` that refused it would slow every pass down."""
    if len(vars(op)) == len(_MEMBERS):
        return
    for name in vars(op):
        if not (name in _MEMBERS or name.startswith("_") or hasattr(type(op), name)):
            fields = [*op.attr_fields, *(field.name for field in op.operand_fields)]
            raise op.error(f"{op.name} has no field '{name}'{suggestion(name, fields)}")
