"""What users stored with an earlier release still opens and runs. The files in stored/ are never written again."""

import json
from pathlib import Path

import pytest
from support.corpus_cases import case

import tt_opt
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.runtime import sim

STORED = Path(__file__).parent / "stored"


def stored(pattern):
    return pytest.mark.parametrize(
        "path", sorted(STORED.glob(f"*/{pattern}")), ids=lambda p: str(p.relative_to(STORED))
    )


def check(path, launch):
    recorded = case(path.name.partition(".")[0])
    args = recorded.arguments()
    launch(recorded.grid, args)
    recorded.check(args)


@stored("*.tt?ir")
def test_ir(path):
    kernel = tt_opt.compile(path, device="sim" if path.suffix == ".ttgir" else "cpu")
    check(path, lambda grid, args: kernel[grid](*args))


@stored("*.json")
def test_metadata(path):
    check(path, sim.Launcher(Artifacts({"ptx": path.with_suffix(".ptx").read_text()}, json.loads(path.read_text()))))


@stored("*.so")
def test_library(path):
    library = tt_opt.load(path)
    (name,) = library
    check(path, lambda grid, args: library[name][grid](*args))
