"""Cluster launch control. A request succeeds for as long as some cluster has not started.

The hardware's response is opaque. Here it is four words: the id of the cluster's first CTA, and whether there is one.
"""

import numpy as np

from tt_opt.ptxsim.instructions.bulk_copies import CHUNK_BYTES, Issuer, by_each_thread, in_rank, land
from tt_opt.ptxsim.instructions.mbarriers import shared_address
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers
from tt_opt.ptxsim.program import Action
from tt_opt.ptxsim.special import coordinates
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import PRED, TYPES, U32

_NO_CLUSTER = (0x7FFFFFFF, 0x7FFFFFFF, 0x7FFFFFFF, 0)  # The id is undefined, so it is one that will be noticed.


@decodes("clusterlaunchcontrol.try_cancel")
def _try_cancel(op: Modifiers, instruction: Instruction) -> Action:
    op.expect("async", "mbarrier::complete_tx::bytes")
    op.ignore("shared::cta")
    to_all = op.take("multicast::cluster::all")
    response, mbarrier = (shared_address(instruction, operand) for operand in instruction.operands)

    def issue(issuer: Issuer) -> None:
        launch, words = issuer.cta.launch, np.array(_NO_CLUSTER, np.uint32)
        issuer.check_aligned(issuer(response), CHUNK_BYTES, "shared")
        if (index := next(launch.unstarted, None)) is not None:
            words[:] = *np.multiply(coordinates(index, launch.clusters), launch.cluster_shape), 1
        for rank in range(launch.ctas_per_cluster) if to_all else [issuer.cta.rank]:
            place = np.array([in_rank(issuer(response), rank)])
            land(issuer, place, words, int(in_rank(issuer(mbarrier), rank)), CHUNK_BYTES)

    return by_each_thread(issue)


@decodes("clusterlaunchcontrol.query_cancel")
def _query(op: Modifiers, instruction: Instruction) -> Action:
    axis = op.require("is_canceled|get_first_ctaid::([xyz])")[1]
    write = instruction.writer(instruction.operands[0], U32 if axis else PRED)
    response = instruction.reader(instruction.operands[1], TYPES["b128"])

    def run(cta: Cta, active: Threads) -> None:
        words = response(cta.registers).view(np.uint32).reshape(-1, 4)
        write(cta.registers, words[:, "xyz".index(axis)].copy() if axis else words[:, 3] != 0, active)

    return run
