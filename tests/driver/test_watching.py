"""What the commands show of each pass, and of a compilation that fails."""

import re
from pathlib import Path

import pytest

from tt_opt.tools.changes import unified

ADD = "examples/add.ttir"
TWICE = """tt.func @f(%arg0: i32, %arg1: i32) -> i32 {
  %0 = arith.addi %arg0, %arg1 : i32
  %1 = arith.addi %arg0, %arg1 : i32
  %2 = arith.muli %0, %1 : i32
  %3 = arith.subi %2, %0 : i32
  %4 = arith.subi %3, %2 : i32
  tt.return %4 : i32
}
"""


def changed(lines):
    return [" ".join(line.split()) for line in lines if line.startswith(("+", "-"))]


def write_pass(body):
    Path("mine.py").write_text(f"import tt_opt\n@tt_opt.register_pass('mine')\ndef run(module, options):\n    {body}\n")


def test_a_diff_leaves_out_renumbered_lines(tt):
    assert changed(tt("opt - --cse --print-changed", input=TWICE).stderr.splitlines()) == [
        "- %1 = arith.addi %arg0, %arg1 : i32",
        "- %2 = arith.muli %0, %1 : i32",
        "+ %1 = arith.muli %0, %0 : i32",
    ]


def test_a_diff_shows_swapped_operands_but_not_their_users():
    swapped = TWICE.replace("subi %2, %0", "subi %0, %2")
    assert changed(unified(TWICE.splitlines(), swapped.splitlines())) == [
        "- %3 = arith.subi %2, %0 : i32",
        "+ %3 = arith.subi %0, %2 : i32",
    ]


def test_a_diff_shows_a_moved_op_but_not_its_users():
    old = ["%0 = a", "%1 = b", "%2 = c", "use %0, %1, %2"]
    assert changed(unified(old, ["%0 = c", "%1 = a", "%2 = b", "use %1, %2, %0"])) == ["+%0 = c", "-%2 = c"]


def test_a_diff_compares_what_aliases_stand_for():
    old = ["#a = #x<1>", "#a1 = #x<2>", "first #a", "second #a1"]
    assert not list(unified(old, ["#a = #x<2>", "#a1 = #x<1>", "first #a1", "second #a"]))
    assert "+first #a" in unified(old, ["#a = #x<3>", *old[1:]])


@pytest.mark.parametrize("command", [f"opt {ADD} --make-ttgir", f"translate ttgir {ADD}"])
def test_dumps_of_chosen_passes_with_diffs_and_times(tt, command):
    tt(command)  # What the cache holds must not stand in.
    chosen = "--mlir-print-ir-before=inline --mlir-print-ir-after=tritongpu-coalesce,dot-to-fma"
    errors = tt(f"{command} {chosen} --print-changed --mlir-timing").stderr
    assert set(re.findall(r"IR Dump (\w+ \S+)", errors)) == {"Before --inline", "After --coalesce"}
    assert "warning: --dot-to-fma did not run" in errors
    assert "// ----- after --coalesce -----" in errors
    assert re.search(r"ms .*% +--coalesce\n(.*\n)*.*Total", errors)
    assert "did you mean 'coalesce'" in tt(f"{command} --mlir-print-ir-after=coalese", status=2).stderr
    assert "is a stage" in tt(f"{command} --mlir-print-ir-after=make-ttir", status=2).stderr


@pytest.mark.parametrize(
    ("body", "heading", "message"),
    [
        ("raise module.error('no luck')", "--mine Failed", "no luck"),
        ("1 / 0", "--mine Failed", "ZeroDivisionError"),
        ("module.kernel().body.terminator.erase()", "--mine", "the IR was valid until"),
    ],
)
def test_a_failing_pass_leaves_a_dump_and_a_report(tt, body, heading, message):
    write_pass(body)
    flags = "--load-pass mine.py --cse --mine --mlir-print-ir-after-failure --report page.html -o out"
    errors = tt(f"opt {ADD} {flags}", status=1).stderr
    assert re.findall(r"IR Dump After (.*) \(", errors) == [heading]
    page = Path("page.html").read_text()
    assert all(text in page for text in (message, "<b>--cse</b>", "<b>--mine</b>", "arith.addf"))
    assert not Path("out").exists()


@pytest.mark.parametrize("command", ["opt", "translate ptx", "translate so"])
def test_the_report_of_input_that_does_not_parse(tt, command):
    Path("bad.ttir").write_text(TWICE.replace("%3, %2", "%3, %lost"))
    assert tt(f"{command} bad.ttir -o out --report page.html", status=1).stderr.count("error:") == 1
    assert all(text in Path("page.html").read_text() for text in ("bad.ttir:6:", "arith.muli"))


def test_the_report_of_a_failure_after_the_passes(tt):
    call = '%y = tt.extern_elementwise %x {libname = "", libpath = "", pure = false, symbol = "absent"} : (f32) -> f32'
    Path("k.ttir").write_text(
        f"tt.func @k(%p: !tt.ptr<f32>, %x: f32) {{\n{call}\ntt.store %p, %y : !tt.ptr<f32>\ntt.return\n}}"
    )
    errors = tt("translate ptx k.ttir --report page.html --mlir-print-ir-after-failure", status=1).stderr
    assert errors.count("IR Dump After") == 1
    page = Path("page.html").read_text()
    assert re.search(r'class="failure">.*error: .*absent', page)
    assert "ttg.num-warps" in page.partition("IR up to the failure")[2]


def test_local_scope_has_no_aliases_and_reads_back(tt):
    command = f"opt {ADD} --convert-to-ttgpuir --mlir-print-debuginfo"
    text = tt(f"{command} --mlir-print-local-scope").stdout
    assert not re.search("#blocked|#loc", text)
    assert tt("opt - --mlir-print-debuginfo", input=text).stdout == tt(command).stdout


def test_strip_debuginfo(tt):
    assert "kernels.py" in tt(f"opt {ADD} --mlir-print-debuginfo").stdout
    assert set(re.findall(r"loc\((?!#loc)(.*)\)", tt(f"opt {ADD} -strip-debuginfo --mlir-print-debuginfo").stdout)) == {
        "unknown"
    }


def test_tt_translate_prints_as_tt_opt_does(tt):
    text = tt(f"translate ttgir {ADD} --mlir-print-local-scope").stdout
    assert "#ttg.blocked" in text and "kernels.py" in text and not re.search("#blocked|#loc", text)
    assert "kernels.py" in tt(f"translate ptx {ADD}").stdout
    assert "kernels.py" not in tt(f"translate ptx {ADD} --strip-debuginfo").stdout


def test_dumps_only_after_a_change(tt):
    errors = tt("opt - --licm --cse --cse --mlir-print-ir-after-change", input=TWICE).stderr
    assert re.findall(r"IR Dump After (\S+)", errors) == ["--cse"]


def test_a_part_with_only_comments_is_an_empty_module(tt):
    output = tt("opt - --split-input-file --cse", input=f"// RUN: nothing\n// -----\n{TWICE}// -----\n").stdout
    assert re.findall(r"module|@f|// -----", output) == ["module", "// -----", "module", "@f", "// -----", "module"]


def test_enable_refuses_a_pass_that_no_stage_would_run(tt):
    write_pass("pass")
    assert "has no place in a stage" in tt(f"opt {ADD} --load-pass mine.py --make-ttir --enable mine", status=2).stderr
