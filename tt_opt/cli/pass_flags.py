"""A command whose flags are passes. click forgets the order of different options, so they are taken out first."""

from typing import TYPE_CHECKING

import click

from tt_opt.cli.command import Command
from tt_opt.cli.failures import PASS_FLAGS_KEY
from tt_opt.ir.diagnostics import suggestion
from tt_opt.passes import registry
from tt_opt.passes.invocations import pipeline_flags
from tt_opt.passes.triton_flags import COUNTERPARTS

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_PIPELINE = "--pass-pipeline"


class PassCommand(Command):
    """As in `mlir-opt`, a long option may be written with one dash."""

    names_passes = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = self._options(ctx)
        rest, flags = [], []
        words = iter(args)
        for word in words:
            spelling, equals, value = word.partition("=")
            name = spelling if spelling in own else f"--{spelling.lstrip('-')}"
            if word == "--":
                rest += [word, *words]
            elif word == "-" or not word.startswith("-"):
                rest.append(word)
            elif name not in own:
                flags.append(word)
            elif (name, value) == ("--verify-diagnostics", "only-expected"):
                rest += [name, "--only-expected"]
            elif own[name].is_flag:
                if value not in ("false", "0"):
                    rest.append(name if value in ("", "true", "1") else f"{name}={value}")
            elif (argument := value if equals else next(words, None)) is None:
                rest.append(name)
            elif name == _PIPELINE:
                flags.append(f"{name}={argument}")
            else:
                rest += [name, argument]
        ctx.meta[PASS_FLAGS_KEY] = flags
        ctx.allow_extra_args = True  # A word too many is most often the value of a mistyped flag; it is reported later.
        return super().parse_args(ctx, rest)

    def _options(self, ctx: click.Context) -> dict[str, click.Option]:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        return {name: option for option in options for name in (*option.opts, *option.secondary_opts)}

    def pass_flags(self, ctx: click.Context) -> list[str]:
        """The passes that the command line names, in its order."""
        flags = []
        for flag in ctx.meta[PASS_FLAGS_KEY]:
            spelling, _, value = flag.partition("=")
            if spelling == _PIPELINE:
                flags += pipeline_flags(value)
            elif spelling.lstrip("-") in (*registry.spellings(), *COUNTERPARTS):
                flags.append(flag)
            else:
                known = [*registry.spellings(), *COUNTERPARTS, *(name.lstrip("-") for name in self._options(ctx))]
                hint = suggestion(spelling.lstrip("-"), known, "--") or "; --list-passes shows the passes"
                raise click.UsageError(f"no pass or option is called '{spelling}'{hint}")
        if ctx.args:
            words = " ".join([ctx.params["file"], *ctx.args])
            raise click.UsageError(f"one file is read, not '{words}'; a pass takes its value after '=': --pipeline=3")
        return flags

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        flags = dict.fromkeys(map(registry.flag_of, registry.spellings()))
        entries = [registry.find(flag) for flag in flags if incomplete and f"--{flag}".startswith(incomplete)]
        passes = [CompletionItem(f"--{entry.flag}", help=entry.summary) for entry in entries]
        return super().shell_complete(ctx, incomplete) + passes
