"""The arguments of a fuzzed kernel follow from its parameters' names, so its text alone reproduces a run.

`%n_37` is 37, and `%minus_37_i64` is -37. `%small3_512_0` points to 512 elements of the contents `small3`, which
`_values` explains; the last number only tells arrays apart. `%small3_512_0_from16_5` is a view of the same array,
without its first 16 elements. `%program_4` names a program that others wait for.
"""

import re
import zlib
from typing import NamedTuple

import numpy as np

from tt_opt import ptxsim
from tt_opt.interp.numbers import dtype_of

MARGIN_BYTES = 256
MARGIN = 0xA5
NUMBER = re.compile(r"(n|minus|program)_(\d+)(_\w+)?")
POINTER = re.compile(r"(?P<array>(?P<contents>[a-z]\w*?)_(?P<count>\d+)_\d+)(_from(?P<skipped>\d+)_\d+)?")


class NotAFuzzedKernel(Exception):
    pass


class Array(NamedTuple):
    name: str
    contents: str
    dtype: np.dtype
    place: slice  # Its bytes in the memory.

    def within(self, memory):
        return memory[self.place].view(self.dtype)


class Inputs:
    """All arrays lie in one `memory`, with margins between them. Each run gets a copy of it."""

    def __init__(self, module):
        kernel = module.kernel(None)
        self.params, self.arrays, end = kernel.params, {}, 0
        for param in self.params:
            if NUMBER.fullmatch(param.name or "") and not param.type.is_pointer:
                continue
            match = POINTER.fullmatch(param.name or "")
            if not match or not param.type.is_pointer:
                raise NotAFuzzedKernel(f"the parameter {param.name} says nothing of its value")
            if match["array"] in self.arrays:
                continue
            dtype, is_aligned = np.dtype(dtype_of(param.type.pointee)), kernel.param_attrs(param.index)
            start = end + -end % MARGIN_BYTES + MARGIN_BYTES + (0 if is_aligned else dtype.itemsize)
            end = start + int(match["count"]) * dtype.itemsize
            self.arrays[match["array"]] = Array(match["array"], match["contents"], dtype, slice(start, end))
        self.memory = np.full(end + MARGIN_BYTES, MARGIN, np.uint8)
        with np.errstate(all="ignore"):
            for array in self.arrays.values():
                elements = array.within(self.memory)
                elements[:] = _values(array, len(elements)).astype(array.dtype)

    def fresh(self, runs_in_order=False):
        """A copy of the memory, and the arguments. Where programs run in order, they can only wait for the first."""
        memory, arguments = ptxsim.allocate(len(self.memory)), []
        memory[:] = self.memory
        arrays = {name: array.within(memory) for name, array in self.arrays.items()}
        for param in self.params:
            if param.type.is_pointer:
                match = POINTER.fullmatch(param.name)
                whole, skipped = arrays[match["array"]], int(match["skipped"] or 0)
                arguments.append(whole[skipped:] if skipped else whole)
            else:
                kind, digits, _ = NUMBER.fullmatch(param.name).groups()
                arguments.append(int(digits) * {"n": 1, "minus": -1, "program": int(not runs_in_order)}[kind])
        return memory, arguments


def _values(array, count):
    rng = np.random.default_rng(zlib.crc32(array.name.encode()))
    kind, digits = re.match(r"([a-z]+)(\d*)", array.contents).groups()
    bound, signs = int(digits or 0), rng.choice([-1, 1], count) if kind in ("real", "huge", "tiny") else 1
    match kind:
        case "small":  # Whole numbers from -bound to bound.
            return rng.integers(-bound, bound + 1, count)
        case "index":  # From 0 to bound.
            return rng.integers(0, bound + 1, count)
        case "shuffled":  # Each number below the bound once, and the bound in all other places.
            return np.minimum(rng.permutation(count), bound)
        case "just" | "near" | "sum":  # The last two are for results that `comparing` allows an error.
            return np.full(count, bound)
        case "real" | "positive":  # Sizes from 2^-bound to 2^bound.
            return signs * 2.0 ** rng.uniform(-bound, bound, count)
        case "huge":
            return signs * float(np.finfo(array.dtype).max) * rng.uniform(0.25, 1, count)
        case "tiny":  # Just above the subnormals.
            return signs * float(np.finfo(array.dtype).tiny) * 2.0 ** rng.uniform(0, 8, count)
        case "any" if array.dtype.kind in "iub":
            return rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64, count)
        case "any":
            specials = rng.choice([np.nan, np.inf, -np.inf, 0.0, 0.5, 448, 65520, 1e-6, 1e-40], count)
            is_special = rng.random(count) < 0.03
            return np.where(is_special, specials, rng.normal(size=count) * 4.0 ** rng.integers(-3, 5, count))
    raise NotAFuzzedKernel(f"the parameter {array.name} says nothing of its value")
