"""The kernels of a Python file and the comments that say how to compile them, found without running any of it.

# tt-opt: --signature '*fp32:16,*fp32:16,i32,1024' --arch sm_80
@triton.jit
def scale(x_ptr, out_ptr, n, BLOCK: tl.constexpr): ...
"""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tt_opt.frontend.source_files import is_jit
from tt_opt.frontend.statements import is_constexpr_annotation

_COMMENT = re.compile(r"\s*#\s*tt-opt:(.*)")
_ACCESS = re.compile(r"load|store|atomic_\w+|make_block_ptr|make_tensor_descriptor")
_COMMENT_WIDTH = 90


class Kernel(NamedTuple):
    node: ast.FunctionDef
    row: int  # Of its first decorator, from 0.
    flags: dict[int, str]  # The text after `tt-opt:`, by its row.


def parse_python(text: str) -> ast.Module:
    """A file that is half typed has no kernels. Its errors are for a Python server to show."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def kernels_in(tree: ast.Module, lines: Sequence[str]) -> Iterator[Kernel]:
    """The jit functions that have a comment, or that no other function calls."""
    nodes = list(ast.walk(tree))
    called = {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and any(map(is_jit, node.decorator_list)):
            top = row = node.decorator_list[0].lineno - 1
            while top > 0 and lines[top - 1].lstrip().startswith("#"):
                top -= 1
            flags = {at: found[1] for at in range(top, node.lineno) if (found := _COMMENT.match(lines[at]))}
            if flags or node.name not in called:
                yield Kernel(node, row, flags)


def guessed_comment(kernel: Kernel, tree: ast.Module) -> str:
    """A first draft for the user to correct. Only a launch knows the types, so hints never rest on an unseen guess."""
    entries = " ".join(f"{name}={entry}," for name, entry in _guessed_entries(kernel.node, tree))
    lines = textwrap.wrap(entries, _COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False) or [""]
    indent = " " * kernel.node.col_offset
    return "".join(f"{indent}# tt-opt: --signature '{line.removesuffix(',')}'\n" for line in lines)


def _guessed_entries(function: ast.FunctionDef, tree: ast.Module) -> Iterator[tuple[str, str]]:
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    required = positional[: len(positional) - len(arguments.defaults)]
    required += [argument for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults) if not default]
    # Configs and heuristics are dictionaries by the names of parameters, and may be built anywhere in the file.
    dictionaries = [node for node in ast.walk(tree) if isinstance(node, ast.Dict)]
    keys = {key.value for node in dictionaries for key in node.keys if isinstance(key, ast.Constant)}
    supplied = keys if len(function.decorator_list) > 1 else set()
    pointers, launched = _pointers(function), _launch_constants(function.name, tree)
    switches = {ast.unparse(node.test) for node in ast.walk(function) if isinstance(node, ast.If | ast.IfExp)}
    for argument in (argument for argument in required if argument.arg not in supplied):
        name = argument.arg
        if is_constexpr_annotation(argument.annotation):
            yield name, launched.get(name, "False" if name in switches else "64")
        else:
            yield name, "*fp32:16" if name in pointers or "ptr" in name.lower() else "i32:16"


def _pointers(function: ast.FunctionDef) -> set[str]:
    """The names that an address of an access starts with, and in turn those that these were computed from."""
    nodes = list(ast.walk(function))
    calls = (node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute))
    names = {_leftmost(call.args[0]) for call in calls if call.args and _ACCESS.fullmatch(call.func.attr)}  # type: ignore[attr-defined]
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    for assignment in sorted(assignments, key=lambda node: node.lineno, reverse=True):
        if _leftmost(assignment.targets[0]) in names:
            names.add(_leftmost(assignment.value))
    return names


def _leftmost(expression: ast.expr) -> str:
    while isinstance(expression, ast.BinOp | ast.Subscript):
        expression = expression.left if isinstance(expression, ast.BinOp) else expression.value
    return expression.id if isinstance(expression, ast.Name) else "?"


def _launch_constants(name: str, tree: ast.Module) -> dict[str, str]:
    """The numbers that a launch in this file passes by keyword."""
    constants = {}
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Subscript(ast.Name(launched)), _, keywords) if launched == name:
                for keyword in keywords:
                    match keyword:
                        case ast.keyword(str(parameter), ast.Constant(int(number) | float(number))):
                            constants[parameter] = repr(number)
    return constants
