"""tt-lsp on Python, asked through a client."""

import pytest
from lsprotocol import types

SOURCE = """\
import pathlib
import triton
import triton.language as tl

SCALE = print("noise") or pathlib.Path(__file__).with_suffix(".ran").touch() or 2.0


@triton.jit
def fetch(at):
    return tl.load(at)


# tt-opt: --signature '*fp32:16,*fp32:16'
# tt-opt: --signature BLOCK=1024 --arch sm_80
@triton.jit
def scale(x, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, fetch(x + i) * SCALE)  # 😀
"""


def test_remarks_come_on_request_and_then_with_each_save(editor, tmp_path):
    file = editor.open(tmp_path / "scale.py", "\ufeff" + SOURCE.replace("\n", "\r\n"))
    other = editor.open(tmp_path / "other.py", SOURCE)
    other.change(f"{SOURCE}\n")
    other.save()
    assert other.lenses() and other.actions("|i = tl") and not other.inlay_hints() and other.hover("|i = tl") == ""
    (lens,) = file.lenses()
    assert list(file.actions("|i = tl")) == [lens.command] and not file.actions("|return")

    file.run(lens.command)
    hints = [item for item in file.diagnostics() if "16 bytes at a time" in item.message]
    line = types.Range(file.place("|tl.store"), file.place("😀|"))
    assert hints and all((hint.range, hint.severity) == (line, types.DiagnosticSeverity.Hint) for hint in hints)
    assert any(hint.position == line.end and "16 bytes" in hint.label for hint in file.inlay_hints())
    assert (tmp_path / "scale.ran").exists()

    file.change(SOURCE.replace("tl.load", "tl.lode"))
    assert file.diagnostics() == [] and not file.inlay_hints()
    file.save()
    (error,) = file.diagnostics()
    assert "lode" in error.message and error.range.start == file.place("|return")
    assert not (tmp_path / "other.ran").exists()


def test_a_drafted_signature_compiles(editor, tmp_path):
    text = """\
import triton
import triton.language as tl

@triton.autotune([triton.Config({"BLOCK": 256})], key=[])
@triton.jit
def fill(X, stride, ROWS: tl.constexpr, TWICE: tl.constexpr, BLOCK: tl.constexpr, value=1.0):
    row = X + tl.program_id(0) * stride * ROWS
    tl.store(row + tl.arange(0, BLOCK), 2 * value if TWICE else value)

fill[(1,)](None, 0, ROWS=3)
"""
    file = editor.open(tmp_path / "fill.py", text)
    assert not file.lenses()
    (edit,) = file.actions("|row = ")[0].edit.changes[file.uri]
    assert edit.new_text == "# tt-opt: --signature 'X=*fp32:16, stride=i32:16, ROWS=3, TWICE=False'\n"
    assert edit.range.start == file.place("|@triton.autotune")
    file.change(text.replace("@triton.autotune", f"{edit.new_text}@triton.autotune"))
    file.run(file.lenses()[0].command)
    assert {item.severity for item in file.diagnostics()} == {types.DiagnosticSeverity.Hint}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("--arch sm_80", "--load-pass mine.py", "in the tt-opt comment: unrecognized arguments: --load-pass"),
        ('print("noise")', '__import__("os")._exit(3)', "compiling ended with status 3"),
    ],
)
def test_a_failure_is_shown_at_the_kernel(editor, tmp_path, old, new, message):
    file = editor.open(tmp_path / "scale.py", SOURCE.replace(old, new))
    file.run(file.lenses()[0].command)
    (error,) = file.diagnostics()
    assert message in error.message and error.range.start == file.place("|def scale")


def test_a_half_typed_file_has_no_kernels(editor, tmp_path):
    file = editor.open(tmp_path / "scale.py", SOURCE + "    tl.store(")
    assert not file.lenses() and not file.actions("|i = tl")
