"""The flags by which `tt-opt` and `tt-translate` print IR, and show the work of each pass on standard error."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import with_options
from tt_opt.compiler.runner import Observer
from tt_opt.dialects.builtin import Module
from tt_opt.passes import registry
from tt_opt.syntax import parse, print_module
from tt_opt.tools import observers

watch_options = with_options(
    click.option("--print-changed", is_flag=True, help="Show a diff for each pass that changes the IR."),
    click.option("--mlir-print-ir-before", multiple=True, metavar="PASS", help="Show the IR before this pass."),
    click.option("--mlir-print-ir-after", multiple=True, metavar="PASS", help="Show the IR after this pass."),
    click.option("--mlir-print-ir-before-all", is_flag=True, help="Show the IR before each pass."),
    click.option("--mlir-print-ir-after-all", is_flag=True, help="Show the IR after each pass."),
    click.option("--mlir-print-ir-after-failure", is_flag=True, help="Show the IR as a failure leaves it."),
    click.option("--mlir-print-ir-after-change", is_flag=True, help="Of the IR after passes, show only what is new."),
    click.option("--mlir-print-ir-module-scope", is_flag=True, hidden=True),  # We always show the whole module.
    click.option("--mlir-print-op-generic", is_flag=True, help="Print ops in generic form."),
    click.option("--mlir-print-debuginfo", is_flag=True, help="Print source locations."),
    click.option(
        "--mlir-print-local-scope", is_flag=True, help="Print layouts and locations in place, without aliases."
    ),
    click.option("--strip-debuginfo", is_flag=True, help="Drop the input's source locations."),
    click.option("--mlir-timing", is_flag=True, help="Show the time that each pass takes."),
)


class Watch:
    """The observers that `watch_options` ask for. A flag that the command lacks is off."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._flags = flags
        self.timer = observers.Timer()
        self._dumper = observers.Dumper(
            self.print,
            terminal.show,
            before=self._selection("before"),
            after=self._selection("after"),
            only_changes=bool(flags.get("mlir_print_ir_after_change")),
        )
        self.observers: list[Observer] = [self.timer] if flags.get("mlir_timing") else []
        if self._dumper.before_these or self._dumper.after_these or flags.get("mlir_print_ir_after_failure"):
            self.observers.append(self._dumper)
        if flags.get("print_changed"):
            self.observers.append(observers.Differ(self.print, terminal.show_diff))

    def _selection(self, moment: str) -> set[str]:
        lists = self._flags.get(f"mlir_print_ir_{moment}", ())
        entries = [registry.find(name.strip().lstrip("-")) for names in lists for name in names.split(",")]
        for entry in entries:
            if not isinstance(entry, registry.PassInfo):
                listing = f"tt-opt --{entry.flag} --print-pipeline"
                raise click.UsageError(f"--{entry.flag} is a stage; name one of the passes that `{listing}` shows")
        only_changes = not entries and self._flags.get(f"mlir_print_ir_{moment}_change")
        every = {observers.EVERY_PASS} if only_changes or self._flags.get(f"mlir_print_ir_{moment}_all") else set()
        return every | {entry.flag for entry in entries}

    def restyled(self, text: str) -> str:
        """A stage's text from a compilation, which always has its locations."""
        is_usual = not (self._flags.get("mlir_print_op_generic") or self._flags.get("mlir_print_local_scope"))
        return text if is_usual else self.print(parse(text), debuginfo=True)

    def print(self, module: Module, *, debuginfo: bool = False) -> str:
        return print_module(
            module,
            generic=self._flags.get("mlir_print_op_generic", False),
            debuginfo=debuginfo or self._flags.get("mlir_print_debuginfo", False),
            version=self._flags.get("syntax"),
            aliases=not self._flags.get("mlir_print_local_scope"),
        )

    @contextmanager
    def compilation(self) -> Iterator[None]:
        """Around the work on one module."""
        self._dumper.forget_module()
        try:
            yield
        except Exception:
            if self._flags.get("mlir_print_ir_after_failure"):
                self._dumper.dump_failure()
            raise

    def conclude(self) -> None:
        for flag in self._dumper.never_run():
            terminal.show(f"warning: --{flag} did not run, so no IR is shown for it")
        if self._flags.get("mlir_timing"):
            terminal.show(self.timer.table())
