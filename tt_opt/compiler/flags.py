"""What a list of flags asks for, those of `triton-opt` that we have no pass for included."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tt_opt.compiler.planning import aimed_at
from tt_opt.ir.diagnostics import Diagnostic, report
from tt_opt.passes.invocations import TRUTH, Invocation, invocation_of, options_of, split_flag
from tt_opt.passes.registry import PipelineError, spellings
from tt_opt.passes.triton_flags import (
    COUNTERPARTS,
    IGNORED_OPTIONS,
    RESPELLED_OPTIONS,
    TARGET_OPTIONS,
    Counterpart,
    Outcome,
)
from tt_opt.targets.options import Options


class Wanted(NamedTuple):
    steps: list[Invocation]
    options: Options
    lowers_for: str | None  # The family for which the result then becomes LLVM IR.


def read_flags(flags: Iterable[str], options: Options) -> Wanted:
    """For checked options. Whatever is not done as it was asked gets a message."""
    reader = _Reader(options)
    parts = [split_flag(flag) for flag in flags]
    will_lower = any(_outcome_of(spelling) is Outcome.LOWERS for spelling, _ in parts)
    for spelling, words in parts:
        if not (will_lower and _outcome_of(spelling) is Outcome.PART_OF_LOWERING):
            reader.read(spelling, words)
    return Wanted(reader.steps, reader.options, reader.lowers_for)


def _counterpart(spelling: str) -> Counterpart | None:
    """A user may have written the pass that we lack."""
    return None if spelling in spellings() else COUNTERPARTS.get(spelling)


def _outcome_of(spelling: str) -> Outcome | None:
    return other.outcome if (other := _counterpart(spelling)) else None


def _name_of(word: str) -> str:
    return word.partition("=")[0].replace("_", "-")


class _Reader:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.steps: list[Invocation] = []
        self.lowers_for: str | None = None

    def read(self, spelling: str, words: Sequence[str]) -> None:
        other = _counterpart(spelling)
        if other is None:
            self._add(spelling, [spelling], words)
        elif other.outcome is Outcome.REFUSED:
            raise PipelineError(f"tt-opt has no --{spelling}: {other.instead}")
        elif other.outcome is Outcome.RUNS:
            ours = " ".join(f"--{flag}" for flag in other.passes)
            report(Diagnostic("note", f"--{spelling} runs {ours}: {other.instead}"))
            self._add(spelling, other.passes, words)
        elif other.outcome is Outcome.LOWERS:
            if left := list(self._without_tritons(spelling, words)):
                raise PipelineError(f"--{spelling} has no option '{left[0]}'")
            self.lowers_for = other.target
        else:
            report(Diagnostic("warning", f"--{spelling} is skipped: {other.instead}"))

    def _add(self, spelling: str, passes: Sequence[str], words: Sequence[str]) -> None:
        """The options are for the first of the passes."""
        declared = options_of(passes[0])
        words = [word if _name_of(word) in declared else RESPELLED_OPTIONS.get(word, word) for word in words]
        own = [word for word in words if _name_of(word) in declared]
        own += self._without_tritons(spelling, [word for word in words if word not in own])
        steps = [invocation_of(passes[0], own), *map(Invocation, passes[1:])]
        if self.lowers_for:
            report(Diagnostic("note", f"--{spelling} is skipped: the module is LLVM IR by then, which LLVM optimises"))
        else:
            self.steps += steps

    def _without_tritons(self, spelling: str, words: Iterable[str]) -> Iterator[str]:
        """Deal with the options that only Triton's passes have, and give the others."""
        for word in words:
            name, value = _name_of(word), word.partition("=")[2].strip("'\"")
            if name in TARGET_OPTIONS and value:
                self.options = aimed_at(self.options, TARGET_OPTIONS[name] + value, spelling)
            elif name == "ftz" and value.lower() in TRUTH:
                self.options = self.options._replace(enable_reflect_ftz=TRUTH[value.lower()])
            elif ignored := IGNORED_OPTIONS.get(name):
                if not word.endswith("=") and value.lower() not in ignored.harmless:
                    report(Diagnostic("note", f"--{spelling} ignores {word}: {ignored.instead}"))
            elif name not in TARGET_OPTIONS:
                yield word
