"""tt-layout, against what the PTX manual and plain counting say."""

import re
from xml.etree import ElementTree

import pytest

MMA = "#ttg.nvidia_mma<{versionMajor=2,versionMinor=0,warpsPerCTA=[1,1],instrShape=[16,8]}>"
OPERAND = f"#ttg.dot_op<{{opIdx=0,parent={MMA},kWidth=2}}>"


def blocked(per_thread, threads, warps, order="1,0"):
    sizes = f"sizePerThread=[{per_thread}],threadsPerWarp=[{threads}],warpsPerCTA=[{warps}]"
    return f"#ttg.blocked<{{{sizes},order=[{order}]}}>"


def shared(phases):
    return f"#ttg.swizzled_shared<{{vec=8,perPhase=1,maxPhase={phases},order=[1,0]}}>"


def test_an_accumulator_is_held_as_the_manual_says(tt):
    want = [f"T{row % 8 * 4 + column // 2}:{row // 8 * 2 + column % 2}" for row in range(16) for column in range(8)]
    assert re.findall(r"T\d+:\d+", tt(f"layout {MMA} --shape 16x8").stdout) == want
    tt(f"layout {MMA} --shape 16x8 -o mma.svg")
    texts = [element.text for element in ElementTree.parse("mma.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert [text for text in texts if text and re.fullmatch(r"T\d+:\d+", text)] == want


def test_copies_and_cropping_are_mentioned(tt):
    assert "the first of 8 threads" in tt(f"layout {blocked(1, 32, 4, 0)} --shape 16").stdout
    assert "the first 32 rows" in tt(f"layout {MMA} --shape 64x8").stdout
    assert len(re.findall(r"T\d+:", tt(f"layout {MMA} --shape 64x8 --full").stdout)) == 512


@pytest.mark.parametrize(
    ("source", "target", "cost"),
    [
        (shared(1), OPERAND, "4 ldmatrix of 16 bytes for each thread, with 8-way bank conflicts"),
        (shared(8), OPERAND, "4 ldmatrix of 16 bytes for each thread, with no bank conflict"),
        (blocked("1,8", "4,8", "1,1"), shared(8), "4 stores of 16 bytes for each thread, with no bank conflict"),
        (MMA, OPERAND, "free"),
        (blocked("1,2", "8,4", "1,1"), blocked("1,2", "8,4", "1,1", "0,1"), "16 shuffles"),
        (blocked("1,8", "4,8", "4,1"), blocked("1,1", "2,16", "1,4"), "through 2048 bytes of shared memory"),
    ],
)
def test_costs(tt, source, target, cost):
    assert cost in tt(f"layout {source} --shape 16x64 --to {target}").stdout


def test_a_file_shows_its_layouts_and_lends_its_aliases(tt):
    tt("opt examples/matmul.ttir --make-ttgir --arch sm_80 --mlir-print-debuginfo -o m.ttgir")
    assert re.search(r"kernels.py:\d+:\d+: \d+ x ttg.local_load\n  \d+ ldmatrix", tt("layout m.ttgir").stdout)
    assert "nvidia_mma" in tt("layout #mma --aliases m.ttgir --shape 32x32").stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (MMA, 2, "needs a shape"),
        (f"{MMA} --shape 3x8", 2, "powers of two"),
        (f"{blocked(1, 32, 4, 0)} --shape 8x8", 1, "error:"),
        (f"{blocked('1,1', '4,8', '4,1')} --shape 8", 1, "error:"),
        (f"{blocked('3,1', '4,8', '4,1')} --shape 8x8", 1, "error:"),
        ("#nothing --shape 8", 1, "not defined"),
        (f"{shared(1)} --shape 8x8 --to {shared(8)}", 2, "a layout of registers"),
        (f"{MMA} --shape 16x8 --to {blocked('1,1', '4,8', '4,1')}", 2, "different numbers"),
        ("examples/add.ttir", 1, "has no layouts"),
    ],
)
def test_mistakes(tt, words, status, message):
    assert message in tt(f"layout {words}", status=status).stderr
