"""From the numbers that the native code has to a finding in the author's terms."""

from collections.abc import Mapping, Sequence

import numpy as np

from tt_opt.findings import reports
from tt_opt.findings.reports import Event, Finding, Program
from tt_opt.findings.sites import ATOMIC, LOAD, POLL, STORE, Site
from tt_opt.findings.views import Element, View
from tt_opt.runtime.arguments import Dim3
from tt_opt.runtime.check.memory import named

_VERBS = {LOAD: reports.LOADS, POLL: reports.LOADS, STORE: reports.STORES, ATOMIC: reports.UPDATES}


class Reporter:
    def __init__(self, kernel: str, grid: Dim3, sites: Sequence[Site], views: Sequence[View | None]) -> None:
        self.kernel, self.grid, self.sites, self.views = kernel, grid, sites, views

    def _ids(self, program: int) -> Program:
        width, height, _ = self.grid
        return program % width, program // width % height, program // (width * height)

    def _access(self, site: Site, program: int) -> Event:
        return Event(_VERBS[site.kind], site.loc, self._ids(program))

    def _view(self, site: Site | None, *addresses: int) -> View | None:
        """The site's own tensor; or else one that holds one of the addresses, the first if possible."""
        own = [view for index in site and site.parameters or () if (view := self.views[index])]
        if site and len(own) == len(site.parameters or ()) == 1:
            return own[0]
        known = [*own, *filter(None, self.views)]
        found = next((view for address in addresses for view in known if view.low <= address < view.high), None)
        return found and named(found)

    def _element(self, site: Site | None, address: int) -> Element | None:
        view = self._view(site, address)
        return view and view.element_at(address)

    def stray(self, number: int, program: int, address: int, root: int) -> Finding:
        site = self.sites[number - 1]
        view, access = self._view(site, root, address), self._access(site, program)
        if view and view.is_read_only and site.kind in (STORE, ATOMIC):
            return reports.read_only(self.kernel, access, view.element_at(address))
        if view and address < view.high < address + site.item_bytes:  # A wider type may reach over the end.
            address = view.high
        return reports.out_of_bounds(self.kernel, access, view, address)

    def race(self, number: int, program: int, earlier: int, earlier_program: int, address: int) -> Finding:
        site = self.sites[number - 1]
        element = self._element(site, address)
        assert element is not None
        other = self._access(self.sites[earlier - 1], earlier_program)
        return reports.race(self.kernel, self._access(site, program), other, element)

    def deadlock(self, waiting: Mapping[int, tuple[int, Mapping[int, bytes]]], unstarted: int) -> Finding:
        program, (loop, reads) = min(waiting.items())
        element = next((self._element(None, address) for address in reads), None)
        events = [Event("waits", self.sites[loop - 1].loc, self._ids(program))]
        message = f"program {self._ids(program)} waits for {element} to change, but every other program has ended"
        mend = "check what sets or unlocks it, on every path, and that it is reset between launches"
        if element is None:
            message = f"program {self._ids(program)} is in a loop that changes nothing that its condition depends on"
            mend = "advance the loop's variable on every path"
        elif unstarted:
            message += f" or waits too, and the last {unstarted} cannot start: no GPU holds so many at once"
            mend = "let a program wait only for earlier ones, or launch no more programs than the GPU has room for"
        elif len(waiting) > 1:
            message += " or waits too"
            other = max(waiting)
            events.append(Event(f"program {self._ids(other)} waits here", self.sites[waiting[other][0] - 1].loc))
        return Finding("deadlock", self.kernel, message, events, mend, element)

    def fault(self, number: int, program: int, position: int, mark: int, x: int, y: int) -> Finding:
        """What `report_first` has found."""
        site, element = self.sites[number - 1], None
        index = ", ".join(map(str, np.unravel_index(position, site.shape))) if site.shape else ""
        who, place = f"program {self._ids(program)}", f" at [{index}] of its tile" if index else ""
        first, causes = Event(site.text, site.loc, self._ids(program)), site.causes
        if site.role == "overflow":
            first, view = self._access(site, program), self._view(site, y, x)
            element = view and view.element_at(y)
            wrapped = f"{view.element_at(x)} in place of {element}" if view else f"{x:#x} in place of {y:#x}"
            message = f"{who} {first.does} {wrapped}, because a 32-bit offset has overflowed"
            mend = "widen a factor before the product, as in tl.program_id(0).to(tl.int64) * stride"
        elif site.role == "undefined":
            element, causes = self._element(None, x), [mark]
            target = f", for {element}," if element and site.text == "the value" else ""
            message = f"in {who}, {site.text}{place}{target} is made from an element that a load has masked off"
            mend = "give that load an `other`, such as 0 for a sum, or mask this access as well"
        elif site.role == "non-finite":
            message = f"{who} makes {'a NaN' if mark > 1 else 'an infinity'} from finite inputs, by {site.text}{place}"
            mend = "keep its inputs in range: subtract the maximum before tl.exp, add an epsilon, or compute in f32"
        else:
            view = self._view(None, x)
            value = f"the address of {view.element_at(x)}" if view else f"the value {x}"
            holds = "is false" if site.text == "tl.assume" else f"is broken by {value}{place}"
            message, mend = f"in {who}, {site.text} {holds}", "promise less, or make it true: the compiler relies on it"
        notes = [Event(self.sites[cause - 1].text, self.sites[cause - 1].loc) for cause in causes]
        return Finding(site.role, self.kernel, message, [first, *notes], mend, element)
