"""Where Triton's releases spell the same IR differently. Memory holds one form, which is Triton 3.6's."""

Release = tuple[int, int]

OLDEST, DEFAULT, NEWEST = (3, 2), (3, 6), (3, 9)
RELEASES = [(3, minor) for minor in range(OLDEST[1], NEWEST[1] + 1)]

# The first and last release that write each spelling.
SPELLINGS: dict[str, tuple[Release, Release]] = {
    "long dialect names": (OLDEST, (3, 2)),
    "CTAsPerCGA": (OLDEST, (3, 5)),
    "bare descriptor shape": ((3, 8), NEWEST),
}
_LONG_DIALECT_NAMES = {"triton_gpu": "ttg", "triton_nvidia_gpu": "ttng"}


class Evidence:
    """The releases that could have written what has been read so far."""

    def __init__(self) -> None:
        self.seen: dict[str, None] = {}

    def saw(self, spelling: str) -> None:
        self.seen[spelling] = None

    @property
    def release(self) -> Release:
        """Of those, the nearest to the default."""
        fitting = [release for release in RELEASES if all(writes(release, spelling) for spelling in self.seen)]
        return min(fitting, key=lambda release: abs(release[1] - DEFAULT[1]), default=DEFAULT)


def writes(release: Release, spelling: str) -> bool:
    first, last = SPELLINGS[spelling]
    return first <= release <= last


def current_name(name: str, evidence: Evidence) -> str:
    """The name of an op, type or attribute, given any name that it has had."""
    dialect, _, rest = name.partition(".")
    if dialect in _LONG_DIALECT_NAMES:
        evidence.saw("long dialect names")
        return f"{_LONG_DIALECT_NAMES[dialect]}.{rest}"
    return name
