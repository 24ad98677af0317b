"""tt-lit in a user's own folder."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tt_opt.tools.lit.run_lines import run_shell

TWO_FUNCTIONS = """
// The author's words.
tt.func @first(%p: !tt.ptr<f32>, %n: i32) {
  %i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %ps = tt.splat %p : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
  %at = tt.addptr %ps, %i : tensor<128x!tt.ptr<f32>>, tensor<128xi32>
  %one = arith.constant 1 : i32
  scf.for %k = %one to %n step %one : i32 {
    %x = tt.load %at : tensor<128x!tt.ptr<f32>>
    %y = arith.addf %x, %x : tensor<128xf32>
    tt.store %at, %y : tensor<128x!tt.ptr<f32>>
  }
  tt.return
}

// CHECK: stale
tt.func @second(%p: !tt.ptr<i32>, %x: i32) {
  tt.store %p, %x : !tt.ptr<i32>
  tt.return
}
"""


def lit_run(*paths):
    return run_shell(f"tt-lit run -j1 {' '.join(paths)}")


def llvm_filecheck():
    if not (triton := importlib.util.find_spec("triton")):
        pytest.skip("LLVM's FileCheck comes with Triton")
    return Path(triton.origin).with_name("FileCheck")


def test_run_needs_no_configuration_and_leaves_nothing_behind(scratch):
    os.makedirs("my tests/deeper")
    Path("my tests/kernel.ttir").write_text("no RUN line here")
    Path("my tests/deeper/parts.mlir").write_text(
        "// RUN: split-file %s %t\n"
        "// RUN: tt-opt %t/good.mlir | FileCheck %s\n// RUN: not tt-opt %t/bad.mlir\n"
        "// CHECK: @good\n//--- good.mlir\ntt.func @good() { tt.return }\n//--- bad.mlir\nnonsense\n"
    )
    Path("my tests/fails.test").write_text("RUN: echo this | FileCheck %s\nCHECK: that\n")
    done = lit_run("'my tests'")
    assert done.returncode == 1
    assert re.findall(r"(?m)^(PASS|FAIL): tt-opt :: (\S+)", done.stdout) == [
        ("PASS", "deeper/parts.mlir"),
        ("FAIL", "fails.test"),
    ]
    assert sorted(path.name for path in Path("my tests").rglob("*")) == [
        "deeper",
        "fails.test",
        "kernel.ttir",
        "parts.mlir",
    ]


@pytest.mark.parametrize(
    ("command", "captured"),
    [
        ("tt-opt %s --convert-to-ttgpuir --mlir-print-debuginfo", "#[[BLOCKED]]"),
        ("tt-translate llvm %s --kernel first", "%[["),
        ("tt-translate ptx %s --kernel first", "%[[RD1"),
        ("tt-translate asm %s --arch x86-64-v3 --kernel first", ".L[["),
        ("tt-translate amdgcn %s --kernel first", ".L[["),
    ],
)
def test_update_writes_checks_that_hold_and_is_stable(tt, command, captured):
    test = Path("test.mlir")
    test.write_text(f"// RUN: {command} | FileCheck %s\n{TWO_FUNCTIONS}")
    tt("lit update test.mlir")
    text = test.read_text()
    assert re.search(r"(?s)// The author's words.\n.*CHECK-LABEL: [^\n]*first.*\ntt.func @first", text)
    assert captured in text
    assert "stale" not in text
    tt("lit update --check test.mlir")
    output = run_shell(command.replace("%s", "test.mlir")).stdout
    for filecheck in (llvm_filecheck(), Path(sys.executable).with_name("filecheck")):
        done = subprocess.run([filecheck, test], input=output, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[:2000]
    wrong = re.sub(r"add(f|\.rn|\.f32|ps|_f32)|fadd", "sub", output)
    assert subprocess.run([llvm_filecheck(), test], input=wrong, capture_output=True, text=True).returncode == 1


def test_update_shares_a_prefix_where_runs_agree(tt):
    runs = "// RUN: cat %s | tt-opt \\\n// RUN:   | FileCheck %s --check-prefixes=CHECK,PLAIN\n"
    runs += "// RUN: tt-opt %s --load-pass %S/examples/wrong_pass.py --add-to-subtract | FileCheck %s"
    Path("test.mlir").write_text(runs + TWO_FUNCTIONS)
    assert "differ in @first" in tt("lit update test.mlir", status=1).stderr
    Path("test.mlir").write_text(f"{runs} --check-prefixes CHECK,WRONG{TWO_FUNCTIONS}")
    tt("lit update test.mlir")
    labels = re.findall(r"(\w+)-LABEL: tt.func @(\w+)", Path("test.mlir").read_text())
    assert labels == [("PLAIN", "first"), ("WRONG", "first"), ("CHECK", "second")]
    assert lit_run("test.mlir").returncode == 0


def test_checks_of_a_message_survive_the_lines_that_they_add(tt):
    Path("test.mlir").write_text("// RUN: not tt-opt %s 2>&1 | FileCheck %s\n[[nonsense]] {{\n")
    tt("lit update test.mlir")
    assert str(Path.cwd()) not in Path("test.mlir").read_text()
    Path("test.mlir").write_text("\n" + Path("test.mlir").read_text())
    assert lit_run("test.mlir").returncode == 0


@pytest.mark.parametrize(("run", "message"), [("", "no RUN line"), ("// RUN: false | FileCheck %s", "with status 1")])
def test_update_leaves_the_file_alone_if_it_cannot_run(tt, run, message):
    Path("test.mlir").write_text(run + TWO_FUNCTIONS)
    assert message in tt("lit update test.mlir", status=1).stderr
    assert Path("test.mlir").read_text() == run + TWO_FUNCTIONS
