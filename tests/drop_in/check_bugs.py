"""Known bugs of libraries, which the device `check` must find. On other devices there is nothing to run."""

import os

import pytest
import torch
from comparison import random

from tt_opt.runtime.check import CheckError

__test__ = os.environ.get("TT_TRITON_DEVICE") == "check"


def test_hgrn_lacks_a_barrier():
    """Each chunk loads the last row that the one before has stored, in another layout."""
    from fla.ops.hgrn import chunk_hgrn

    with pytest.raises(CheckError, match=r"(?s)chunk_hgrn_fwd_kernel_o.*\[race\].*tl.debug_barrier"):
        chunk_hgrn(random(1, 400, 64), -torch.rand(1, 400, 64, device="cuda"))
