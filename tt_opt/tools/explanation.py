"""`--explain`: the remarks of a compilation, in the order of the source."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest

from tt_opt.ir.diagnostics import Diagnostic, handle_diagnostics
from tt_opt.ir.locations import FileLocation, Location, Position


def place_at(loc: Location, position: Position | None) -> FileLocation | None:
    """Where in the kernel itself: for an op of an inlined function, the call."""
    frames = loc.frames()
    return frames[-1] if frames else position.location if position else None


def in_source_order(remarks: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Passes that run again, and loops that are peeled, say the same twice; it is kept once."""
    distinct = {(remark.message, place_at(remark.loc, remark.position)): remark for remark in remarks}
    return sorted(distinct.values(), key=_rank)


def _rank(remark: Diagnostic) -> tuple[bool, str, int]:
    place = place_at(remark.loc, remark.position)
    return (False, place.file, place.line) if place else (True, "", 0)


@contextmanager
def explaining(show: Callable[[object], None]) -> Iterator[None]:
    """Show warnings and notes as they come, and remarks at the end, quoting each place once."""
    remarks: list[Diagnostic] = []
    try:
        with handle_diagnostics(lambda item: remarks.append(item) if item.severity == "remark" else show(item)):
            yield
    finally:
        ordered = [str(remark).partition("\n") for remark in in_source_order(remarks)]
        for (heading, _, quote), following in zip_longest(ordered, ordered[1:]):
            show(heading if not quote or (following and following[2] == quote) else f"{heading}\n{quote}")
