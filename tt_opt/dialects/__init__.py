"""The ops, each declared once. Importing a dialect registers its ops."""

from importlib import import_module
from pathlib import Path

from tt_opt.ir.core import OP_CLASSES, Op

_DIALECTS = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*"))


def find_op(name: str) -> type[Op] | None:
    """The class of an op, whose dialect is imported if need be."""
    dialect = name.partition(".")[0]
    if name not in OP_CLASSES and dialect in _DIALECTS:
        import_module(f"{__name__}.{dialect}")
    if name not in OP_CLASSES and dialect in ("arith", "math"):
        import_module(f"{__name__}.triton_cpu")
    return OP_CLASSES.get(name)


def op_names() -> list[str]:
    for dialect in _DIALECTS:
        import_module(f"{__name__}.{dialect}")
    return list(OP_CLASSES)
