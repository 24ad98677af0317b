"""Memory grows with the bytes touched and not with the grid, and forgetting changes no report."""

import mmap
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from check.cases import RIGHT, SIGNATURE, arguments, checked

import tt_opt
from tt_opt import interp
from tt_opt.findings import ordering
from tt_opt.interp.machine import ExecutionError
from tt_opt.ptxsim.global_races import Handovers
from tt_opt.runtime.check import CheckError, turns
from tt_opt.runtime.sim import SimulationError

HANDOVERS = Path(__file__).with_name("handover_kernels.py")
PATTERNS = "lock split_k_with_locks two_locks_at_random one_lock_in_a_loop last_arrival look_back tile_of_tickets"
NOBODY = -1


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_memory_grows_with_neither_the_grid_nor_what_is_untouched(monkeypatch):
    kernel, (x, _, cells, _) = checked("sum_by_split_k", RIGHT), arguments("")
    y = np.frombuffer(mmap.mmap(-1, 1 << 30), np.float32)
    kernel[1](x, y, cells, 0)
    before, peaks, run = resident_bytes(), [], turns.Turns.run
    monkeypatch.setattr(
        turns.Turns, "run", lambda *args, **named: (run(*args, **named), peaks.append(resident_bytes()))
    )
    kernel[1 << 20](x, y, cells, 0)
    assert y[0] == 1 + (1 << 20) and peaks[0] - before < 1 << 20


def peak_bytes(launch):
    tracemalloc.start()
    try:
        launch(*arguments("")[:3], NOBODY)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pattern", PATTERNS.split())
def test_hand_overs_take_no_more_memory_on_a_larger_grid(pattern, monkeypatch):
    monkeypatch.setattr(ordering, "MIN_GROWTH", 128)
    kernel = checked(pattern, HANDOVERS)
    with pytest.raises(CheckError, match=r"program \(300, 0, 0\).*\[race\]"):
        kernel[400](*arguments("")[:3], 300)
    small, large = (peak_bytes(kernel[grid]) for grid in (250, 2500))
    assert large - small < 16 * (2500 - 250)  # A release that is kept takes over 200 bytes.


@pytest.mark.parametrize("pattern", ["lock", "last_arrival", "look_back"])
def test_the_simulator_and_the_interpreter_forget_too(pattern, monkeypatch):
    monkeypatch.setattr(ordering, "MIN_GROWTH", 8)
    kernel = tt_opt.compile(HANDOVERS, kernel=pattern, signature=SIGNATURE, device="sim", arch="sm_90", num_warps=2)
    module = tt_opt.parse(kernel.asm["ttir"])
    for launch in kernel[80], lambda *args: interp.run(module, 80, args, check_races=True):
        launch(*arguments("")[:3], NOBODY)
        with pytest.raises((SimulationError, ExecutionError), match=r"\[race\]|race: "):
            launch(*arguments("")[:3], 70)


def test_the_simulator_keeps_few_releases(monkeypatch):
    monkeypatch.setattr(ordering, "MIN_GROWTH", 8)
    kernel = tt_opt.compile(HANDOVERS, kernel="lock", signature=SIGNATURE, device="sim", arch="sm_90", num_warps=2)
    counts, add = [], Handovers.add
    monkeypatch.setattr(Handovers, "add", lambda self, *args: (add(self, *args), counts.append(len(self._made))))
    kernel[100](*arguments("")[:3], NOBODY)
    assert len(counts) >= 200 and max(counts) < 20


@pytest.mark.parametrize("seed", range(8))
def test_sweeps_change_no_answer(seed, monkeypatch):
    """Against plain vector clocks, with programs that overlap and with windows that fill."""
    monkeypatch.setattr(ordering, "MIN_GROWTH", 4)
    monkeypatch.setattr(ordering, "MIN_WINDOW", 1 + seed % 2 * 255)
    rng, cells, published = random.Random(seed), {}, {}
    releases = ordering.Releases(lambda: np.array([*cells.values()], np.int64).reshape(-1, 2).T)
    running, answers = {}, []
    for number in range(3000):
        slot, address = rng.randrange(4), rng.randrange(2 + 3 * seed)
        if slot not in running or rng.random() < 0.1:
            running[slot] = ordering.History(number, releases), {number: 1}
        history, clock = running[slot]
        action = rng.choice(["acquire", "release", "access"])
        if action == "acquire":
            history.acquire(address)
            join(clock, published.get(address, {}))
        elif action == "release":
            history.release([address, address + 1], clock[history.program])
            for place in address, address + 1:
                join(published.setdefault(place, {}), clock)
            clock[history.program] += 1
        else:
            for program, time in cells.values():
                if program != history.program:
                    answers.append(history.comes_after(program, time))
                    assert answers[-1] == (clock.get(program, 0) >= time)
            cells[int(rng.expovariate(0.3))] = history.program, clock[history.program]
    assert releases.sweeps > 10 and set(answers) == {False, True}


def join(clock, other):
    clock.update({program: max(time, clock.get(program, 0)) for program, time in other.items()})
