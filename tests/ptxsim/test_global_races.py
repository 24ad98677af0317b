"""Asynchronous copies use global memory until their wait, and the records of accesses stay small."""

import numpy as np
import pytest
from support.ptx_kernels import entry, module, simulate

from tt_opt.ptxsim import Fault
from tt_opt.ptxsim.ordering import Accessor
from tt_opt.ptxsim.shadow import LOAD, STORE, Shadow

OVERWRITE = "st.global.u32 [%out+4], 7;"
COPIES = {
    "cp.async": ("cp.async.ca.shared.global [%s], [%out], 16;", OVERWRITE, "cp.async.wait_all;"),
    "bulk load": (
        """mbarrier.init.shared.b64 [%s+512], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%s+512], 16;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%out], 16, [%s+512];""",
        OVERWRITE,
        "mbarrier.try_wait.parity.shared.b64 %p0, [%s+512], 0;",
    ),
    "bulk store": (
        """st.shared.v4.u32 [%s], {1, 2, 3, 4}; fence.proxy.async;
        cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 16; cp.async.bulk.commit_group;
        cp.async.bulk.wait_group.read 0;""",
        "ld.global.u32 %r0, [%out+4];",
        "cp.async.bulk.wait_group 0;",
    ),
}


@pytest.mark.parametrize("copy", COPIES)
def test_an_access_must_wait_for_a_copy(copy):
    start, access, wait = COPIES[copy]
    simulate(module(entry(start + wait + access)), threads=1)
    with pytest.raises(Fault, match=r"overwrites global memory, read by .* of out \[race\]"):
        simulate(module(entry(start + access + wait)), threads=1)


def test_a_store_conflicts_with_the_latest_few_of_many_readers():
    memory = np.zeros(64, np.int32)
    addresses = memory.ctypes.data + 4 * np.arange(64)
    shadow = Shadow(addresses[:1], addresses[-1:] + 4, 4)
    who = Accessor(np.zeros((1, 2, 1), np.int32), np.zeros(1, np.int64), 0, np.ones(1, np.int64), 0)
    for reader in range(100):
        assert not shadow.access(LOAD, reader, who, addresses, 4)
    conflicts = shadow.access(STORE, 100, who, addresses, 4, np.ones(64, np.int32).view(np.uint8))
    assert [conflict.owner for conflict in conflicts] == [99, 98, 97] and memory.all()
