"""Finding the warps, stages and passes with which a kernel runs fastest on given arguments."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Protocol

import numpy as np

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler import cache
from tt_opt.compiler.batches import compiled_ahead
from tt_opt.ir.diagnostics import CompileError, dropped_diagnostics
from tt_opt.pipelines import nvidia
from tt_opt.runtime.arguments import LaunchError
from tt_opt.runtime.racing import fingerprint
from tt_opt.targets.options import Options

VARIED = ("num_warps", "num_stages", "enable", "disable", "keep_config")
WARPS = (1, 2, 4, 8, 16)
STAGES = (1, 2, 3, 4, 5)
# None of these changes what a kernel computes, beyond the order of a sum.
USUALLY_ON = (
    *dict.fromkeys(step.flag for steps in nvidia.PIPELINE.values() for step in steps if step.bet and not step.optional),
    *("make-persistent", "alternate-consumers", "store-in-pieces", "optimize-thread-locality"),
)
USUALLY_OFF = ("multicast-loads",)
_NOISE = 0.99  # A candidate must be this much faster to count.
_HOPELESS_SPILL_BYTES = 1024
_HOPELESS_FACTOR = 1.15

Build = Callable[[Options], Artifacts]
Report = Callable[[str], None]


class Bench(Protocol):
    """Runs candidates. Every run starts from the memory that the user gave, and the user gets that back."""

    identity: object  # Of the device and the arguments, as JSON.

    def results(self, artifacts: Artifacts) -> list[np.ndarray]: ...
    def seconds(self, artifacts: Artifacts, hopeless: float) -> float:
        """It may stop measuring once it is clear that the time is above `hopeless`."""


def describe(options: Options) -> str:
    """As flags of the commands."""
    numbers = {"--num-warps": options.num_warps, "--num-stages": options.num_stages}
    flags = [f"{flag} {number}" for flag, number in numbers.items() if number is not None]
    flags += [f"--{name} {flag}" for name in ("enable", "disable") for flag in sorted(getattr(options, name))]
    flags += ["--keep-config"] if options.keep_config else []
    return " ".join(flags) or "the defaults"


def best_options(build: Build, given: Options, bench: Bench, report: Report) -> Options:
    """What `given` sets stays as it is. The choice is kept in the compile cache."""
    baseline = build(given)
    key = cache.key_of("tuned", _fingerprint(baseline), given, bench.identity)
    if entry := cache.load(key):
        warps, stages, enable, disable, keep_config = entry.artifacts.metadata["choice"]
        best = given._replace(num_warps=warps, num_stages=stages, enable=frozenset(enable), disable=frozenset(disable))
        best = best._replace(keep_config=keep_config)
        report(f"tuned earlier: {describe(best)}")
        return best
    search = _Search(build, given, baseline, bench, report)
    search.try_all(list(_sizes(given, given)))
    sized = search.best
    flags = [flag for flag in (*USUALLY_ON, *USUALLY_OFF) if flag not in given.enable | given.disable]
    while flags:  # Once a switch has gained, those after it are built again, on top of it.
        start = search.best
        with compiled_ahead([partial(build, _switched(start, flag)) for flag in flags]):
            while flags and search.best == start:
                search.try_one(_switched(start, flags.pop(0)))
    if search.best != sized:  # Other passes may like other sizes.
        search.try_all(list(_sizes(given, search.best)))
    best = search.best
    choice = [best.num_warps, best.num_stages, sorted(best.enable), sorted(best.disable), best.keep_config]
    cache.store(key, cache.Entry(Artifacts({}, {"choice": choice}), []))
    report(f"fastest: {search.best_label} ({search.best_seconds * 1e6:.1f} µs)")
    return best


def _switched(options: Options, flag: str) -> Options:
    if flag in USUALLY_OFF:
        return options._replace(enable=options.enable | {flag})
    return options._replace(disable=options.disable | {flag})


def _sizes(given: Options, start: Options) -> Iterator[Options]:
    stage_counts = STAGES if given.num_stages is None else [given.num_stages]
    for warps, stages in product([given.num_warps] if given.num_warps else WARPS, stage_counts):
        yield start._replace(num_warps=warps, num_stages=stages)


def _fingerprint(artifacts: Artifacts) -> str:
    return fingerprint(artifacts.asm["ptx"].encode(), artifacts.metadata)


def _overruled(options: Options, artifacts: Artifacts) -> dict[str, int]:
    """The warps and stages that the kernel has in place of those that the options name."""
    built = {name: artifacts.metadata.get(name) for name in ("num_warps", "num_stages")}
    return {name: count for name, count in built.items() if count and getattr(options, name) not in (None, count)}


def _label(options: Options, artifacts: Artifacts) -> str:
    changes = [f"{count} {name.removeprefix('num_')}" for name, count in _overruled(options, artifacts).items()]
    return f"{describe(options)}, built with {' and '.join(changes)}" if changes else describe(options)


class _Search:
    def __init__(self, build: Build, given: Options, baseline: Artifacts, bench: Bench, report: Report) -> None:
        self.build, self.bench, self.report = build, bench, report
        first, second = bench.results(baseline), bench.results(baseline)
        # A buffer that differs from one run to the next, as after racing atomics, says nothing about a candidate.
        self.wanted = [want if _agree(again, want) else None for want, again in zip(first, second)]
        self.best, self.best_seconds = given, bench.seconds(baseline, math.inf)
        self.best_label = _label(given, baseline)
        self.seen, self.spilling_warps = {_fingerprint(baseline)}, 0
        report(f"{self.best_label}: {self.best_seconds * 1e6:.1f} µs")

    def try_all(self, candidates: Sequence[Options]) -> None:
        with compiled_ahead([partial(self.build, options) for options in candidates if self._has_room(options)]):
            for number, options in enumerate(candidates, 1):
                if self._has_room(options):
                    self.try_one(options, f"[{number}/{len(candidates)}] " if len(candidates) > 1 else "")

    def _has_room(self, options: Options) -> bool:
        return (options.num_warps or math.inf) > self.spilling_warps

    def try_one(self, options: Options, progress: str = "") -> None:
        try:
            with dropped_diagnostics():
                artifacts = self.build(options)
        except CompileError as error:
            self.report(f"{progress}{describe(options)}: {error.diagnostic.message.splitlines()[0]}")
            return
        if outcome := self._measure(options, artifacts):
            self.report(f"{progress}{_label(options, artifacts)}: {outcome}")
        if "num_warps" in _overruled(options, artifacts):  # The compiler only guessed, and here we can measure.
            self.try_one(options._replace(keep_config=True), progress)

    def _measure(self, options: Options, artifacts: Artifacts) -> str | None:
        """None if this code has been tried."""
        if _fingerprint(artifacts) in self.seen:
            return None
        self.seen.add(_fingerprint(artifacts))
        if artifacts.metadata.get("spills", 0) > _HOPELESS_SPILL_BYTES:
            self.spilling_warps = options.num_warps or 0
            return "spills too many registers"
        try:
            pairs = zip(self.bench.results(artifacts), self.wanted)
        except LaunchError as error:
            if not artifacts.metadata.get("cooperative"):
                raise
            return str(error)  # With these warps or stages, not all programs fit at once.
        if not all(want is None or _agree(got, want) for got, want in pairs):
            return "rejected, because its results differ"
        seconds = self.bench.seconds(artifacts, _HOPELESS_FACTOR * self.best_seconds)
        if seconds < _NOISE * self.best_seconds:
            self.best, self.best_seconds, self.best_label = options, seconds, _label(options, artifacts)
        return f"{seconds * 1e6:.1f} µs"


def _agree(got: np.ndarray, want: np.ndarray) -> bool:
    """Integers are equal. Floats may differ as sums in another order do, relative to the typical size of them all."""
    if got.tobytes() == want.tobytes() or want.dtype.kind in "iub":
        return got.tobytes() == want.tobytes()
    tolerance = {1: 0.25, 2: 2e-2, 4: 2e-3, 8: 1e-9}[want.itemsize]
    with np.errstate(all="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        sizes = np.abs(want[np.isfinite(want) & (want != 0)])
        typical = np.median(sizes) if sizes.size else 0.0
        return bool(np.allclose(got, want, tolerance, tolerance * typical, equal_nan=True))
