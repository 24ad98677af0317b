"""`tt-diff`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support import corpus_cases, triton_oracle

from tt_opt.cli import diff, run, translate
from tt_opt.tools.diff import sides
from tt_opt.tools.tolerances import far_apart

ADD = Path(__file__).parents[2] / "examples" / "add.ttir"
KERNEL = """
import triton
import triton.language as tl

@triton.jit
def k(x, y, m, n, x_rows, x_columns, y_rows, y_columns):
    rows, columns = tl.program_id(0) * 8 + tl.arange(0, 8)[:, None], tl.arange(0, 16)[None, :]
    inside = (rows < m) & (columns < n)
    tile = tl.load(x + rows * x_rows + columns * x_columns, inside, 0.0)
    tl.store(y + rows * y_rows + columns * y_columns, tile * 3 + 1, inside)
"""
SIGNATURE = "--signature=*fp32:16,*fp32:16,i32,i32,i32,i32,i32,i32"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))


def compare(*words, status):
    done = CliRunner().invoke(diff.main, list(map(str, words)), catch_exceptions=False, env={"TT_TRACEBACK": "1"})
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())


def compare_edit(old, new, *flags, status, before=KERNEL):
    assert old in before
    Path("a.py").write_text(before)
    Path("b.py").write_text(before.replace(old, new))
    return compare("a.py", "b.py", "--kernel=k", SIGNATURE, "--device=interp", *flags, status=status)


def tritons_folder(path, name, stages=("ttir", "ptx", "json")):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(Path("oracle").resolve()))  # The tests fill "cache" themselves.
        compiled = triton_oracle.compile_case(corpus_cases.case(name), "sm_90")
    Path(path).mkdir(parents=True)
    for stage in stages:
        Path(path, f"{compiled.metadata['name']}.{stage}").write_text(
            compiled.asm.get(stage) or json.dumps(compiled.metadata)
        )
    return compiled.metadata["name"]


def test_strides_are_made_up_so_that_nothing_overlaps():
    assert "the same, bit for bit, on 5 of 5 sets" in compare_edit("tile * 3 + 1", "1 + 3 * tile", status=0)


@pytest.mark.parametrize(
    ("old", "new", "smallest"),
    [
        ("(columns < n)", "(columns < tl.minimum(n, 11))", "m=1, n=12,"),
        ("tl.program_id(0) * 8", "tl.program_id(0) * 9", "m=9, n=1,"),
        ("columns * x_columns", "columns", "m=1, n=2,"),
        ("rows * y_rows", "rows * x_rows", "m=2, n=1,"),
    ],
)
def test_the_smallest_case_is_found_and_can_be_run_again(old, new, smallest):
    said = compare_edit(old, new, "-o", "case", status=1)
    assert smallest in said.partition("the smallest case found")[2].partition("costs")[0], said
    flags = shlex.split(said.partition("for tt-run or tt-diff:")[2].partition("costs of")[0])
    assert "the case:" in compare_edit(old, new, *flags, status=1)
    assert CliRunner().invoke(run.main, ["a.py", "--kernel=k", SIGNATURE, "--device=interp", *flags]).exit_code == 0


@pytest.mark.parametrize(
    ("element", "old", "new"),
    [
        ("fp32", "tl.maximum(tile, 0)", "tl.clamp(tile, 0, 6)"),
        ("fp32", "tl.where(tile > 0, 1.0, 0.0)", "tl.where(tile >= 0, 1.0, 0.0)"),
        (
            "fp32",
            "tl.exp(tile - tl.max(tile)) / tl.sum(tl.exp(tile - tl.max(tile)))",
            "tl.exp(tile) / tl.sum(tl.exp(tile))",
        ),
        ("fp32", "tl.argmax(tile, 1, keep_dims=True)", "15 - tl.argmax(tl.flip(tile, 1), 1, keep_dims=True)"),
        ("fp32", "tile * 3", "tile * 3 + (n == 1000)"),
        ("i32", "tl.where(tile == -100, 0, tile)", "tile"),
        ("i32", "tile + 0", "tile.to(tl.int16)"),
    ],
)
def test_edge_values_tell_kernels_apart(element, old, new):
    before = KERNEL.replace("tile * 3 + 1", old).replace("inside, 0.0", "inside, 0")
    signature = f"--a={SIGNATURE.replace('fp32', element)}", f"--b={SIGNATURE.replace('fp32', element)}"
    assert "different: y[" in compare_edit(old, new, *signature, status=1, before=before)


def test_edge_values_leave_room_for_rounding():
    old, new = "tl.softmax(tile.to(tl.bfloat16) * 0.3 * 1.7 + tile * 0, 1)", "tl.softmax(tile * 0.51, 1)"
    said = compare_edit(old, new, status=0, before=KERNEL.replace("tile * 3 + 1", old))
    assert "their IR also agrees on 2 of 2 sets with edge values" in said


def test_the_grid_has_the_axes_of_both_and_is_said_to_be_made_up():
    assert "B fails where A does not" in compare_edit("+ 1,", "+ 1 + tl.program_id(1),", status=1)
    assert "give each its --grid" in compare_edit("8", "4", status=1)


def test_code_that_no_input_reached_is_named():
    branch = "    if tl.program_id(0) == 7:\n        tile += 1\n    if m > 1:\n        tile *= 1\n    tl.store"
    assert "no input reached the code at b.py:11; try" in compare_edit("    tl.store", branch, status=0)


def test_an_endless_loop_on_one_side_is_no_agreement(monkeypatch):
    monkeypatch.setattr(sides, "MAX_ITERATIONS", 50)
    loop = "    while m > 100:\n        tl.store(y, 0.0, n < 0)\n    inside ="
    assert "only one of the kernels ends" in compare_edit("    inside =", loop, status=2)


def test_a_lost_mask_is_a_difference():
    said = compare_edit(", inside, 0.0)", ")", status=1)
    assert "B fails where A does not" in said and "b.py:9:" in said and "reads out of bounds" in said


def test_rounding_is_no_difference_unless_that_is_asked():
    edit = "tile * 3 + 1", "(tile + 1 / 3) * 3"
    assert "the same but for rounding" in compare_edit(*edit, status=0)
    assert "different: y[" in compare_edit(*edit, "--tolerance=0", status=1)
    assert "different: y[" in compare_edit("tile * 3 + 1", "tile * 3 + 1.01", status=1)


def test_what_fills_a_masked_part_sets_no_scale_for_rounding():
    before = KERNEL.replace("tile * 3 + 1", "tl.where(columns < 4, tile * 3, -1e6)")
    flags = "--grid=1", *(f"--arg={value}" for value in ("_", "_", 8, 16, 16, 1, 16, 1))
    assert "different: y[" in compare_edit("tile * 3", "tile * 4", *flags, status=1, before=before)
    exact = np.float32([0] * 9 + [1, 2, 3, 4, 1e-3])
    assert not far_apart(exact, exact + np.float32([0] * 13 + [1e-6]), None, 1e-4).any()


def test_a_rounding_may_tip_a_comparison():
    np.save("x.npy", np.float32([0.1, 0.7, 0.9, 1.1, 1.3, 1.7, 1.9, 2.3]))
    before = KERNEL.replace("tile * 3 + 1", "tl.floor(tile * 10)")
    flags = "--grid=1", *(f"--arg={value}" for value in ("x.npy", "_", 1, 8, 8, 1, 8, 1))
    assert "but for rounding" in compare_edit("tile * 10", "tile / 0.10000001", *flags, status=0, before=before)
    assert "different" in compare_edit("tile * 10", "tile * 10 + 2", *flags, status=1, before=before)


def test_inputs_that_divide_by_zero_are_dropped():
    before = KERNEL.replace("tile * 3 + 1", "tile + 7 // m")
    assert "on 4 of 5 sets" in compare_edit("7 // m", "(7 // m)", status=0, before=before)


@pytest.mark.parametrize("stage", ["ttgir", "ttcir", "ptx"])
def test_each_stage_against_its_ttir(stage):
    Path("wrong.ttir").write_text(ADD.read_text().replace("addf", "subf"))
    flags = ["--metadata=k.json"] if stage == "ptx" else []
    assert CliRunner().invoke(translate.main, [stage, str(ADD), "-o", f"k.{stage}", *flags]).exit_code == 0
    assert "bit for bit" in compare(ADD, f"k.{stage}", "--a=--device interp", status=0)
    assert "out_ptr[0] is 0.0 in A and 2.0 in B" in compare("wrong.ttir", f"k.{stage}", "--a=--device interp", status=1)
    assert "bit for bit" in compare(f"k.{stage}", f"k.{stage}", status=0)


def test_metadata_goes_to_the_side_that_is_ptx():
    assert CliRunner().invoke(translate.main, ["ptx", str(ADD), "-o", "k.ptx", "--metadata=m.json"]).exit_code == 0
    assert "bit for bit" in compare(ADD, "k.ptx", "--metadata=m.json", "--a=--device interp", status=0)


def test_the_written_case_names_both_grids():
    said = compare_edit("+ 1,", "+ 2,", "--a=--grid 1", "--b=--grid 2", "-o", "case", status=1)
    assert "--grid=1,1,1 --arg" in said and "add --b=--grid=2,1,1" in said


def test_tritons_cache_against_our_code():
    name, _ = tritons_folder("cache/1", "vector_add"), tritons_folder("cache/2", "transpose_i8_ragged")
    assert "has 2 kernels" in compare("cache", ADD, status=2)
    said = compare("cache", f"cache/1/{name}.ttir", f"--kernel={name}", "--b=--num-warps 8 --keep-config", status=0)
    assert "from Triton 3.6" in said and "threads in a CTA 128 256 +100.0%" in said
    for row in "registers", "shared memory, bytes", "instructions in the code", "bytes of global memory moved":
        assert all(word.replace(",", "").isdigit() for word in said.partition(row)[2].split()[:2]), said


def test_a_dump_finds_its_metadata_and_a_miscompilation_is_named():
    name = tritons_folder("dump", "vector_add", ("ttir", "ptx"))
    assert "needs its metadata" in compare("dump", "dump", status=2)
    tritons_folder("cache/1", "vector_add")
    compare("dump", "cache", status=0)
    (ptx := Path(f"cache/1/{name}.ptx")).write_text(ptx.read_text().replace("add.f32", "sub.f32"))
    assert "B's code does not compute what its own IR does" in compare(f"dump/{name}.ttir", "cache", status=1)


@pytest.mark.parametrize("case", ["gather_both_axes", "math_correctly_rounded"])
def test_inputs_with_an_undefined_result_are_dropped(case):
    """Negative data gathers from outside the tile, or turns the bounds of a clamp round."""
    name = tritons_folder("triton", case)
    assert "(the others were dropped)" in compare("triton", f"triton/{name}.ttir", status=0)


def test_tma_counts_as_traffic_and_a_missing_fence_is_a_warning():
    name = tritons_folder("triton", "matmul_f16")
    sizes = corpus_cases.case("matmul_f16").arguments()
    flags = [f"--arg={'_' if isinstance(value, np.ndarray) else value}" for value in sizes]
    said = compare("triton", f"triton/{name}.ttir", "--grid=1", *flags, status=0)
    moved, loaded = (said.partition(row)[2].split()[1] for row in ("global memory moved", "the IR loads"))
    assert int(moved.replace(",", "")) >= int(loaded.replace(",", ""))
    assert said.count("warning: in A") == said.count("[proxy-fence]") == 1


@pytest.mark.parametrize(
    ("ptx", "metadata", "message"),
    [
        ("", '{"name": "k"}', "has no kernel k"),
        ("hello", '{"name": "k"}', "cannot read this as PTX"),
        ("", '{"name": "k", "format_version": 1, "parameters": 3}', "not as tt-translate writes it"),
        ("", "[", "the metadata is not JSON"),
    ],
)
def test_broken_ptx_is_no_difference(ptx, metadata, message):
    Path("k.ptx").write_text(ptx)
    Path("k.json").write_text(metadata)
    assert message in compare("k.ptx", ADD, status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.ttir"], "No such file"),
        ([ADD.with_name("matmul.ttir")], "take different parameters"),
        ([ADD, "--arg=1"], "take 4 --arg values, not 1"),
        ([ADD, *["--arg=1"] * 4], "argument 0"),
        ([ADD, "--b=--nonsense"], "--b: No such option"),
        ([ADD, "--b='"], "--b: No closing quotation"),
        ([ADD, "--b=--load-pass mine.py"], "joins both sides"),
        ([ADD, "--grid=cdiv(m, 4)"], "names m; the integer parameters are: n"),
        ([ADD, "--grid=n ** 2"], "may have only integers"),
        ([ADD, "--grid=4,,"], "is no formula"),
        ([ADD, "--grid=0"], "the kernels store nothing"),
        (["."], "has no PTX, TTGIR or TTIR"),
    ],
)
def test_trouble(words, message):
    assert message in compare(ADD, *words, "--device=interp", status=2)
