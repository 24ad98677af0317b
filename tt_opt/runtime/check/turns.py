"""Running the programs of a launch one at a time, in order, and setting aside those that wait for another.

A program that waits keeps its thread, and a new thread takes over the rest of the grid. Only one of them ever runs, so
a launch gives the same report every time.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple

MAX_WAITING = 5000  # No GPU has room for more programs at once.


class Waiter(NamedTuple):
    can_go_on: Callable[[], bool]
    gate: threading.Lock


class Turns:
    """`new_worker()` gives a function that runs a range of programs. `on_deadlock` is called if none can go on."""

    def __init__(
        self,
        programs: int,
        batch: int,
        new_worker: Callable[[], Callable[[int, int], None]],
        on_deadlock: Callable[[], None],
    ) -> None:
        self.unstarted, self.is_stopped = range(programs), False
        self.error: BaseException | None = None
        self._batch, self._new_worker, self._on_deadlock = batch, new_worker, on_deadlock
        self._waiting: list[Waiter] = []
        self._end = _closed_gate()

    def run(self, calls_back: bool) -> None:
        """Returns when no thread is left in the kernel's code.

        A signal's handler runs on the main thread, and what it raises as a callback starts would be lost.
        """
        if calls_back:
            self._hand_over()
        else:
            self._work()
        self._pass_through(self._end)
        if self.error:
            raise self.error

    def fail(self, error: BaseException) -> None:
        """An exception cannot pass through native code, so it is kept for the end."""
        self.error, self.is_stopped = self.error or error, True

    def wait(self, can_go_on: Callable[[], bool]) -> None:
        waiter = Waiter(can_go_on, _closed_gate())
        self._waiting.append(waiter)
        self._hand_over()
        self._pass_through(waiter.gate)

    def _work(self) -> None:
        try:
            run = self._new_worker()
            while self.unstarted and not self.is_stopped:
                batch, self.unstarted = self.unstarted[: self._batch], self.unstarted[self._batch :]
                run(batch.start, batch.stop)
        except BaseException as error:
            self.fail(error)
        self._hand_over()

    def _hand_over(self) -> None:
        if self.unstarted and not self.is_stopped and len(self._waiting) < MAX_WAITING:
            try:
                threading.Thread(target=self._work, daemon=True).start()
                return
            except RuntimeError as error:  # The system allows no more threads.
                self.fail(error)
        if not self._waiting:
            self._end.release()
            return
        chosen = next((index for index, each in enumerate(self._waiting) if self.is_stopped or each.can_go_on()), None)
        if chosen is None:
            self._on_deadlock()
            self.is_stopped = True
        self._waiting.pop(chosen or 0).gate.release()

    def _pass_through(self, gate: threading.Lock) -> None:
        while True:
            try:
                gate.acquire()
                return
            except BaseException as error:  # Ctrl-C. The running thread stops at its next wait.
                self.fail(error)


def _closed_gate() -> threading.Lock:
    gate = threading.Lock()
    gate.acquire()
    return gate
