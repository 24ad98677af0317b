"""Races between programs that the compiler has put into one CTA, side by side or one after another.

The simulator sees only the CTA, whose threads and barriers order such programs by accident. So if any accesses of a
launch have conflicted, the interpreter runs the kernel as its author wrote it, from the same memory.
"""

import math
from collections.abc import Sequence

import numpy as np

from tt_opt.codegen.artifacts import Metadata
from tt_opt.findings.reports import Finding
from tt_opt.ptxsim.memory import Buffer, GlobalMemory
from tt_opt.runtime.arguments import Dim3
from tt_opt.syntax import parse


class Replay:
    """It is made before the launch. `further` are the arrays that pointers in memory lead to."""

    def __init__(self, metadata: Metadata, grid: Dim3, args: Sequence[object], further: list[np.ndarray]) -> None:
        self._metadata, self._grid, self._args, self._further = metadata, grid, args, further
        written = [arg for arg, parameter in zip(args, metadata["parameters"]) if parameter.get("written")]
        memory = GlobalMemory([Buffer("", array) for array in [*written, *further] if isinstance(array, np.ndarray)])
        starts, ends = (bounds[1:].tolist() for bounds in memory.writable)
        self._spans = [memory.bytes_at(0, start, end - start, is_store=True) for start, end in zip(starts, ends)]
        self._before = [span.copy() for span in self._spans]

    def first_race(self, max_steps: int | None) -> Finding | None:
        """It leaves the simulator's results in place."""
        from tt_opt.interp.launch import first_race

        module, results = parse(self._metadata["ttir"]), [span.copy() for span in self._spans]
        self._restore(self._before)
        try:
            name, limit = self._metadata["name"], max_steps or math.inf
            return first_race(module, name, self._grid, self._args, self._further, limit)
        finally:
            self._restore(results)

    def _restore(self, contents: list[np.ndarray]) -> None:
        for span, content in zip(self._spans, contents):
            span[:] = content
