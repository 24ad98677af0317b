"""MLIR's affine maps, which say how the indices of a transfer or a contraction relate, and the op that applies one."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from tt_opt.dialects.memref import INDEX
from tt_opt.ir.attributes import Opaque
from tt_opt.ir.constraints import require_count
from tt_opt.ir.core import Op
from tt_opt.ir.fields import Attr, Operands
from tt_opt.ir.traits import IMPORTED, PURE
from tt_opt.ir.types import Type, index

_MAP = re.compile(r"affine_map<\s*\(([\w\s,]*)\)\s*(?:\[([\w\s,]*)\])?\s*->\s*\(([\w\s,()+*-]{0,1000})\)\s*>")
# With these, a map's results are expressions of Python, with the same precedence.
_OPERATORS = {"floordiv": "//", "mod": "%", "ceildiv": "@"}
_NODES = (ast.BinOp, ast.UnaryOp, ast.Load, ast.Add, ast.Sub, ast.USub, ast.Mult, ast.FloorDiv, ast.Mod, ast.MatMult)


class AffineMap(NamedTuple):
    names: list[str]  # The dimensions, and then the symbols.
    results: list[ast.expr]


def read_map(op: Op, attribute: object) -> AffineMap:
    if isinstance(attribute, Opaque) and (found := _MAP.fullmatch(attribute.text)):
        names = re.findall(r"\w+", f"{found[1]} {found[2] or ''}")
        text = re.sub(r"\w+", lambda word: _OPERATORS.get(word[0], word[0]), found[3])
        try:
            tree = ast.parse(f"[{text}]", mode="eval").body
        except SyntaxError:
            raise op.error(f"{attribute.text} is malformed") from None
        if isinstance(tree, ast.List) and all(_is_affine(node, names) for x in tree.elts for node in ast.walk(x)):
            return AffineMap(names, tree.elts)
    raise op.error(f"{op.name} needs an affine map, such as affine_map<(d0, d1) -> (d1)>")


def _is_affine(node: ast.AST, names: list[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in names
    return type(node.value) is int if isinstance(node, ast.Constant) else isinstance(node, _NODES)


def chosen_dimensions(op: Op, attribute: object, rank: int | None = None) -> list[int | None]:
    """For a map whose results are distinct dimensions out of `rank`, or 0 (None): which they are."""
    names, results = read_map(op, attribute)
    if rank is not None:
        require_count(op, "dimensions in its map", names, rank)
    chosen = [names.index(result.id) if isinstance(result, ast.Name) else None for result in results]
    zeros = sum(ast.unparse(result) == "0" for result in results)
    if len({dim for dim in chosen if dim is not None}) + zeros != len(results):
        raise op.error(f"each result of a map of {op.name} must be a dimension of its own")
    return chosen


class Apply(Op):
    name = "affine.apply"
    syntax = "$map($dims)(?[$symbols]?) {attrs}"
    traits = IMPORTED | PURE
    dims = Operands(INDEX)
    symbols = Operands(INDEX)
    map = Attr[object]()

    def infer_types(self) -> Sequence[Type]:
        return [index]

    def verify(self) -> None:
        names, results = read_map(self, self.map)
        require_count(self, "operands", self.operands, len(names))
        require_count(self, "result in its map", results, 1)
