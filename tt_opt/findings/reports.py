"""A finding, as text and as JSON, and the wording of those about memory. docs/check.md lists the kinds."""

import json
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tt_opt.findings.views import Element, View
from tt_opt.ir.diagnostics import Diagnostic
from tt_opt.ir.locations import Location

Program = tuple[int, int, int]

LOADS, STORES, UPDATES = "loads", "stores to", "atomically updates"


class Event(NamedTuple):
    """Something that a line does. `does` is a verb where there is a program, and else a sentence."""

    does: str
    loc: Location
    program: Program | None = None

    def as_json(self) -> dict[str, object]:
        frames = [{"file": frame.file, "line": frame.line, "column": frame.column} for frame in self.loc.frames()]
        return {**next(iter(frames), {}), "called_from": frames[1:], "program": self.program, "does": self.does}


class Finding(NamedTuple):
    """The first of `events` is the one at fault."""

    kind: str
    kernel: str
    message: str
    events: Sequence[Event]
    mend: str = ""
    element: Element | None = None

    def __str__(self) -> str:
        report = Diagnostic("error", f"in {self.kernel}, {self.message} [{self.kind}]", self.events[0].loc)
        for does, loc, program in self.events[1:]:
            report.notes.append(Diagnostic("note", f"program {program} {does} it here" if program else does, loc))
        return f"{report}\nhelp: {self.mend}" if self.mend else str(report)

    def as_json(self) -> dict[str, object]:
        element = vars(self.element) if self.element else {}
        events = [event.as_json() for event in self.events]
        return {
            "kind": self.kind,
            "kernel": self.kernel,
            "message": self.message,
            **element,
            "events": events,
            "mend": self.mend,
        }


# Each is told of every launch that was checked: the kernel's name, and what was found.
listeners: list[Callable[[str, Finding | None], None]] = []


def announce(kernel: str, finding: Finding | None) -> None:
    for listener in listeners:
        listener(kernel, finding)
    if finding and (path := os.environ.get("TT_CHECK_JSON")):
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(finding.as_json()) + "\n")


def out_of_bounds(kernel: str, access: Event, view: View | None, address: int) -> Finding:
    """`view` is the tensor that the pointer came from, if that is known."""
    who, element = f"program {access.program} {access.does}", view and view.element_at(address)
    if view is None or not view.address:
        origin = (
            f"{view.name}, which is a null pointer"
            if view
            else f"{address % (1 << 64):#x}, which is in no known tensor"
        )
        message, mend = f"{who} {origin}", "pass the tensor, keep it alive during the launch, or mask the access"
    elif view.pieces()[1] and view.low <= address < view.high:
        strides = tuple(stride // view.item_bytes for stride in view.strides)
        message = f"{who} {element}, outside this view of shape {view.shape} and strides {strides}"
        mend = f"index with the strides of {view.name} and mask by its shape, or pass {view.name}.contiguous()"
    else:
        message = f"{who} {element}, outside its shape {view.shape}"
        mend = "give the access a mask, or a boundary_check, for each dimension; then check the grid and the strides"
    return Finding("out-of-bounds", kernel, message, [access], mend, element)


def read_only(kernel: str, access: Event, element: Element) -> Finding:
    message = f"program {access.program} {access.does} {element}, which is read-only"
    return Finding(
        "out-of-bounds", kernel, message, [access], f"pass a copy of {element.tensor} that may be written", element
    )


def race(kernel: str, access: Event, earlier: Event, element: Element) -> Finding:
    verbs, who = {access.does, earlier.does}, f"program {access.program} {access.does} {element}"
    if access.program == earlier.program:
        message = f"{who}, which another of its threads {earlier.does}, with no barrier between"
        mend = "put tl.debug_barrier() between the two accesses"
        if access.loc is earlier.loc and verbs == {STORES}:
            mend = "give each element of the tile its own address, or use an atomic; in a loop, add tl.debug_barrier()"
    else:
        message = f"{who}, which program {earlier.program} {earlier.does}, with no release and acquire between"
        mend = "use an atomic such as tl.atomic_add, hand the data over with a release and an acquire, or launch twice"
        if verbs == {STORES}:
            mend = "give each program its own elements: check the offsets, the mask and the grid"
        elif UPDATES in verbs:
            mend = "set or read what atomics update in another launch, or behind an acquire of a counter"
    return Finding("race", kernel, message, [access, earlier], mend, element)
