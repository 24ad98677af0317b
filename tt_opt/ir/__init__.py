"""The IR itself: its graph, types, attributes, locations and diagnostics, and the means to change it."""

from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.rewriter import Rewriter, pattern, rewrite
from tt_opt.ir.types import Type

__all__ = ["Block", "Builder", "CompileError", "Op", "Region", "Rewriter", "Type", "Value", "pattern", "rewrite"]
