"""IR as text: reading, checking and printing it."""

from tt_opt.syntax.files import read_source
from tt_opt.syntax.parser import parse
from tt_opt.syntax.printer import print_module
from tt_opt.syntax.verifier import verify

__all__ = ["parse", "print_module", "read_source", "verify"]
