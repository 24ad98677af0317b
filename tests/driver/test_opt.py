"""tt-opt's flags, and how it fails."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.corpus_cases import case

from tt_opt import parse

ADD = "examples/add.ttir"
BAD = "tt.func @f(%x: i32) {\n  %y = arith.addi %x, %z : i32\n  tt.return\n}\n"

# The spellings that scripts outside the project rely on.
PROMISED = """make-ttir inline rewrite-tensor-pointer canonicalize combine reorder-broadcast cse licm symbol-dce
loop-unroll make-ttgir convert-to-ttgpuir coalesce f32-dot-tc plan-cta remove-layout-conversions
optimize-thread-locality accelerate-matmul optimize-dot-operands optimize-descriptor-encoding fuse-nested-loops
combine-tensor-select-and-if hopper-warpspec assign-latencies schedule-loops pipeline=3 prefetch wgmma-prefetch
coalesce-async-copy tma-lowering reduce-data-duplication reorder-instructions fence-insertion lower-mma
optimize-accumulator-init hoist-tmem-alloc promote-lhs-to-tmem warp-specialize optimize-partition-warps
remove-tmem-tokens optimize-tmem-layouts interleave-tmem make-ttcir scalarize convert-memory-ops convert-pointer-ops
convert-elementwise-ops convert-dot-op convert-reduction-op convert-control-flow-ops convert-atomic-ops
make-target-ttcir cpu-canonicalize optimize-masks dot-to-ukernel=onednn dot-to-ukernel=xsmm dot-to-amx dot-to-fma
dot-to-generic convert-unsupported-ops decompose-fp-conversions ukernels-to-calls lower-vectors math-to-veclib
tile-to-ttir"""


@pytest.mark.parametrize("flag", PROMISED.split())
def test_each_promised_pass_runs_alone_on_ttir_and_its_output_reads_back(tt, flag):
    output = tt(f"opt examples/matmul.ttir --{flag} --verify-each").stdout
    assert tt("opt -", input=output).stdout == output


def test_passes_run_in_order_and_may_repeat(tt):
    pipeline = tt("opt --print-pipeline --cse -triton-licm --pass-pipeline builtin.module(tt.func(inline),cse) --cse")
    assert pipeline.stdout.split() == ["--cse", "--licm", "--inline", "--cse", "--cse"]


@pytest.mark.parametrize("spelling", ["--pipeline=4", "-tritongpu-pipeline=num-stages=4", "--pipeline={num-stages=4}"])
def test_a_pass_first_runs_what_it_needs(tt, spelling):
    result = tt(f"opt examples/matmul.ttir --print-pipeline {spelling}")
    passes = result.stdout.split()
    assert passes[-1] == "--pipeline=4"
    assert any(flag.startswith("--convert-to-ttgpuir") for flag in passes)
    assert "note: --pipeline first runs" in result.stderr


def test_ttir_passes_that_a_later_pass_needs_run_while_the_ir_is_ttir(tt):
    passes = tt("opt --print-pipeline --coalesce --pipeline=3").stdout.split()
    assert passes.index("--inline") < passes.index("--convert-to-ttgpuir") < passes.index("--coalesce")


def test_nothing_is_added_for_ir_of_the_right_stage_and_a_cpu_pass_is_skipped(tt):
    ttgir = tt(f"opt {ADD} --convert-to-ttgpuir").stdout
    result = tt("opt - --print-pipeline --coalesce --dot-to-fma", input=ttgir)
    assert result.stdout == "--coalesce\n"
    assert "warning: --dot-to-fma is skipped" in result.stderr


def test_disable_leaves_a_pass_out_of_its_stage(tt):
    assert "--licm" in tt("opt --make-ttir --print-pipeline").stdout
    assert "--licm" not in tt("opt --make-ttir --print-pipeline --disable licm,cse").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--coalese", "did you mean '--coalesce'?"),
        ("--verify-ech", "did you mean '--verify-each'?"),
        ("--pipeline=three", "must be an integer"),
        ("--pipeline=depth=3", "has no option 'depth'"),
        ("--cse=1", "takes no options"),
        ("--pass-pipeline=builtin.module(cse", "do not match"),
        ("--make-ttgir --num-warps 3", "power of two"),
        ("--make-ttgir --arch sm_91", "unknown GPU 'sm_91'"),
        ("--arch znver44", "did you mean 'znver4'?"),
        ("--syntax 2.0", "is not one of"),
        ("--signature i32", "is for a .py file"),
        ("--arg=1", "are for --check-by-execution"),
        ("--report out -o out", "a file of its own"),
        ("-o", "requires an argument"),
    ],
)
def test_wrong_usage(tt, flags, message):
    assert message in tt(f"opt {ADD} {flags}", status=2).stderr


def test_bad_input_gets_its_place_and_leaves_the_output_alone(tt):
    Path("bad.mlir").write_text(BAD)
    Path("out").write_text("precious")
    heading, quote, caret = tt("opt bad.mlir -o out", status=1).stderr.splitlines()[:3]
    assert heading.startswith("bad.mlir:2:23: error:")
    assert quote[len(caret) - 1 :].startswith("%z")
    assert Path("out").read_text() == "precious"


def test_unreadable_input_and_unwritable_output(tt):
    assert "No such file" in tt("opt missing.mlir", status=1).stderr
    assert "nowhere/out: error: No such file" in tt(f"opt {ADD} -o nowhere/out", status=1).stderr
    assert "Is a directory" in tt(f"opt {ADD} -o examples", status=1).stderr
    assert os.listdir() == ["examples"]


def test_output_keeps_the_mode_and_the_link_of_the_file_that_it_replaces(tt):
    Path("real").touch(0o600)
    Path("link").symlink_to("real")
    tt(f"opt {ADD} -o=link")
    assert Path("link").is_symlink()
    assert "tt.func" in Path("real").read_text()
    assert Path("real").stat().st_mode & 0o777 == 0o600


def test_split_parts_are_independent_and_keep_their_line_numbers(tt):
    text = f"tt.func @one() {{ tt.return }}\n// -----\n{BAD}// -----\ntt.func @three() {{ tt.return }}\n"
    result = tt("opt - -split-input-file", input=text, status=1)
    assert "<stdin>:4:23: error:" in result.stderr
    assert re.findall(r"@\w+|// -----", result.stdout) == ["@one", "// -----", "// -----", "@three"]


@pytest.mark.parametrize(
    ("before", "after", "problem"),
    [
        ("// expected-error @below {{%z}}\n// expected-error @below {{not}}\n", "", None),
        ("// expected-error @+1 {{%z}}\n", "", None),
        ("", "// expected-error @above {{%z}}\n", None),
        ("", "// expected-error-re @-1 {{%{{[a-z]}}}}\n", None),
        ("", "", "unexpected error"),
        ("// expected-error {{%z}}\n", "", 'expected error "%z" was not produced'),
        ("// expected-error @+1 {{other words}}\n", "", "unexpected error"),
        ("// expected-warning @+1 {{%z}}\n", "", "expected warning"),
    ],
)
def test_verify_diagnostics(tt, before, after, problem):
    first, second, rest = BAD.split("\n", 2)
    text = f"{first}\n{before}{second}\n{after}{rest}"
    result = tt("opt - --verify-diagnostics", input=text, status=1 if problem else 0)
    assert problem in result.stderr if problem else not result.stderr


def test_print_changed_skips_passes_that_change_nothing(tt):
    errors = tt(f"opt {ADD} --symbol-dce --convert-to-ttgpuir --print-changed").stderr
    assert re.findall(r"(?m)^// ----- after (\S+) -----$", errors) == ["--convert-to-ttgpuir"]
    assert re.search(r"(?m)^\+#blocked = ", errors)


def test_dumps_and_times(tt):
    errors = tt(f"opt {ADD} --cse --licm --mlir-print-ir-after-all --mlir-timing").stderr
    assert re.findall(r"IR Dump After (\S+)", errors) == ["--cse", "--licm"]
    assert re.search(r"ms .*% +--licm\n(.*\n)*.*Total", errors)


def test_tritons_own_reproducers_run(tt, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_REPRODUCER_PATH", "stage")
    monkeypatch.setenv("TRITON_CACHE_DIR", "empty")
    target = "triton.backends.compiler.GPUTarget('cuda', 80, 32)"
    script = f"import triton; triton.compile('examples/matmul.ttir', {target}, {{'num_warps': 8}})"
    subprocess.run([sys.executable, "-c", script], check=True)
    ttgir = tt("opt stage.make_ttgir.repro.mlir --run-reproducer --verify-each").stdout
    assert all(sign in ttgir for sign in ('"ttg.num-warps" = 8', "cuda:80", "nvidia_mma", "ttg.async_copy"))
    assert "no mlir_reproducer" in tt(f"opt {ADD} --run-reproducer", status=1).stderr


def write_pass(body, arguments=""):
    head = f"import tt_opt\n@tt_opt.register_pass('mine'{arguments})\ndef run(module, options, **given):\n"
    Path("mine.py").write_text(f"{head}    {body}\n")


def test_a_loaded_pass_is_listed_and_gets_its_options(tt):
    write_pass("'''Says hello.'''; module.warn(str(given))", ", my_size=int")
    assert "{'my_size': 4}" in tt(f"opt {ADD} --mine=4 --load-pass mine.py").stderr
    assert re.search(r"--mine\[=MY-SIZE\] +Says hello", tt("opt --load-pass mine.py --list-passes").stdout)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "mine.py:4:5: error: ZeroDivisionError"),
        ("1 +", "mine.py:4:8: error: invalid syntax"),
        ("module.kernel().body.terminator.erase()", "the IR was valid until --mine ran"),
    ],
)
def test_a_faulty_loaded_pass_is_blamed(tt, body, message):
    write_pass(body)
    assert message in tt(f"opt {ADD} --load-pass mine.py --mine --cse --verify-each", status=1).stderr


def test_a_file_without_a_pass_is_refused(tt):
    Path("empty.py").touch()
    assert "registers no pass" in tt(f"opt {ADD} --load-pass empty.py", status=1).stderr


def test_explain_is_in_source_order_and_says_nothing_twice(tt):
    write_pass("[op.remark('seen') for op in 2 * module.walk()[::-1] if op.name in ('tt.load', 'tt.store')]")
    assert not tt(f"opt {ADD} --load-pass mine.py --mine").stderr
    errors = tt(f"opt {ADD} --load-pass mine.py --mine --explain").stderr
    assert re.findall(r"kernels.py:(\d+):\d+: remark: seen", errors) == ["10", "11", "12"]
    assert "x = tl.load(" in errors


def test_colour_only_on_a_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    command = [sys.executable, "-c", "from tt_opt.cli.opt import main; main()", "missing.mlir"]
    screen, terminal = pty.openpty()
    subprocess.run(command, stderr=terminal)
    assert b"\x1b[31m" in os.read(screen, 1000)
    os.close(screen), os.close(terminal)
    assert b"\x1b" not in subprocess.run(command, capture_output=True).stderr


def test_completion_offers_passes_and_options(tt, monkeypatch):
    monkeypatch.setenv("_TT_OPT_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", "tt-opt x.ttir --cse --pi")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert "plain,--pipeline\n" in tt("opt").stdout
    monkeypatch.setenv("COMP_WORDS", "tt-opt --cse --arch gfx94")
    assert tt("opt").stdout == "plain,gfx942\n"


def test_start_up_imports_nothing_heavy():
    script = "import sys; from tt_opt.cli.opt import main; main(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, ADD, "--cse", "-o", os.devnull]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "tt_opt.passes.simplify.cse" in loaded
    assert not loaded & {
        "numpy",
        "llvmlite",
        "elftools",
        "tt_opt.passes.simplify.licm",
        "tt_opt.passes.layouts.coalesce",
    }


@pytest.mark.parametrize(
    "command", ["opt", "translate", "run", "lit", "lit run", "lit update", "reduce", "layout", "lsp"]
)
def test_help_has_examples(tt, command):
    assert "Examples:" in tt(f"{command} --help").stdout


def test_explain_alone_covers_a_whole_compilation_and_names_what_to_change(tt):
    text = re.sub(r"(%K: i32) \{tt.divisibility = 16 : i32\}", r"\1", Path("examples/matmul.ttir").read_text())
    errors = tt("opt - --explain --arch sm_80", input=text).stderr
    remarks = {
        16: "shared memory of @matmul: .* in all",
        20: "this loop is pipelined",
        22: "2 bytes at a time .*`K` is not known to be a multiple of 16",
        23: r"shared memory of @matmul: \d+ bytes at \d+ hold \d stages of 64x128xf16",
        24: "on tensor cores",
        25: "16 bytes at a time",
    }
    assert [line for line, text in remarks.items() if not re.search(rf":{line}:\d+: remark: .*{text}", errors)] == []
    assert re.search(r":10:\d+: remark: loaded in contiguous vectors", tt(f"opt {ADD} --explain --arch znver4").stderr)


def test_explain_keeps_a_kernel_apart_from_its_plain_copy(tt):
    errors = tt("opt examples/matmul.ttir --explain --arch sm_90").stderr
    own, plain = errors.split("note: what follows is about the plain kernel")
    for text in ("goes through TMA", "a producer warp", "shared memory of @matmul:"):
        assert text in own and text not in plain
    for text in ("cp.async", "each thread moves", "shared memory of @matmul_plain:"):
        assert text in plain and text not in own


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "gfx942", "znver4"])
@pytest.mark.parametrize("name", ["atomic_ticket_last_program", "nested_loops_max_pool", "while_scalar_binary_search"])
def test_explain_leaves_out_no_access_and_no_loop(tt, name, arch):
    kinds = ("tt.load", "tt.store", "tt.atomic_rmw", "scf.for", "scf.while")
    places = [op.loc.frames()[0] for op in parse(case(name).ttir.read_text()).walk() if op.name in kinds]
    errors = tt(f"translate llvm {case(name).ttir} --explain --arch {arch}").stderr
    assert places and [str(place) for place in places if f"{place}: remark" not in errors] == []
