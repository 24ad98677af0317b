"""What the simulator must find in a program that Triton launches. On other devices there is nothing to run."""

import os

import pytest
import torch
import triton
import triton.language as tl

from tt_opt.runtime.sim import SimulationError

__test__ = os.environ.get("TT_TRITON_DEVICE") == "sim"


@triton.jit
def count_in_pairs(counts):
    own = counts + tl.program_id(0) // 2
    tl.store(own, tl.load(own) + 1)


def test_programs_in_one_cta_race():
    with pytest.raises(SimulationError, match=r"program \(1, 0, 0\) loads .* program \(0, 0, 0\) stores to.*\[race\]"):
        count_in_pairs[(8,)](torch.zeros(4, device="cuda"))
