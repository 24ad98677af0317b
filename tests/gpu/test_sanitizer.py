"""NVIDIA's compute-sanitizer has nothing to say about the recorded kernels, not even a warning."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.corpus_cases import cases
from support.gpu_running import compiled

PARTS = 4
LAUNCH = f"""
import sys
from support.corpus_cases import cases
from support.gpu_running import check_case

for case in cases()[int(sys.argv[1]) :: {PARTS}]:
    print(case, flush=True)
    check_case(case, "cuda")
"""


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs the CUDA toolkit's compute-sanitizer")
@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("tool", ["memcheck", "synccheck", "racecheck"])
def test_no_report(tool, part):
    assert_clean(tool, "-c", LAUNCH, str(part))


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs the CUDA toolkit's compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "synccheck", "racecheck"])
def test_no_report_on_quantised_products(tool):
    assert_clean(tool, "-m", "pytest", "-q", str(Path(__file__).with_name("test_quantised.py")), "-k", "cuda")


def assert_clean(tool, *arguments):
    command = ["compute-sanitizer", "--tool", tool, sys.executable, *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert re.search(r"SUMMARY: 0 (errors|hazards)", run.stdout), run.stdout


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs the CUDA toolkit's compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "synccheck", "racecheck"])
@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("test_sparse_attention.py", "replay or halves or reads_zeros"),
        ("test_gathers.py", "scales or pages or drawn or padding0 or band"),
        ("test_deferred_stores.py", "multiprocessors and (256-9 or 128-11)"),
    ],
)
def test_no_report_on_drawn_programs_and_gathers(tool, file, names):
    assert_clean(tool, "-m", "pytest", "-q", str(Path(__file__).parents[1] / "loops" / file), "-k", names)


@pytest.mark.parametrize("case", cases(tag="descriptors"), ids=str)
def test_the_warp_meets_between_making_an_mbarrier_and_arriving_at_it(case):
    ptx = compiled(case.ttir.read_text(), until="ptx", **case.options).asm["ptx"]
    steps = " ".join(re.findall(r"mbarrier\.init|mbarrier\.arrive|\bbar\.(?:warp\.)?sync", ptx))
    assert "mbarrier.init" in steps
    assert "mbarrier.init mbarrier.arrive" not in steps


def test_one_branch_makes_all_the_mbarriers_of_a_producer():
    (case,) = (case for case in cases() if str(case) == "matmul_tma_host")
    ptx = compiled(case.ttir.read_text(), until="ptx", **case.options).asm["ptx"]
    setup = ptx[ptx.index("mbarrier.init") : ptx.rindex("mbarrier.init")]
    assert setup.count("mbarrier.init") > 4 and "elect" not in setup and "@" not in setup
