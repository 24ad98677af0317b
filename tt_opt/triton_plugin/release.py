"""Which release of Triton is installed. It is found out without importing Triton, which imports us."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

OLDEST, NEWEST = (3, 4), (3, 9)


@cache
def installed_release() -> tuple[int, int] | None:
    """It comes under several names, so its package's metadata cannot be asked."""
    spec = find_spec("triton")
    text = Path(spec.origin).read_text("utf-8") if spec and spec.origin else ""
    found = re.search(r"__version__ = .(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else None


def why_unsupported() -> str | None:
    release = installed_release()
    if release is None or OLDEST <= release <= NEWEST:
        return None
    return "the plug-in works with Triton {}.{} to {}.{}, and this is Triton {}.{}".format(*OLDEST, *NEWEST, *release)
