"""tt-lsp on IR, asked through a client."""

from pathlib import Path

import pytest
from lsprotocol import types
from markdown_it import MarkdownIt
from support.lsp_client import Editor

from tt_opt.ir.limits import MAX_FILE_BYTES
from tt_opt.lsp.names import Names
from tt_opt.syntax import parse

ROOT = Path(__file__).parents[2]
KERNEL = """\
#row = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
#spread = #ttg.blocked<{sizePerThread = [1],
  threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "cuda:90"} {
  tt.func private @helper(%n: i32) -> i32 {
    tt.return %n : i32
  }
  tt.func public @copy(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) attributes {noinline = false} {
    %zero = arith.constant 0 : i32
    %step = arith.constant 128 : i32 // %zero is not used here
    %count = tt.call @helper(%n) : (i32) -> i32
    %i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32, #row>
    %ps = tt.splat %p : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>, #row>
    %at = tt.addptr %ps, %i : tensor<128x!tt.ptr<f32>, #row>, tensor<128xi32, #row>
    %x = tt.load %at : tensor<128x!tt.ptr<f32>, #row> loc(#inner)
    %y = ttg.convert_layout %x : tensor<128xf32, #row> -> tensor<128xf32, #spread>
    %r:2 = scf.for %k = %zero to %count step %step iter_args(%a = %zero, %b = %step) -> (i32, i32) : i32 {
      %t = arith.addi %a, %k : i32
      scf.yield %t, %b : i32, i32
    } loc(#loop)
    %t = arith.addi %r#0, %r#1 : i32
    tt.return
  }
}
#loop = loc("/elsewhere/pkg/kernel.py":2:4)
#call = loc("pkg/kernel.py":3:8)
#inner = loc(callsite("pkg/kernel.py":1:0 at #call))
"""


@pytest.fixture
def kernel(editor, tmp_path):
    file = editor.open(tmp_path / "kernel.ttgir", KERNEL)
    assert file.diagnostics() == []
    return file


def test_errors_come_and_go_as_one_types(kernel):
    kernel.change(KERNEL.replace("%a, %k", "%a, %kk"))
    (error,) = kernel.diagnostics()
    assert "%kk is not defined" in error.message and error.severity == types.DiagnosticSeverity.Error
    assert error.range == types.Range(kernel.place("|%kk"), kernel.place("%kk|"))
    kernel.change(KERNEL.replace("end = 128", "end = 64"))  # The verifier's, not the parser's.
    assert kernel.diagnostics()[0].range.start == kernel.place("|tt.make_range")
    kernel.close()
    assert kernel.diagnostics() == []


@pytest.mark.parametrize(
    ("use", "definition"),
    [
        ("tt.return |%n", "@helper(|%n: i32) ->"),
        ("@helper(|%n) :", "|%n: i32) attributes"),
        ("%a, %|k", "|%k = "),
        ("yield |%t", "|%t = arith.addi %a"),
        ("%t, |%b", "|%b = "),
        ("%b = %st|ep", "|%step = "),
        ("%r#|1", "|%r:2"),
        ("call @hel|per", "private |@helper"),
        ("f32, #spr|ead>", "|#spread = "),
    ],
)
def test_a_use_leads_to_the_definition_that_it_sees(kernel, use, definition):
    assert kernel.definition(use) == [kernel.place(definition)]


def test_uses_keep_to_their_scope_and_leave_out_comments(kernel):
    assert kernel.uses("|%zero = ") == [kernel.place("%k = |%zero"), kernel.place("%a = |%zero")]
    assert kernel.uses("|%n: i32) ->") == [kernel.place("tt.return |%n")]
    assert kernel.uses("|%t = arith.addi %r") == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/**/*.tt*ir")), ids=lambda path: path.name)
def test_the_names_are_those_that_the_parser_finds(path):
    text, named = path.read_text(), {}
    parse(text, named=named)
    names = Names(text)
    assert {name.start for name in names.all if name.scope and name.text[0] == "%"} == set(named)
    assert all(names.definition(name) for name in names.all if name.text[0] in "%^")


def test_blocks_may_be_named_before_they_are_defined(editor, tmp_path):
    text = "tt.func @f(%c: i32) {\n  cf.br ^next(%c : i32)\n^next(%v: i32):\n  cf.br ^next(%v : i32)\n}\n"
    file = editor.open(tmp_path / "blocks.mlir", text)
    assert file.definition("|^next(%c") == [file.place("|^next(%v:")]
    assert file.uses("|%c: i32") == [file.place("|%c :")] and file.uses("|%v:") == [file.place("|%v :")]


def test_a_value_shows_its_facts_and_its_layout(kernel):
    shown = kernel.hover("%ps, |%i")
    assert "range = [0, 127]" in shown and "contiguity = [128]" in shown and "T0:3  T1:0" in shown
    assert "divisibility = [16]" in kernel.hover("load |%at")
    assert "divisibility = [128]" in kernel.hover("%a, |%k")
    assert "%r#1 : i32\nvalue = 128" in kernel.hover("|%r#1") and "%r#0" not in kernel.hover("|%r#1")


@pytest.mark.parametrize("place", ["|#spread = ", "f32, |#spread>", "ten|sor<128xf32, #spread>"])
def test_a_layout_shows_its_picture(kernel, place):
    assert "T0:0  T1:0  T2:0" in kernel.hover(place)


def test_an_op_shows_its_cost_or_its_addresses(kernel):
    assert "for each thread" in kernel.hover("ttg.con|vert_layout")
    assert "base = %p, start = 0, strides = [1]" in kernel.hover("tt.lo|ad")


def test_the_python_line_is_found_beside_the_file(kernel, tmp_path):
    assert kernel.declaration("%x = tt.lo|ad") == []
    source = tmp_path / "pkg" / "kernel.py"
    source.parent.mkdir()
    source.write_text("x = tl.load(p)\nfor k in range(n):\nhelper()\n")
    frames = [(source.as_uri(), 1), (source.as_uri(), 3)]
    assert kernel.definition("tt.lo|ad") == kernel.definition("loc(|#inner)") == kernel.declaration("|%x = ") == frames
    assert kernel.definition("scf.|for") == [(source.as_uri(), 2)]
    assert "x = tl.load(p)\ncalled from pkg/kernel.py:3\n    helper()" in kernel.hover("layout |%x")


@pytest.mark.parametrize(
    "damage", ["%u = arith.add", "%u = ", "scf.if %zero {", 'tt.print "abc', "%u = tt.splat %n : ten"]
)
def test_a_half_typed_file_still_has_its_names_and_layouts(kernel, damage):
    kernel.change(KERNEL.replace("    %ps =", f"    {damage}\n    %ps ="))
    assert len(kernel.diagnostics()) == 1
    assert kernel.definition("%ps, |%i") == [kernel.place("|%i = ")]
    assert "tensor<128xi32" in kernel.hover("%ps, |%i")
    assert "T0:0  T1:0" in kernel.hover("f32, |#spread>")


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_positions_are_in_utf_16(editor, tmp_path, mark, newline):
    text = (
        f'{mark}tt.func @f(%a: i32 loc("😀\f\u2028"), %b: i32) {{\n  tt.print "😀" {{}} : %b : i32\n  tt.return\n}}\n'
    )
    text = text.replace("{}", "{hex = false, isSigned = array<i32: 0>}").replace("\n", newline)
    file = editor.open(tmp_path / "wide.ttir", text)
    assert file.diagnostics() == []
    assert file.definition(": |%b") == [file.place("|%b: ")]
    assert file.uses("|%b: ") == [file.place(": |%b")]
    file.change(text.replace(": %b", ": %c"))
    assert file.diagnostics()[0].range.start == file.place("|%c")


def test_each_section_of_a_log_stands_alone(editor, tmp_path):
    bodies = {"CSE": KERNEL, "Licm": KERNEL.replace("%a, %k", "%k, %q"), "Last": "llvm.func @f(%v: i32) {\n}\n"}
    log = "".join(f"// -----// IR Dump Before {name} (flag) //----- //\n{body}\n" for name, body in bodies.items())
    file = editor.open(tmp_path / "log.mlir", f"a line of the program's own\n{log}")
    (error,) = file.diagnostics()
    assert error.range.start == file.place("|%q")
    assert [place.line for place in file.definition("|%k, %q")] == [error.range.start.line - 1]
    assert file.hover("a li|ne") == ""
    outline = {section.name: [function.name for function in section.children] for section in file.outline()}
    assert outline["2: Before Licm"] == ["@helper", "@copy"] and len(outline) == 3


def test_a_lit_test_shows_only_the_errors_that_it_does_not_expect(editor, tmp_path):
    parts = [
        "// RUN: tt-opt --allow-unregistered-dialect",
        '"a.b"() : () -> ()',
        "x.y // expected-error {{unknown}}",
        "x.z",
    ]
    file = editor.open(tmp_path / "test.mlir", "\n// -----\n".join(parts))
    assert [error.range.start for error in file.diagnostics()] == [file.place("|x.z")]


def test_a_misspelt_attribute_is_a_warning(editor, tmp_path):
    text = "tt.func @f(%p: !tt.ptr<f32>) {\n %0 = tt.load %p {cahce = 2 : i32} : !tt.ptr<f32>\n tt.return\n}"
    (warning,) = editor.open(tmp_path / "misspelt.mlir", text).diagnostics()
    assert "did you mean 'cache'" in warning.message and warning.severity == types.DiagnosticSeverity.Warning


def test_a_file_past_the_limit_is_refused(editor, tmp_path):
    file = editor.open(tmp_path / "huge.mlir", "x" * (MAX_FILE_BYTES + 1))
    assert "larger than the limit" in file.diagnostics()[0].message and not file.outline()
    file.close()


def test_the_users_text_stays_text(editor, tmp_path):
    (tmp_path / "k.py").write_text("```` ![x](picture.png) <b>bold</b>\n")
    location = 'loc(callsite("k.py":1:0 at "\\0A````\\0A# [a](b)":1:0))'
    file = editor.open(tmp_path / "k.ttir", f"%0 = arith.constant 1 : i32 {location}\n")
    shown = file.hover("|%0")
    assert "<b>bold</b>" in shown and "\n# [a](b)" in shown
    assert {token.type for token in MarkdownIt().parse(shown)} == {"fence"}


def test_an_editor_may_count_in_utf_8_and_know_no_markdown(tmp_path):
    editor = Editor(types.ClientCapabilities(general=types.GeneralClientCapabilities(position_encodings=["utf-8"])))
    text = 'tt.func @f(%a: i32 loc("😀"), %b: i32) {\n  %c = arith.addi %b, %b : i32\n  tt.return\n}\n'
    file = editor.open(tmp_path / "wide.ttir", text)
    assert file.definition("addi |%b") == [types.Position(0, text.encode().index(b"%b"))]
    assert file.hover("addi |%b").startswith("%b : i32")
    editor.quit()
