"""One wrong line for each rule of the parser and the verifier. rules.txt has them."""

import re
from pathlib import Path

import pytest

from tt_opt.ir import CompileError
from tt_opt.syntax import parse
from tt_opt.syntax.strictness import reading_strictly
from tt_opt.syntax.triton_rules import verify_as_triton_does

PRELUDE, RULES = (Path(__file__).parent / "rules.txt").read_text(encoding="utf-8").split("\n=====\n")
ROWS = [line.split("  =>  ") for line in RULES.splitlines() if line and not line.startswith("//")]


def test_the_prelude_is_valid():
    assert parse(PRELUDE.replace("HERE", "")).function("f")


@pytest.mark.parametrize(("line", "message"), ROWS, ids=[re.sub(r"\W+", "-", message)[:50] for _, message in ROWS])
def test_rule(line, message):
    """A line that starts with `!!` is a whole file."""
    text = line[2:].replace("\\n", "\n") if line.startswith("!!") else PRELUDE.replace("HERE", line)
    with reading_strictly(), pytest.raises(CompileError) as caught:
        verify_as_triton_does(parse(text, "bad.mlir"))
    diagnostic = caught.value.diagnostic
    assert message in diagnostic.message
    if not line.startswith("!!"):
        assert diagnostic.position.line_text.strip() == line
