"""tt-translate and tt-run."""

import ctypes
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from tt_opt.tools.lit.run_lines import run_shell

ADD = "examples/add.ttir"
ARGS = "--grid 1 --arg=x.npy --arg=x.npy --arg=out.npy"


def storing(name, number):
    return f"""
tt.func public @{name}(%p: !tt.ptr<i32>) {{
  %x = tt.call @helper() : () -> i32
  tt.store %p, %x : !tt.ptr<i32>
  tt.return
}}
tt.func private @helper() -> i32 attributes {{noinline = true}} {{
  %x = arith.constant {number} : i32
  tt.return %x : i32
}}"""


@pytest.fixture(autouse=True)
def arrays(scratch):
    np.save("x.npy", np.arange(8, dtype=np.float32).reshape(2, 4))
    np.save("out.npy", np.zeros(8, np.float32))


@pytest.mark.parametrize(
    ("format", "sign"),
    [
        ("ttir", b"tt.func"),
        ("ttgir", b'"cuda:90"'),
        ("ttcir", b"ttc."),
        ("llvm", b"ptx_kernel"),
        ("llvm --arch x86-64-v3", b"x86_64"),
        ("ptx", b".target sm_90"),
        ("cubin", b"\x7fELF"),
        ("amdgcn", b"gfx942"),
        ("hsaco", b"\x7fELF"),
        ("asm --arch neoverse-v1", b"fadd"),
        ("so", b"\x7fELF"),
    ],
)
def test_each_format_goes_to_standard_output(tt, format, sign):
    assert sign in tt(f"translate {format} -", input=Path(ADD).read_text()).stdout_bytes


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"ptxx {ADD}", "did you mean 'ptx'?"),
        (f"ptx {ADD} --arch gfx942", "gfx942 has no 'ptx' output"),
        (f"ptx {ADD} {ADD}", "need --output-dir"),
        (f"ptx {ADD} {ADD} --output-dir d", "would both be written"),
        (f"ptx {ADD} --arch sm_80,sm_90", "several architectures"),
        (f"ptx {ADD} -o same --metadata same", "the same file"),
        (f"ttir {ADD} --metadata m.json", "describes machine code"),
    ],
)
def test_wrong_usage(tt, words, message):
    assert message in tt(f"translate {words}", status=2).stderr


def test_all_outputs_are_written_or_none(tt):
    Path("add.so").write_text("old")
    tt(f"translate so {ADD} -o add.so --metadata nowhere/add.json", status=1)
    assert (Path("add.so").read_text(), Path("add.h").exists()) == ("old", False)
    tt(f"translate so {ADD} -o add.so --metadata add.json --prefix my_")
    assert "int my_add(" in Path("add.h").read_text()
    assert [entry["type"] for entry in json.loads(Path("add.json").read_text())["parameters"]] == ["*fp32"] * 3 + [
        "i32"
    ]


def test_many_files_compile_in_parallel_and_a_bad_one_stops_no_other():
    for folder, text in {"a": storing("one", 1), "b": "nonsense", "c": storing("three", 3)}.items():
        os.mkdir(folder)
        Path(folder, "k.ttir").write_text(text)
    done = run_shell("tt-translate ptx ?/k.ttir -j 2 --output-dir out")
    assert done.returncode == 1
    assert "b/k.ttir:1:1: error:" in done.stderr
    assert "[3/3]" in done.stderr
    assert sorted(map(str, Path("out").rglob("*.ptx"))) == ["out/a/k.ptx", "out/c/k.ptx"]
    assert ".entry three" in Path("out/c/k.ptx").read_text()


def test_several_files_share_a_library_though_their_helpers_share_a_name(tt):
    Path("one.ttir").write_text(storing("one", 1))
    Path("two.ttir").write_text(storing("two", 2))
    tt("translate so one.ttir two.ttir -o both.so")
    library, cell = ctypes.CDLL(os.path.abspath("both.so")), ctypes.c_int()
    assert (library.one(1, 1, 1, ctypes.byref(cell)), cell.value) == (0, 1)
    assert (library.two(1, 1, 1, ctypes.byref(cell)), cell.value) == (0, 2)
    assert "two kernels are called 'one'" in tt("translate so one.ttir one.ttir -o both.so", status=1).stderr


def test_inspect_agrees_with_ptxas(tt):
    tt("translate cubin examples/matmul.ttir --arch sm_86 --num-warps 8 -o m.cubin --metadata m.json")
    facts, metadata = tt("translate inspect m.cubin").stdout, json.loads(Path("m.json").read_text())
    assert "target: sm_86\nkernel matmul\n  parameters: 8 bytes, 8 bytes, 8 bytes, 4 bytes, 4 bytes, 4 bytes" in facts
    assert "threads: 256 x 1 x 1" in facts
    assert f"registers: {metadata['registers']}\n" in facts


@pytest.mark.parametrize(
    ("words", "facts"),
    [
        ("hsaco --arch gfx1100", r"target: gfx1100\nkernel add\n  parameters: pointer, pointer, pointer, 4 bytes.*32"),
        ("so --arch neoverse-v1", r"target: aarch64\nneeded libraries: .*libc.so.6.*kernel add.*x_ptr: \*fp32"),
        ("so --arch sm_80,sm_90 -j1", r"exports: .*add.*kernel add for sm_80.*kernel add for sm_90"),
    ],
)
def test_inspect(tt, words, facts):
    tt(f"translate {words} {ADD} -o binary")
    assert re.search(facts, tt("translate inspect binary").stdout, re.DOTALL)
    whole = Path("binary").read_bytes()
    assert "cut short" in tt("translate inspect -", input=whole[: len(whole) // 2], status=1).stderr
    assert "not an ELF file" in tt(f"translate inspect {ADD}", status=1).stderr


@pytest.mark.parametrize("device", ["interp", "cpu", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_run_writes_each_buffer_and_leaves_its_inputs(tt, device):
    tt(f"run {ADD} --device {device} --grid 1 --arg=x.npy --arg=./x.npy --arg=x.npy --arg=6 --output-dir new/dir")
    assert sorted(os.listdir("new/dir")) == ["arg0.npy", "arg1.npy", "arg2.npy"]
    assert np.load("new/dir/arg1.npy").tolist() == [[0, 2, 4, 6], [8, 10, 6, 7]]
    assert np.load("x.npy").sum() == 28


def test_run_reads_any_byte_and_axis_order(tt):
    np.save("x.npy", np.asfortranarray(np.load("x.npy")).astype(">f4"))
    assert tt(f"run {ADD} {ARGS} --arg=0x4").stdout == "arg2 = [0. 2. 4. 6. 0. 0. 0. 0.]\n"


def test_run_simulates_a_ptx_file(tt):
    tt(f"translate ptx {ADD} -o add.ptx --metadata add.json")
    assert "[0. 2. 4. 0." in tt(f"run add.ptx --metadata add.json --device sim {ARGS} --arg=3").stdout
    assert "is not JSON" in tt(f"run add.ptx --metadata add.ptx --device sim {ARGS} --arg=3", status=1).stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "takes 4 arguments, not 3"),
        ("--arg=four", 2, "neither a number nor an .npy file"),
        ("--arg=4.5", 2, "must be an integer"),
        ("--arg=missing.npy", 1, "No such file"),
        (f"--arg={ADD}", 1, "is not an .npy file"),
        ("--arg=4 --grid 1,x", 2, "one to three integers"),
        ("--arg=4 --arch sm_90", 2, "does not run on the device 'cpu'"),
        ("--arg=9", 1, "wrote outside argument 2"),
        ("--arg=9 --device interp", 1, "out of bounds"),
    ],
)
def test_run_fails_without_writing(tt, words, status, message):
    assert message in tt(f"run {ADD} {ARGS} {words} --output-dir results", status=status).stderr
    assert not Path("results").exists()


def test_run_does_not_overwrite_an_input(tt):
    os.rename("out.npy", "arg2.npy")
    words = ARGS.replace("out.npy", "arg2.npy")
    assert "would overwrite" in tt(f"run {ADD} {words} --arg=4 --output-dir .", status=2).stderr


def test_a_kernel_that_crashes_gets_a_message():
    body = "%p = tt.int_to_ptr %a : i64 -> !tt.ptr<i64>\ntt.store %p, %a : !tt.ptr<i64>\ntt.return"
    Path("wild.ttir").write_text(f"tt.func @wild(%a: i64) {{ {body} }}")
    done = run_shell("tt-run wild.ttir --grid 64 --arg=8")
    assert done.returncode == 1
    assert "error: the kernel crashed with SIGSEGV" in done.stderr


def test_tile_ir_is_imported_before_it_is_interpreted(tt):
    tile = Path(__file__).parents[1] / "tile" / "samples" / "vector_add_ptr.mlir"
    assert "[0. 2. 4. 0." in tt(f"run {ARGS} --arg=3 --device interp --kernel vector_add_ptr", tile).stdout
    errors = tt("opt --load-pass examples/wrong_pass.py --add-to-subtract --check-by-execution", tile, status=1).stderr
    assert "--add-to-subtract changes the result" in errors
