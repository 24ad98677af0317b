"""Importing this fills `CASES`."""

from cases import graphs, models, operators  # noqa: F401
from cases.common import CASES, Case, Work

__all__ = ["CASES", "Case", "Work"]
