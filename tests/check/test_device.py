"""What a report says, the ways to the device, and what it does with unusual arguments and grids."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from check.cases import RIGHT, SEEDED, SEEDED_GRID, SIGNATURE, arguments, checked, finding_of
from click.testing import CliRunner
from support.corpus_cases import case, cases

import tt_opt
from tt_opt.cli.run import main
from tt_opt.findings.views import View
from tt_opt.runtime.check import CheckError, turns

# These are in the corpus to show that we give a zero, which Triton does not promise.
WITHOUT_OTHER = ("masked_load_without_other", "matmul_gram_default_padding")


@pytest.mark.parametrize(
    ("kernel", "sentence"),
    [
        ("load_without_mask", "program (2, 0, 0) loads x[8, 0], outside its shape (8, 64)"),
        ("halo_before_the_start", "program (0, 0, 0) loads x[-1, 63], outside"),
        ("view_taken_for_contiguous", "loads x[0, 32], outside this view of shape (8, 32) and strides (64, 1)"),
        ("store_to_read_only", "stores to x[0, 0], which is read-only"),
        ("pointer_from_a_table", "program (2, 0, 0) loads x[8, 0], outside"),
        ("tiles_overlap", "program (1, 0, 0) stores to y[0, 63], which program (0, 0, 0) stores to"),
        ("element_patched", "stores to y[0, 40], which another of its threads stores to"),
        ("row_times_stride", "loads x[-33554432, 0] in place of x[33554432, 0]"),
        ("store_has_wider_mask", "the value at [63] of its tile, for y[0, 63],"),
        ("start_is_no_multiple", "tl.multiple_of(…, 16) is broken by the value 68"),
        ("pointer_is_not_aligned", "is broken by the address of x[0, 1]"),
        ("lock_never_released", "program (1, 0, 0) waits for cells[0] to change"),
    ],
)
def test_what_a_report_says(kernel, sentence):
    assert sentence in str(finding_of(kernel))


def test_tt_run_and_json(tmp_path):
    *arrays, n = arguments("")
    words = [str(SEEDED), "--kernel=add_without_atomic", f"--signature={SIGNATURE}", "--device=check", "--grid=2"]
    for index, array in enumerate(arrays):
        np.save(tmp_path / f"{index}.npy", array)
        words.append(f"--arg={tmp_path}/{index}.npy")
    done = CliRunner().invoke(main, [*words, f"--arg={n}"], env={"TT_CHECK_JSON": str(tmp_path / "found")})
    assert done.exit_code == 1 and "[race]" in done.output and "help: use an atomic" in done.output
    found = json.loads((tmp_path / "found").read_text())
    assert [found[key] for key in ("kind", "tensor", "index", "shape")] == ["race", "y", [0, 0], [8, 64]]
    assert [(e["program"], e["does"]) for e in found["events"]] == [([1, 0, 0], "loads"), ([0, 0, 0], "stores to")]


def test_choosing_the_checks(monkeypatch):
    monkeypatch.setenv("TT_CHECKS", "no-races, no-promises")
    for kernel in ("add_without_atomic", "false_assumption"):
        checked(kernel)[SEEDED_GRID](*arguments(kernel))
    monkeypatch.setenv("TT_CHECKS", "nan")
    with pytest.raises(ValueError, match="TT_CHECKS has 'nan'; it takes races"):
        checked("add_without_atomic")


@pytest.mark.parametrize("x", [None, np.zeros((0, 64), np.float32)], ids=["none", "empty"])
def test_an_argument_without_elements(x):
    with pytest.raises(CheckError, match=r"loads x.*\[out-of-bounds\]"):
        checked("load_without_mask")[1](x, *arguments("")[1:])


@pytest.mark.parametrize(
    "cut", [np.s_[...], np.s_[::-1], np.s_[1:, ::2], np.s_[:, 1:3, ::-1], np.s_[0, :, None, 2]], ids=str
)
def test_an_address_leads_back_to_its_index(cut):
    x = np.zeros((3, 4, 5), np.float32).transpose(1, 0, 2)[cut]
    view = View("x", x.ctypes.data, x.shape, x.strides, x.itemsize)
    for index in np.ndindex(x.shape):
        assert view.element_at(view.address + int(np.dot(index, x.strides))).index == index


def test_more_programs_wait_than_a_gpu_holds(monkeypatch):
    monkeypatch.setattr(turns, "MAX_WAITING", 5)
    with pytest.raises(CheckError, match=r"the last 3 cannot start.*\[deadlock\]"):
        checked("sum_between_grid_barriers", RIGHT)[8](*arguments(""))


def test_launches_from_several_threads():
    kernel, launches = checked("sum_between_grid_barriers", RIGHT), [arguments("") for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda args: kernel[8](*args), launches))
    assert all((y[0] == x.sum(0)).all() for x, y, *_ in launches)


def test_a_signal_ends_a_busy_wait():
    kernel = checked("sum_after_counted_attempts", RIGHT)
    kernel[8](*arguments(""))
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1)).start()
        kernel[3](*arguments(""))
    signal.signal(signal.SIGUSR1, before)
    kernel[8](*arguments(""))


def pytest_generate_tests(metafunc):
    if "recorded" in metafunc.fixturenames:
        chosen = cases(without_tag="nvidia-only") if metafunc.config.getoption("--all") else map(case, WITHOUT_OTHER)
        metafunc.parametrize("recorded", list(chosen), ids=str)


def test_the_corpus(recorded, monkeypatch):
    if recorded.name in WITHOUT_OTHER:
        with pytest.raises(CheckError, match=r"\[undefined\]"):
            tt_opt.compile(recorded.ttir, device="check")[recorded.grid](*recorded.arguments())
        monkeypatch.setenv("TT_CHECKS", "no-undefined")
    args = recorded.arguments()
    tt_opt.compile(recorded.ttir, device="check")[recorded.grid](*args)
    recorded.check(args)


def test_the_pytest_plug_in(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "test_suite.py").write_text(f"""
import sys, torch
sys.path.insert(0, {str(SEEDED.parent)!r})
import right_kernels, seeded_kernels

x, y, cells = torch.ones(8, 64, device="cuda"), torch.zeros(8, 64, device="cuda"), torch.zeros(4, device="cuda")

def test_right():
    for _ in range(2):
        right_kernels.sum_by_split_k[(8,)](x, y, cells, 64)

def test_wrong():
    seeded_kernels.pointer_from_a_table[(4,)](y, y, torch.tensor([x.data_ptr()], device="cuda"), 64)
""")
    command = [sys.executable, "-m", "pytest", "-p", "tt_opt.pytest_plugin", "-p", "no:logging", "--tb=line"]
    settings = os.environ | {"TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
    said = " ".join(done.stdout.split())
    assert done.returncode == 1 and "checked 3 launches of 2 kernels, 1 with bugs" in said, done.stdout + done.stderr
    assert "sum_by_split_k 2 nothing found pointer_from_a_table 1 has bugs [out-of-bounds] at" in said
    assert "in test_suite.py::test_wrong" in said and ")[8, 0], outside its shape (8, 64)" in said
