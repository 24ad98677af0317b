"""A user's pass takes a place in the pipelines."""

import sys
from pathlib import Path

import numpy as np
import pytest

from tt_opt.compiler.surroundings import surroundings
from tt_opt.passes.loading import load_installed_passes, load_passes

ADD = "examples/add.ttir"


@pytest.fixture(autouse=True)
def fresh_start():
    load_installed_passes.cache_clear()
    yield
    load_installed_passes.cache_clear()


def write_pass(place, word="joined"):
    head = f"import tt_opt\n@tt_opt.register_pass('mine', {place})\n"
    Path("mine.py").write_text(f"{head}def run(module, options):\n    module.warn('{word}')\n")


def test_it_stands_at_its_place(tt):
    write_pass("after='licm'")
    listing = tt("opt --load-pass mine.py --make-ttir --print-pipeline").stdout
    assert listing.index("licm") < listing.index("mine") < listing.index("cse")


@pytest.mark.parametrize(
    ("optional", "flags", "runs"),
    [(False, "", 1), (False, "--disable mine", 0), (True, "", 0), (True, "--enable mine", 1)],
)
def test_switches_in_a_translation(tt, monkeypatch, optional, flags, runs):
    write_pass(f"after='make-ttir', optional={optional}")
    monkeypatch.setenv("TT_PASSES", "mine.py")
    assert tt(f"translate llvm {ADD} {flags}").stderr.count("warning: joined") == runs


@pytest.mark.parametrize("flags", ["--device cpu", "--device sim --arch sm_80"])
def test_it_changes_what_tt_run_computes(tt, flags):
    Path("mine.py").write_text(Path("examples/wrong_pass.py").read_text().replace('t")', 't", after="make-ttir")'))
    for name, number in {"x": 5, "y": 3, "out": 0}.items():
        np.save(name, np.full(16, number, np.float32))
    line = f"run {ADD} {flags} --grid 1 --arg=x.npy --arg=y.npy --arg=out.npy --arg=16"
    assert "[8. 8." in tt(line).stdout
    assert "[2. 2." in tt(f"{line} --load-pass mine.py").stdout  # Not what the cache has.
    assert "nothing is compiled" in tt(f"{line} --load-pass mine.py --device interp", status=2).stderr


def test_a_loaded_pass_that_could_not_run_is_refused(tt):
    assert "give the pass a place" in tt(f"translate ptx {ADD} --load-pass examples/wrong_pass.py", status=2).stderr


def test_its_exception_is_not_called_our_bug(tt, monkeypatch):
    write_pass("after='make-ttir'", "' + 1 + '")
    monkeypatch.setenv("TT_PASSES", "mine.py")
    assert "mine.py:4:17: error: TypeError" in tt(f"translate ptx {ADD}", status=1).stderr


def test_a_missing_place_is_an_error(tt):
    write_pass("before='coalesc'")
    assert "cannot be placed" in tt(f"opt {ADD} --load-pass mine.py", status=1).stderr


def test_an_entry_point_installs_it(tt, monkeypatch):
    write_pass("before='make-ttir'")
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text("[tt_opt.passes]\nmine = mine\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert "joined" in tt(f"opt {ADD} --make-ttir").stderr
    del sys.modules["mine"]


def test_the_keys_of_the_caches_follow_its_text():
    keys = [repr(surroundings())]
    for word in ("old", "new", "old"):
        write_pass("after='cse'", word)
        load_passes(["mine.py"])
        keys.append(repr(surroundings()))
    assert len(set(keys)) == 3 and keys[1] == keys[3]
