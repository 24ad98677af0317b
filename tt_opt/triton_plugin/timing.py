"""Timing the configs of `triton.autotune`, which asks for one after another. We answer them all at its first question.

The configs are compiled side by side. Of those that come to the same launch only one is timed, the slow ones drop out
early, and the outcome is kept on disk. Every run is the call that Triton makes for it, with all its hooks.

On a CPU the programs are small and the configs differ little, so a build often costs more than it can ever save.
There we try only as many as the kernel's own time pays for.
"""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from time import perf_counter

import numpy as np
from triton.compiler import CompiledKernel, make_backend
from triton.runtime import Autotuner, Config, JITFunction, driver

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler import cache
from tt_opt.compiler.batches import compiled_ahead
from tt_opt.compiler.semantics import whole_number
from tt_opt.compiler.workers import job_count
from tt_opt.runtime.racing import race
from tt_opt.triton_plugin.selection import selection
from tt_opt.triton_plugin.side_by_side import compiled_side_by_side, show_progress
from tt_opt.triton_plugin.translation import fingerprint_of

Timing = list[float]  # Milliseconds, at these quantiles:
_QUANTILES = (0.5, 0.2, 0.8)
_FLUSHES = 2  # One empties the cache. With two, the GPU is still busy when the host has queued the launch.
_EXPECTED_LAUNCHES = 1000


class Contest:
    """`compile` gives a config's kernel. `bench` is Triton's way to time one, which calls the tuner's `do_bench`."""

    def __init__(
        self, tuner: Autotuner, compile: Callable[[Config], CompiledKernel], bench: Callable[[Config], Timing]
    ) -> None:
        self._tuner, self._compile, self._bench = tuner, compile, bench
        self._name = tuner.base_fn.__name__
        self._has_own_timer = tuner._do_bench is not None or "do_bench" in vars(tuner)
        self._kernels: dict[Config, CompiledKernel] = {}
        self._has_built_fallbacks = False
        self._expected_launches = whole_number("TT_EXPECTED_LAUNCHES") or _EXPECTED_LAUNCHES

    def timings(self, configs: Sequence[Config], arguments: Mapping[str, object]) -> dict[Config, Timing]:
        if self._has_own_timer or os.environ.get("TRITON_CACHE_AUTOTUNING") == "0":
            return self._measured(configs)
        question = [*map(str, configs)], _outline(tuple(arguments.items())), self._expected_launches
        key = cache.key_of("autotuned", *self._identity(), *question)
        if entry := cache.load(key):
            timings = dict(zip(configs, entry.artifacts.metadata["timings"]))
            with suppress(Exception):  # The program's heuristics are not in the key, and may have changed.
                self._compile(min(timings, key=timings.__getitem__))
                return timings
        timings = self._measured(configs)
        cache.store(key, cache.Entry(Artifacts({}, {"timings": [timings[config] for config in configs]}), []))
        return timings

    def _identity(self) -> list[object]:
        """Of the kernel and the device."""
        kernel, active = self._tuner.fn, driver.active
        while not isinstance(kernel, JITFunction):
            kernel = kernel.fn
        device = active.get_device_properties(active.get_current_device())
        return [kernel.cache_key, make_backend(active.get_current_target()).hash(), device]

    def _measured(self, configs: Sequence[Config]) -> dict[Config, Timing]:
        """A CPU has no warps or stages. Of the configs that differ only in those, the first that compiles counts."""
        if selection().traits.runs_gpu_code or not configs:
            return self._timed(configs)
        firsts: dict[Hashable, Config] = {}
        stand_ins = {config: firsts.setdefault(_effects_of(config), config) for config in configs}
        timings = (self._timed if self._has_own_timer else self._timed_while_it_pays)(list(firsts.values()))
        failed = [config for config in timings if config not in self._kernels]
        timings |= self._measured([c for c in configs if c not in timings and stand_ins[c] in failed])
        return {config: timings.get(config) or timings.get(stand_ins[config], [inf] * 3) for config in configs}

    def _timed_while_it_pays(self, configs: Sequence[Config]) -> dict[Config, Timing]:
        """In rounds of a config for each core, until tuning has taken as long as the expected launches will."""
        pending, timings, start = _spread_out(configs), dict[Config, Timing](), perf_counter()
        leaders, per_round = list[Config](), max(2, job_count())
        while pending:
            timings |= self._timed([*leaders[:1], *pending[:per_round]])
            del pending[:per_round]
            leaders = sorted((config for config in timings if timings[config][0] < inf), key=timings.__getitem__)
            if len(leaders) > 1 and 1e3 * (perf_counter() - start) > self._expected_launches * timings[leaders[0]][0]:
                break
        return timings

    def _timed(self, configs: Sequence[Config]) -> dict[Config, Timing]:
        firsts: dict[Hashable, Config] = {}
        with compiled_side_by_side(self._name, [partial(self._compile, config) for config in configs]):
            stand_ins = {config: firsts.setdefault(self._launch_of(config), config) for config in configs}
            distinct = list(firsts.values())
            show_progress(f"tt-opt: timing {len(distinct)} builds of {self._name}")
            timings = (
                {config: self._bench(config) for config in distinct} if self._has_own_timer else self._raced(distinct)
            )
        return {config: timings[stand_ins[config]] for config in configs}

    def _launch_of(self, config: Config) -> Hashable:
        try:
            kernel = self._kernels[config] = self._compile(config)
            return fingerprint_of(kernel.kernel), kernel.src.hash(), _effects_of(config)
        except Exception:  # Triton meets it again, and knows which ones only rule a config out.
            return id(config)

    def _raced(self, configs: list[Config]) -> dict[Config, Timing]:
        calls: dict[Config, Callable[[], None]] = {}

        def run_once(config: Config, call: Callable[[], None], quantiles: object) -> None:
            call()
            calls[config] = call

        try:
            for index, config in enumerate(configs):
                self._tuner.do_bench = partial(run_once, config)
                self._bench(config)
                self._share_need_of_fallbacks(config, configs[index + 1 :])
        finally:
            vars(self._tuner).pop("do_bench", None)
        flush = driver.active.get_empty_cache_for_benchmark()
        times = race(list(calls), lambda turns: _milliseconds([calls[each] for each in turns], flush)) if calls else {}
        return {c: np.quantile(times[c], _QUANTILES).tolist() if c in times else [inf] * 3 for c in configs}

    def _share_need_of_fallbacks(self, config: Config, others: Sequence[Config]) -> None:
        """Arguments that fail one config's guards will probably fail those of the others."""
        function = self._kernels[config].function if config in self._kernels else None
        if self._has_built_fallbacks or not (function and function.needed_fallbacks):
            return
        self._has_built_fallbacks = True
        kernels = [self._kernels[other] for other in others if other in self._kernels]
        for kernel in kernels:
            with suppress(Exception):
                kernel._init_handles()
        builds = [kernel.function.build_fallbacks for kernel in kernels if kernel.function]
        with compiled_ahead(builds):
            for build in builds:
                with suppress(Exception):
                    build()


def _spread_out(configs: Sequence[Config]) -> list[Config]:
    """The first, the last, and then the middles of the gaps. Neighbours in a list mostly differ little."""
    order, gaps = [0, len(configs) - 1], [(0, len(configs) - 1)]
    for low, high in gaps:
        if high - low > 1:
            order.append(middle := (low + high) // 2)
            gaps += [(low, middle), (middle, high)]
    return [configs[index] for index in dict.fromkeys(order)]


def _effects_of(config: Config) -> Hashable:
    """Its keywords may also choose the grid, or be arguments, and its hook may do anything."""
    return repr(config.kwargs), id(config.pre_hook), config.ir_override


def _milliseconds(calls: Sequence[Callable[[], None]], flush: object) -> list[float]:
    """As Triton's `do_bench` takes them: with cold caches on a GPU, and without a wait between the runs."""
    active = driver.active
    device = active.get_device_interface()
    events = [(device.Event(enable_timing=True), device.Event(enable_timing=True)) for _ in calls]
    for call, (start, end) in zip(calls, events):
        for _ in range(_FLUSHES):
            active.clear_cache(flush)
        start.record()
        call()
        end.record()
    device.synchronize()
    return [start.elapsed_time(end) for start, end in events]


def _outline(argument: object) -> object:
    """What a kernel's speed may depend on: sizes, types and whole numbers, but not addresses or data."""
    if isinstance(argument, tuple):
        return [*map(_outline, argument)]
    if hasattr(argument, "shape"):
        return repr((tuple(argument.shape), getattr(getattr(argument, "base", argument), "dtype", None)))
    return argument if isinstance(argument, int | str | None) else type(argument).__name__
