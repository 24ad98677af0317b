"""Reading kernels out of real files: imports, decorators, signatures, and what goes wrong."""

import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest

import tt_opt
from tt_opt.dialects import tt
from tt_opt.frontend import load_kernel
from tt_opt.interp import ExecutionError, run
from tt_opt.ir import CompileError
from tt_opt.syntax import read_source
from tt_opt.targets.options import Options

HEADER = "import torch, triton\nimport triton.language as tl\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(HEADER + dedent(text))
        return str(path)

    return write


def stored(path, signature="*fp32", kernel=None, args=(), options=Options()):  # noqa: B008
    out = np.zeros(1, np.float32)
    run(load_kernel(read_source(path), kernel, signature, options), 1, [out, *args])
    return out[0]


def test_only_what_the_kernel_needs_is_run(write, tmp_path):
    path = write(
        "kernels.py",
        f"""
        import a_package_that_is_not_installed as missing
        FACTORS = [2]
        FACTORS.append(3)
        SCALE = 5
        SCALE = tl.constexpr(SCALE * FACTORS[1])
        EARLY = SCALE
        SCALE = 100
        data = torch.randn(8, device="cuda")
        open({str(tmp_path / "ran")!r}, "w")

        @missing.decorate(torch.float16)
        @triton.jit
        def kernel(out):
            tl.store(out, EARLY + SCALE)

        kernel[(1,)](data)
        raise SystemExit("the tests ran")
        """,
    )
    assert stored(path) == 115
    assert not (tmp_path / "ran").exists()


def test_helpers_come_from_other_files(write):
    write("library/__init__.py", "from .plain import double\nraise SystemExit")
    write("library/plain.py", "@triton.jit\ndef double(x):\n    return 2 * x")
    write("library/ops/__init__.py", "")
    write("library/ops/starred.py", "OFFSET = tl.constexpr(1)")
    path = write(
        "library/ops/main.py",
        """
        import library.plain
        from .. import double
        from .starred import *
        try:
            from triton.language.extra.no_such_module import rsqrt
        except ModuleNotFoundError:
            from triton.language.extra.cuda.libdevice import rsqrt

        @triton.jit
        def kernel(out):
            tl.store(out, double(library.plain.double(3)) + OFFSET + rsqrt(4.0))
        """,
    )
    assert stored(path) == 13.5


def test_the_file_can_ask_for_the_target(write):
    path = write(
        "target.py",
        """
        import importlib

        def has(name):
            try:
                return importlib.import_module(name).__name__ == name
            except ImportError:
                return False

        if has("a_package_that_is_not_installed") or not has("triton"):
            NUMBER = 0
        elif triton.runtime.driver.active.get_current_target().backend == "hip":
            NUMBER = 1
        elif torch.cuda.is_available():
            NUMBER = torch.cuda.get_device_capability()[0]
        else:
            NUMBER = -1

        @triton.jit
        def kernel(out):
            tl.store(out, NUMBER)
        """,
    )
    assert [stored(path, options=Options(arch)) for arch in ("gfx942", "sm_80", "native")] == [1, 8, -1]


TUNED = """
    @triton.autotune([triton.Config({"BLOCK": size}, num_warps=size // 8) for size in (16, 64)], key=["n"])
    @triton.heuristics({"IS_WIDE": lambda args: args["BLOCK"] > 32, "IS_EVEN": lambda args: args["n"] % 2 == 0})
    @triton.jit
    def kernel(out, n, BLOCK: tl.constexpr, IS_WIDE: tl.constexpr, IS_EVEN: tl.constexpr, extra=0.5):
        tl.store(out, BLOCK + 100 * IS_WIDE + 1000 * IS_EVEN + extra)
"""


def test_autotune_and_heuristics_fill_in_the_signature(write):
    path = write("tuned.py", TUNED)
    assert stored(path, "*fp32,i32,IS_EVEN=True", args=[3]) == 1016.5
    assert stored(path, "*fp32,4,BLOCK=64") == 1164.5
    assert stored(path, "*fp32,i32:1,8,1,0,fp32", args=[0.25]) == 108.25
    assert load_kernel(read_source(path), None, "*fp32,4,BLOCK=64").attrs["tt_opt.num-warps"] == 8
    with pytest.raises(CompileError, match="add IS_EVEN=… to the signature"):
        stored(path, "*fp32,i32")


def test_a_full_signature_does_without_decorators_that_fail(write, capsys):
    path = write("tuned.py", TUNED.replace("in (16, 64)", "in range(torch.cuda.device_count())"))
    assert stored(path, "*fp32,4,8,0,0") == 8.5
    assert "warning: ignoring the decorators around @triton.jit" in capsys.readouterr().err


def test_signatures_hold_tuples_strings_types_and_none(write):
    path = write(
        "kinds.py",
        """
        @triton.jit
        def kernel(out, pair, bias, MODE: tl.constexpr, KIND: tl.constexpr):
            if bias is None and MODE == "a,b":
                tl.store(out, (pair[0] * pair[1][1]).to(KIND))
        """,
    )
    assert stored(path, "*fp32:16, (fp32, (i32:16, 3)), None, 'a,b', tl.int8", args=[2.5, 16]) == 7
    function = load_kernel(read_source(path), None, "*fp32:16,(fp32,(i32:8,3)),None,'',0").kernel()
    assert function.arg_attrs == ({"tt.divisibility": 16}, {}, {"tt.divisibility": 8})


def test_a_loop_may_change_an_argument_that_is_known_to_be_one(write):
    body = "@triton.jit\ndef kernel(out, n):\n  for i in range(3):\n    n = n + i\n  tl.store(out, n)"
    assert stored(write("one.py", body), "*fp32,i32:1") == 4


def test_a_promise_in_a_helper_stays_inside_the_branch_that_calls_it(write):
    path = write(
        "hints.py",
        """
        @triton.jit
        def aligned(offset):
            return tl.multiple_of(offset, 16)

        @triton.jit
        def kernel(out, n):
            sometimes, always = n + 1, n * n
            if n == 15:
                tl.store(out + aligned(sometimes), 1)
            tl.store(out + sometimes + aligned(always), 2)
        """,
    )
    module = load_kernel(read_source(path), None, "*fp32,i32")
    assert [op.name for op in module.walk() if "tt.divisibility" in op.attrs] == ["arith.muli"]


@pytest.mark.parametrize("device", ["interp", "cpu", "sim"])
def test_what_later_releases_added_to_the_language(write, device):
    path = write(
        "later.py",
        """
        @triton.jit
        def kernel(out, flag):
            i = tl.arange(0, 4)
            tl.atomic_store(flag, 3)
            seen = tl.atomic_poll(flag, 3) + 2 * tl.atomic_poll(flag, 4, timeout_ns=1)
            both = tl.cat(i.unsqueeze(0), tl.clamp(i, 1, 2)[None], dim=1).squeeze(0)
            tl.store(out + tl.arange(0, 8), both + 10 * seen)
            tl.store(out + 8 + tl.arange(0, 2), tl.topk(5 - i, 2, descending=False) * tl.atomic_load(flag))
        """,
    )
    out, flag = np.zeros(10, np.int32), np.zeros(1, np.int32)
    if device == "interp":
        run(load_kernel(read_source(path), None, "*i32,*i32"), 1, [out, flag])
    else:
        tt_opt.compile(path, signature="*i32,*i32", device=device)[1](out, flag)
    assert out.tolist() == [10, 11, 12, 13, 11, 11, 12, 12, 6, 9]


def test_debug_turns_on_assertions_and_overflow_checks(write):
    text = "@triton.jit{}\ndef kernel(out, n):\n  assert n > 0, 'n is positive'\n  tl.store(out, n * n)"
    plain, debug = write("plain.py", text.format("")), write("debug.py", text.format("(debug=True)"))
    assert not load_kernel(read_source(plain), None, "*fp32,i32").find(tt.Assert)
    for n, message in ((-1, "n is positive"), (1 << 16, "int32 overflow")):
        with pytest.raises(ExecutionError, match=message):
            stored(debug, "*fp32,i32", args=[n])


def test_an_error_shows_the_line_and_the_chain_of_calls(write):
    helper = write("helper.py", "@triton.jit\ndef inner(x):\n    return x + tl.arange(0, 12)")
    path = write("outer.py", "from helper import inner\n@triton.jit\ndef kernel(out):\n    y = 1 + inner(out)")
    with pytest.raises(CompileError) as caught:
        stored(path)
    assert str(caught.value).splitlines() == [
        f"{helper}:5:16: error: each size of a block must be a power of two, but the shape is [12]",
        "    return x + tl.arange(0, 12)",
        "               ^",
        f"{path}:6:13: note: called from here",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tl.arange(0, n)", "must be a constexpr integer"),
        ("tl.stroe(out, 1)", "did you mean 'store'"),
        ("tl.store(uot, 1)", "'uot' is not defined; did you mean 'out'"),
        ("tl.load(n)", "expected a pointer, not a run-time int32"),
        ("tl.load(out, maks=n)", "unexpected keyword argument 'maks'"),
        ("tl.arange(0, 4) + tl.arange(0, 8)", r"shapes \[4\] and \[8\] cannot be broadcast"),
        ("tl.arange(0, 4)[0]", "indexed only by"),
        ("n.to(tl.uint8) + 300", "300 is out of range for uint8"),
        ("n.to(tl.uint32) // n", "one is signed and one is not"),
        ("tl.exp(n)", "exp needs fp32 or fp64, not int32"),
        ("if tl.arange(0, 4) > 1: pass", "a condition must be a scalar"),
        ("x = 0\n  for i in range(n): x += 0.5", "'x' is a run-time int32 before this loop, but a run-time fp32"),
        ("if n: x = 1\n  x + 1", "only one arm"),
        ("for i in range(n): x = i\n  x + 1", "only inside a loop"),
        ("for i in range(n): break", "no `break`"),
        ("for i in range(n):\n    if i: return", "cannot return from inside a loop"),
        ("tl.static_assert(1 > 2, 'order')", "static assertion failed: order"),
        ("kernel(out, n)", "nested"),
        ("1 // 0", "ZeroDivisionError"),
        ("tl.store(out, torch.pi)", r"torch.pi \(PyTorch is not loaded"),
        ("return n", "a kernel cannot return a value"),
        ("lambda: 1", "kind of expression"),
        ("x = (", "not valid Python"),
    ],
)
def test_mistakes_are_explained(write, body, message):
    with pytest.raises(CompileError, match=rf"mistake\.py:\d+:\d+: error: .*{message}"):
        stored(write("mistake.py", f"@triton.jit\ndef kernel(out, n):\n  {body}"), "*fp32,i32")


@pytest.mark.parametrize(
    ("kernel", "signature", "message"),
    [
        ("other", "", "no kernel is called 'other'; the file has: kernel"),
        (None, "*fp32", "no entry for N"),
        (None, "*fp32,1,2", "does not fit"),
        (None, "*float,1", "neither a type"),
        (None, "*fp32:3,1", "power of two"),
        (None, "*fp32,i32", "N is a tl.constexpr"),
    ],
)
def test_bad_signatures_are_explained(write, kernel, signature, message):
    with pytest.raises(CompileError, match=message):
        stored(write("one.py", "@triton.jit\ndef kernel(out, N: tl.constexpr): pass"), signature, kernel)


def test_neither_triton_nor_torch_is_imported(write):
    path = write("tuned.py", TUNED)
    program = f"""
        import sys
        sys.modules["triton"] = sys.modules["torch"] = None  # Importing either now fails.
        import numpy, tt_opt
        out = numpy.zeros(1, "f4")
        tt_opt.compile({path!r}, signature="*fp32,4", arch="native")[1](out)
        print(out[0])
    """
    assert subprocess.check_output([sys.executable, "-c", dedent(program)], text=True) == "1016.5\n"


@pytest.mark.parametrize("ieee_rounding", [False, True])
def test_softmax_divides_precisely_on_request(write, ieee_rounding):
    path = write(
        "kernels.py",
        f"""
        @triton.jit
        def kernel(out):
            tl.store(out, tl.max(tl.softmax(tl.zeros([4], tl.float32), ieee_rounding={ieee_rounding})))
        """,
    )
    module = load_kernel(read_source(path), None, "*fp32")
    assert any(isinstance(op, tt.PreciseDivF) for op in module.walk()) == ieee_rounding
    assert stored(path) == 0.25
