"""No load starts ahead of an assertion that keeps it in bounds."""

from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl
from support.loop_builds import integers, poisoned
from support.source_running import launch

import tt_opt
from tt_opt.runtime.sim import SimulationError


@triton.jit(debug=True)
def checked_rows(x, w, out, table, count, K, IN_LOOP: tl.constexpr):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    rows = tl.load(table + tl.program_id(0) * 64 + i)
    if not IN_LOOP:
        tl.device_assert(rows < count, "the row exists")
    for k in range(0, K, 64):
        if IN_LOOP:
            rows = tl.load(table + k + i)
            tl.device_assert(rows < count, "the row exists")
        total = tl.dot(tl.load(x + rows[:, None] * K + k + i[None, :]), tl.load(w + (k + i[:, None]) * 64 + i), total)
    tl.store(out + (tl.program_id(0) * 64 + i[:, None]) * 64 + i[None, :], total.to(tl.float16))


SIGNATURE = "*fp16:16,*fp16:16,*fp16:16,*i32:16,i32,i32:16"


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_pipeline_reports_the_assertion_and_not_a_stray_access(arch):
    table = np.arange(256, dtype=np.int32) % 64
    table[200] = 10_000
    args = integers(64, 256), integers(256, 64), poisoned(64, 64), table, 64, 256
    with pytest.raises(SimulationError, match=r"the row exists \[assert\]"):
        launch(arch, Path(__file__), *args, kernel="checked_rows", signature=f"{SIGNATURE},1")


@pytest.mark.parametrize("is_checked", [False, True])
def test_no_producer_runs_ahead_of_an_assertion(is_checked):
    kernel = tt_opt.compile(Path(__file__), arch="native", kernel="checked_rows", signature=f"{SIGNATURE},0")
    lines = [line for line in kernel.asm["ttir"].splitlines() if is_checked or "tt.assert" not in line]
    module = tt_opt.parse("\n".join(lines))
    tt_opt.run_passes(module, ["make-ttgir"], tt_opt.Options("sm_90", enable=frozenset({"gather-tiles"})), quiet=True)
    assert any(op.name == "ttg.warp_specialize" for op in module.walk()) != is_checked
