"""The atomic loads, stores and polls of Triton 3.9."""

import numpy as np
import pytest

import tt_opt

HAND_OVER = """
tt.func public @hand_over(%flag: !tt.ptr<i32>, %cell: !tt.ptr<i64>, %out: !tt.ptr<i64>) {
  %one = arith.constant 1 : i32
  %id = tt.get_program_id x : i32
  %is_reader = arith.cmpi eq, %id, %one : i32
  scf.if %is_reader {
    %found = tt.atomic_poll acquire, gpu, %flag, %one : !tt.ptr<i32>, i32 -> i1
    %value = tt.atomic_load relaxed, gpu, %cell : (!tt.ptr<i64>) -> i64
    %i = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
    %base = tt.splat %out : !tt.ptr<i64> -> tensor<256x!tt.ptr<i64>>
    %p = tt.addptr %base, %i : tensor<256x!tt.ptr<i64>>, tensor<256xi32>
    %values = tt.splat %value : i64 -> tensor<256xi64>
    %mask = tt.splat %found : i1 -> tensor<256xi1>
    tt.store %p, %values, %mask : tensor<256x!tt.ptr<i64>>
  } else {
    %value = arith.constant 5000000000 : i64
    tt.store %cell, %value : !tt.ptr<i64>
    tt.atomic_store release, gpu, %flag, %one : !tt.ptr<i32>
  }
  tt.return
}
"""


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "gfx942", "gfx1100"])
def test_every_thread_gets_what_another_program_released(arch):
    out = np.zeros(256, np.int64)
    tt_opt.compile(HAND_OVER, arch=arch, device="sim")[2](np.zeros(1, np.int32), np.zeros(1, np.int64), out)
    assert (out == 5_000_000_000).all()
    assert tt_opt.compile(HAND_OVER, arch=arch).metadata["registers"]
