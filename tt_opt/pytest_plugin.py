"""`pytest -p tt_opt.pytest_plugin` runs a suite's Triton kernels on the device `check`, and sums up by kernel."""

import os
from collections import Counter, defaultdict
from collections.abc import Generator

import pytest

from tt_opt.findings import reports
from tt_opt.triton_plugin.activation import activate
from tt_opt.triton_plugin.selection import BadSetting

_ATTRIBUTE = "tt_opt_launches"  # Of a test's report, which is all that a worker of `pytest -n` sends.


def pytest_addoption() -> None:
    """The first hook to be called, and so ahead of a `conftest.py` that imports torch."""
    try:
        activate(device="sim" if os.environ.get("TT_TRITON_DEVICE") == "sim" else "check")
    except BadSetting as error:
        raise pytest.UsageError(f"tt-opt: {error}") from None


def pytest_configure(config: pytest.Config) -> None:
    summary = _Summary()
    config.pluginmanager.register(summary)
    reports.listeners.append(summary.note)
    config.add_cleanup(lambda: reports.listeners.remove(summary.note))


class _Summary:
    def __init__(self) -> None:
        self._fresh = Counter[tuple[str, str]]()  # By kernel and what was found, since the last report.
        self._launches = Counter[str]()
        self._tests: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def note(self, kernel: str, finding: reports.Finding | None) -> None:
        places = finding.events[0].loc.frames() if finding else []
        where = "".join(f" at {place.file}:{place.line}" for place in places[:1])
        self._fresh[kernel, f"[{finding.kind}]{where}" if finding else ""] += 1

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        setattr(report, _ATTRIBUTE, [(*key, count) for key, count in self._fresh.items()])
        self._fresh.clear()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for kernel, found, count in getattr(report, _ATTRIBUTE, ()):
            self._launches[kernel] += count
            if found:
                self._tests[kernel][found].append(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        faulty = set(self._tests)
        totals = f"{self._launches.total()} launches of {len(self._launches)} kernels, {len(faulty)} with bugs"
        terminalreporter.section(f"tt-opt checked {totals}")
        width = max(map(len, self._launches), default=0)
        for kernel in sorted(self._launches, key=lambda kernel: (kernel in faulty, kernel)):
            verdict = "has bugs" if kernel in faulty else "nothing found"
            terminalreporter.line(f"{kernel:{width}} {self._launches[kernel]:6}  {verdict}", red=kernel in faulty)
            for found, (test, *others) in self._tests[kernel].items():
                terminalreporter.line(f"    {found}, in {test}" + (f" and {len(others)} more" if others else ""))
