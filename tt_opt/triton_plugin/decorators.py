"""Shorter ways through `triton.heuristics` and `triton.autotune`, which take longer than a launch itself.

Both run at every launch, and a library's kernels have dozens of arguments.
"""

from typing import Any

from triton.runtime import Autotuner, Config, Heuristics


def shorten() -> None:
    tune_and_run = Autotuner.run

    def run(tuner: Autotuner, *args: object, **keywords: object) -> object:
        config = _chosen(tuner, args, keywords) if len(tuner.configs) > 1 else None
        if config is None or config.pre_hook:
            return tune_and_run(tuner, *args, **keywords)
        tuner.best_config = config
        return tuner.fn.run(*args, **keywords, **config.all_kwargs())

    Autotuner.run, Heuristics.run = run, _run_with_heuristics


def _chosen(tuner: Autotuner, args: tuple[object, ...], keywords: dict[str, object]) -> Config | None:
    """Triton files a choice under the values that `key` names, and then the types of the tensors as they were given."""
    given: dict[str, Any] = dict(zip(tuner.arg_names, args), **keywords)
    values = [given[name] for name in tuner.keys if name in given and name in tuner.arg_names]
    types = [str(value.dtype) for value in given.values() if hasattr(value, "dtype")]
    return tuner.cache.get((*values, *types))


def _run_with_heuristics(kernel: Heuristics, *args: object, **keywords: object) -> object:
    given = dict(zip(kernel.arg_names, args), **keywords)
    for name, rule in kernel.values.items():
        given[name] = keywords[name] = rule(given.copy())
    return kernel.fn.run(*args, **keywords)
