"""The choices that apply to a whole compilation."""

from typing import NamedTuple

DEFAULT_NUM_WARPS = 4
DEFAULT_NUM_STAGES = 3


class Options(NamedTuple):
    """None means not given: the module's own attributes decide, and failing that the default."""

    arch: str | None = None
    num_warps: int | None = None
    num_stages: int | None = None
    num_ctas: int | None = None
    maxnreg: int | None = None
    kernel: str | None = None
    enable: frozenset[str] = frozenset()  # Optional passes to add to their stage, by flag without the dashes.
    disable: frozenset[str] = frozenset()  # Passes to leave out of it.
