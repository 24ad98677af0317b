"""Triton as a target: what its releases' back ends take, where they differ. `syntax.releases` has their spellings."""

from typing import NamedTuple

from tt_opt.targets.options import Options


class Triton(NamedTuple):
    f64_rows: int = 16  # Of the `instrShape` in which it multiplies f64.
    f64_depth: int = 16  # The least K of such a dot.
    negates_floats: bool = False  # Whether it compiles `arith.negf`.
    descriptor_flags: int = 1  # Passed with a host's descriptor where there is no TMA: NaN padding, then tf32.
    broadcasts_across_encodings: bool = False
    counts_repeated_registers: bool = True  # Whether a blocked layout that overshoots its tensor lists copies.


_FROM_3_7 = Triton(descriptor_flags=2)
_FROM_3_8 = _FROM_3_7._replace(f64_rows=8, f64_depth=4, negates_floats=True)
_FROM_3_9 = _FROM_3_8._replace(broadcasts_across_encodings=True, counts_repeated_registers=False)
_RELEASES = {(3, 7): _FROM_3_7, (3, 8): _FROM_3_8, (3, 9): _FROM_3_9}


def triton_of(options: Options) -> Triton:
    """That of `--syntax`, or else 3.6, which also stands for the releases before it."""
    return _RELEASES.get(options.for_triton or (3, 6), Triton())
