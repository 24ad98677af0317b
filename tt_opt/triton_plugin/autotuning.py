"""Choosing among a kernel's configs.

`full` is in `timing`. `first` takes the first that fits the device. `each` runs every one that fits on the same inputs,
and fails if one faults or gives other results than the first, which it then takes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from triton import knobs
from triton.compiler import CompiledKernel
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import Autotuner, Config
from triton.runtime.errors import OutOfResources

from tt_opt.triton_plugin.selection import selection

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
Arguments = Mapping[str, object]

_DOES_NOT_FIT = (OutOfResources, CompileTimeAssertionFailure)
# Configs may add in other orders, and a float32 result is often made of narrower products. In units of an element's
# size plus the mean size, by bytes of the type.
_TOLERANCES = {1: 2**-2, 2: 2**-5, 4: 2**-7, 8: 2**-20}


class ConfigError(RuntimeError):
    """One config of a kernel faults, or disagrees with another."""


def first_that_fits(configs: Sequence[T], compile: Callable[[T], object]) -> T:
    """If none does, the last one's error stands."""
    for config in configs[:-1]:
        with suppress(*_DOES_NOT_FIT):
            compile(config)
            return config
    compile(configs[-1])
    return configs[-1]


def check_each(kernel: str, runs: Mapping[str, Callable[[], object]], arguments: Arguments) -> None:
    """`runs` has a launch for each config, by its description. The arguments are left as they were."""
    import torch

    tensors = {name: tensor.detach() for name, value in arguments.items() for name, tensor in _tensors(name, value)}
    before = {name: tensor.clone() for name, tensor in tensors.items()}
    first, expected = "", dict[str, torch.Tensor]()
    for config, run in runs.items():
        with _restored(list(tensors.values())):
            try:
                run()
                results = {name: tensor.clone() for name, tensor in tensors.items()}
                differences = [(name, _difference(before[name], expected[name], results[name])) for name in expected]
            except _DOES_NOT_FIT:
                continue
            except RuntimeError as error:  # A GPU reports a fault only when the results are read.
                raise ConfigError(f"{kernel} faults with the config ({config}): {error}") from error
        for name, difference in differences:
            if difference:
                raise ConfigError(
                    f"{kernel} disagrees between the configs ({first}) and ({config}): {name}{difference}"
                )
        first, expected = first or config, expected or results


def _tensors(name: str, value: object) -> Iterator[tuple[str, "torch.Tensor"]]:
    """Also those in tuples, descriptors and what `triton.reinterpret` gives."""
    import torch

    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _tensors(f"{name}[{index}]", item)
    elif (base := getattr(value, "base", None)) is not None:
        yield from _tensors(name, base)


@contextmanager
def _restored(tensors: Sequence["torch.Tensor"]) -> Iterator[None]:
    """Whole storages, since a kernel may reach beyond a view. Autograd does not notice a change made to those."""
    copies = [(tensor.untyped_storage(), tensor.untyped_storage().clone()) for tensor in tensors]
    yield
    for storage, copy in copies:
        storage.copy_(copy)


def _difference(before: "torch.Tensor", first: "torch.Tensor", second: "torch.Tensor") -> str | None:
    """The place and the two values of the first element that differs."""
    import torch

    differs = first != second
    if first.is_floating_point() and differs.any():
        old, a, b = before.double(), first.double(), second.double()
        written = a[(a != old) & a.isfinite()]  # The others may hold anything.
        tolerance, mean = _TOLERANCES[first.element_size()], written.abs().mean().item() if len(written) else 0
        differs = ~torch.isclose(b, a, rtol=tolerance, atol=tolerance * mean, equal_nan=True)
    if not differs.any():
        return None
    place = differs.nonzero()[0].tolist()
    return f"{place} is {first[tuple(place)].item():g} and {second[tuple(place)].item():g}"


def adapt_tritons_autotuner() -> None:
    """It prunes the configs and then times those that are left. To time nothing, we prune them to one."""
    prune, time = Autotuner.prune_configs, Autotuner._bench
    rivals, timings = WeakKeyDictionary[Autotuner, list[Config]](), WeakKeyDictionary[Autotuner, dict]()

    def prune_configs(tuner: Autotuner, keywords: dict[str, object]) -> list[Config]:
        configs, mode = list(prune(tuner, keywords)), selection().autotune
        if not knobs.runtime.interpret:  # Triton's interpreter has no builds to compare.
            rivals[tuner], timings[tuner] = configs, {}
        if mode == "full" or "warmup" not in keywords or not configs:  # Only a launch has this keyword.
            return configs
        if mode == "each" and not keywords["warmup"]:
            runs = {str(config): partial(_run, tuner, keywords, config) for config in configs}
            check_each(tuner.base_fn.__name__, runs, tuner.nargs | keywords)
        return [first_that_fits(configs, partial(_run, tuner, keywords | {"warmup": True}))]

    def bench(tuner: Autotuner, *args: object, config: Config, **keywords: object) -> list[float]:
        from tt_opt.triton_plugin.timing import Contest

        if selection().autotune != "full":
            return [0.0, 0.0, 0.0]
        if config not in rivals.get(tuner, ()):  # A subclass prunes in its own way, or a program asks by itself.
            return time(tuner, *args, config=config, **keywords)
        if not timings[tuner]:
            compile = partial(_run, tuner, keywords | {"warmup": True})
            contest = Contest(tuner, compile, lambda config: time(tuner, *args, config=config, **keywords))
            timings[tuner] = contest.timings(rivals[tuner], tuner.nargs | keywords)
        if config is rivals[tuner][-1]:
            del rivals[tuner]
        return timings[tuner][config]

    Autotuner.prune_configs, Autotuner._bench = prune_configs, bench


def _run(tuner: Autotuner, keywords: Arguments, config: Config) -> CompiledKernel:
    keywords = {**keywords, **config.all_kwargs()}
    if config.pre_hook:  # It may set the blocks of descriptors, so even a compilation needs it.
        config.pre_hook(tuner.nargs | keywords)
    return tuner.fn.run(*tuner.nargs.values(), **keywords)
