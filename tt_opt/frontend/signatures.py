"""The text that gives a kernel's parameters their types and constants: `*fp32:16,i32,1024,BLOCK=64`."""

import ast
import re
from typing import NamedTuple

from tt_opt.frontend.language.dtypes import NAMED, BlockType, DescriptorType, DType, LanguageError, PointerType, int1
from tt_opt.frontend.language.memory import padding_for
from tt_opt.frontend.language.shapes import block_shape

_DESCRIPTOR = re.compile(r"tensordesc<(\w+)\[([\d, ]+)\]>")


class Typed(NamedTuple):
    """A parameter that is passed at run time."""

    dtype: DType
    divisibility: int = 1
    pads_with_nan: bool = False  # For a descriptor.


def _split(text: str) -> list[str]:
    parts, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in (parts if parts[-1].strip() else parts[:-1])]


def parse_signature(text: str) -> tuple[list[object], dict[str, object]]:
    """The entries in order, and those given by name. Each is a `Typed`, a constant, or a list for a tuple."""
    positional, named = [], {}
    for part in _split(text):
        if match := re.fullmatch(r"(\w+)\s*=(.*)", part):
            named[match[1]] = _entry(match[2].strip())
        else:
            positional.append(_entry(part))
    return positional, named


def _entry(text: str) -> object:
    if text.startswith("(") and text.endswith(")"):
        return [_entry(part) for part in _split(text[1:-1])]
    if text.startswith("tl.") and text[3:] in NAMED:
        return NAMED[text[3:]]
    try:
        return float(text) if text in ("inf", "-inf", "nan") else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        pass
    name, _, hint = text.partition(":")
    dtype = _dtype(name.strip())
    if isinstance(dtype, DescriptorType) and hint.strip() == "nan":
        padding_for("nan", dtype.block.element_ty)
        return Typed(dtype, pads_with_nan=True)
    if hint and not (hint.strip().isdigit() and int(hint) > 0 and not int(hint) & (int(hint) - 1)):
        raise LanguageError(f"in '{text}', the hint must be a power of two that divides the value, or 1 if it equals 1")
    return 1 if hint.strip() == "1" and dtype.is_int() else Typed(dtype, int(hint or 1))


def _dtype(name: str) -> DType:
    if name.startswith("*"):
        return PointerType(_dtype(name[1:].removeprefix("k")), const=name.startswith("*k"))
    if match := _DESCRIPTOR.fullmatch(name):
        return DescriptorType(BlockType(_dtype(match[1]), block_shape([int(n) for n in match[2].split(",")])))
    if name in ("i1", "u1", "B"):
        return int1
    try:
        return DType(re.sub(r"^i(?=\d)", "int", re.sub(r"^u(?=\d)", "uint", name)))
    except LanguageError:
        raise LanguageError(f"'{name}' is neither a type (such as *fp16, i32, fp32) nor a constant") from None


def spelled(dtype: DType) -> str:
    """The inverse of `_dtype`."""
    if isinstance(dtype, PointerType):
        return f"*{'k' if dtype.const else ''}{spelled(dtype.element_ty)}"
    if isinstance(dtype, DescriptorType):
        return f"tensordesc<{spelled(dtype.block.element_ty)}{list(dtype.block.shape)}>"
    return "u1" if dtype == int1 else dtype.name.replace("uint", "u").replace("int", "i")
