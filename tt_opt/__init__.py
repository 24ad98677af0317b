"""The Triton compiler in Python. docs/python.md describes the public names, which are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tt_opt.compiler import run_passes
    from tt_opt.ir.diagnostics import CompileError
    from tt_opt.passes.registry import register_pass
    from tt_opt.runtime.arguments import ArgumentError, LaunchError
    from tt_opt.runtime.kernel import Kernel, compile, tune
    from tt_opt.runtime.library import load
    from tt_opt.syntax import parse, print_module, verify
    from tt_opt.targets.options import Options
    from tt_opt.triton_plugin.activation import activate

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "CompileError",
    "Kernel",
    "LaunchError",
    "Options",
    "activate",
    "compile",
    "load",
    "parse",
    "print_module",
    "register_pass",
    "run_passes",
    "tune",
    "verify",
]

_HOMES = {
    "ArgumentError": "runtime.arguments",
    "CompileError": "ir.diagnostics",
    "Kernel": "runtime.kernel",
    "LaunchError": "runtime.arguments",
    "Options": "targets.options",
    "activate": "triton_plugin.activation",
    "compile": "runtime.kernel",
    "load": "runtime.library",
    "parse": "syntax",
    "print_module": "syntax",
    "register_pass": "passes.registry",
    "run_passes": "compiler",
    "tune": "runtime.kernel",
    "verify": "syntax",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tt_opt' has no attribute '{name}'")
    return getattr(import_module(f"tt_opt.{_HOMES[name]}"), name)
