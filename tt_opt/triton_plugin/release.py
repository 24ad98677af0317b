"""Which release of Triton is installed, and whether the plug-in knows it."""

import re

OLDEST, NEWEST = (3, 4), (3, 9)


def release_of(version: str) -> tuple[int, int]:
    major, minor = re.findall(r"\d+", version)[:2]
    return int(major), int(minor)


def refusal(version: str) -> str | None:
    """One sentence, for a release whose interface to back ends, or whose IR, we have not been tested with."""
    if OLDEST <= release_of(version) <= NEWEST:
        return None
    oldest, newest = ("{}.{}".format(*release) for release in (OLDEST, NEWEST))
    return f"the plug-in works with Triton {oldest} to {newest}, and this is Triton {version}"
