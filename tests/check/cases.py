"""The seeded and the right kernels, with their arguments and what each device that checks should say of them."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import tt_opt
from tt_opt.runtime.check import CheckError

SEEDED, RIGHT = (Path(__file__).with_name(f"{name}_kernels.py") for name in ("seeded", "right"))
SIGNATURE = "*fp32:16,*fp32:16,*i32:16,i32"
SEEDED_GRID, RIGHT_GRID = (4,), (8,)


class Bug(NamedTuple):
    kernel: str
    kind: str
    line: int
    other_line: int | None

    def __str__(self):
        return self.kernel


def _functions(path):
    return [node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef)]


def right_kernels():
    return [function.name for function in _functions(RIGHT)]


def bugs():
    lines, found = SEEDED.read_text().splitlines(), []
    for function in _functions(SEEDED):
        numbers = range(function.lineno, function.end_lineno + 1)
        marks = {n: match for n in numbers if (match := re.search(r"# ([\w-]+)(?: in (\w+))?$", lines[n - 1]))}
        other = next((number for number, match in marks.items() if match[1] == "other"), None)
        found += [Bug(m[2] or function.name, m[1], n, other) for n, m in marks.items() if n != other]
    return found


def arguments(kernel):
    """y lies right behind x in memory, so that only a check which knows a pointer's origin tells them apart."""
    x, y = memory = np.zeros((2, 8, 64), np.float32)
    x[...] = np.arange(1, 513).reshape(x.shape)
    cells = np.zeros(64, np.int32)
    if kernel == "view_taken_for_contiguous":
        x = x[:, :32]
    elif kernel == "store_to_read_only":
        x.flags.writeable = False
    elif kernel == "arguments_alias":
        y = x
    elif kernel.endswith("from_a_table"):
        cells.view(np.int64)[:2] = memory.ctypes.data
    return [x, y, cells, 64]


def checked(kernel, path=SEEDED):
    return tt_opt.compile(path, kernel=kernel, signature=SIGNATURE, device="check")


def finding_of(kernel):
    with pytest.raises(CheckError) as caught:
        checked(kernel)[SEEDED_GRID](*arguments(kernel))
    return caught.value.finding
