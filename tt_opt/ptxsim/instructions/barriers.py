"""Barriers of the warp, the CTA and the cluster; fences; and the handing over of registers."""

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.instructions.access import SCOPES, SEMANTICS
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.instructions.warp import converges
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.operands import Instruction, Modifiers
from tt_opt.ptxsim.program import Action, Wait
from tt_opt.ptxsim.threads import WARP, Threads
from tt_opt.ptxsim.types import PRED, U32


def no_effect(cta: Cta, active: Threads) -> None:
    pass


def _in_warps(cta: Cta, active: Threads, warps: list[int]) -> Threads:
    chosen = np.zeros(cta.launch.warps_per_cta, bool)
    chosen[warps] = True
    return active.where(chosen.repeat(WARP))


@decodes("bar.warp.sync")
def _warp_barrier(op: Modifiers, instruction: Instruction) -> Action:
    converges(instruction, instruction.operands[0])
    return lambda cta, active: cta.ordering.tick(cta.warps(active))


@decodes("bar", "barrier")
def _named_barrier(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore("cta", "aligned")
    kind, operands = op.require("sync|arrive|red")[0], instruction.operands
    reduction = op.require("popc|and|or")[0] if kind == "red" else None
    write = instruction.writer(operands[0], op.type) if reduction else None
    vote = instruction.reader(operands[-1], PRED) if reduction else None
    name, *count = (instruction.reader(operand, U32) for operand in (operands[1:-1] if reduction else operands))
    converges(instruction)

    is_usual = kind == "sync" and operands == ["0"]

    def arrive(cta: Cta, active: Threads) -> None:
        if is_usual and active.is_all and not cta.barriers.meetings:
            cta.ordering.meet(cta.first_warp, cta.launch.warps_per_cta)
            return
        votes = (vote(cta.registers) & active.mask).reshape(-1, WARP).sum(1).tolist() if vote else None
        for number, group in active.group_by(name(cta.registers)):
            threads = int(count[0](cta.registers)[group.ids[0]]) if count else None
            cta.barriers.arrive(number, threads, group.warps.tolist(), kind != "arrive", votes)

    def wait(cta: Cta, active: Threads) -> Wait | None:
        barriers = cta.barriers
        if write:
            outcomes = [barriers.outcomes.get(warp, (0, 0)) for warp in range(cta.launch.warps_per_cta)]
            votes, voters = np.array(outcomes, np.uint32).repeat(WARP, 0).T.copy()
            write(cta.registers, {"popc": votes, "and": votes == voters, "or": votes != 0}[reduction or ""], active)
        warps = [warp for warp in active.warps.tolist() if warp in barriers.waiting_at] if barriers.waiting_at else []
        if not warps:
            return None
        return Wait(_in_warps(cta, active, warps), lambda: barriers.describe(barriers.waiting_at[warps[0]]))

    if kind != "arrive":
        instruction.then(wait)
    return arrive


@decodes("barrier.cluster")
def _cluster_barrier(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore("aligned", *SEMANTICS)
    converges(instruction)

    def arrive(cta: Cta, active: Threads) -> None:
        cta.cluster.barrier.arrive(cta.warps(active))

    def wait(cta: Cta, active: Threads) -> Wait | None:
        warps = (cta.cluster.barrier.try_wait(cta.warps(active)) - cta.first_warp).tolist()
        return Wait(_in_warps(cta, active, warps), lambda: "the cluster's barrier") if warps else None

    return arrive if op.require("arrive|wait")[0] == "arrive" else wait


@decodes("fence", "membar")
def _fence(op: Modifiers, instruction: Instruction) -> Action:
    """Memory is sequentially consistent here. Fences only leave a trace, for the checks."""
    orders_memory = not {"proxy", "mbarrier_init"} & set(op.left)
    op.ignore("sc", "gl", "mbarrier_init", "alias", *SCOPES, *SEMANTICS)
    op.take_matching("sync_restrict::.*")
    proxy = op.take("proxy") and op.take("async", "async::generic", "tensormap::generic")
    is_global = op.take("global", "shared::cta", "shared::cluster") == "global"
    if proxy == "tensormap::generic" and instruction.operands:
        address = instruction.address(instruction.operands[0])

        def acquire(cta: Cta, active: Threads) -> None:
            for place, _ in active.group_by(address(cta.registers)):
                cta.launch.tensor_map_users.get(place, set()).add(cta.id)

        return acquire
    if proxy and proxy.startswith("async") and not is_global:
        return lambda cta, active: cta.ordering.proxy_fence(cta.warps(active))
    return _release_and_acquire if orders_memory else no_effect


def _release_and_acquire(cta: Cta, active: Threads) -> None:
    cta.cluster.global_races.fence(cta.warps(active))


@decodes("setmaxnreg")
def _setmaxnreg(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore("sync", "aligned")
    grows, wanted = op.require("inc|dec")[0] == "inc", instruction.integer(instruction.operands[0])
    if wanted % 8 or not 24 <= wanted <= 256:
        raise Fault("invalid", f"setmaxnreg takes a multiple of 8 from 24 to 256, not {wanted}")
    if "maxnreg" not in instruction.program.entry.directives:
        return no_effect  # ptxas drops it, since it cannot know how many registers the threads start with.
    converges(instruction)

    def run(cta: Cta, active: Threads) -> Wait | None:
        short = []
        for warp in active.warps.tolist():
            more = wanted - int(cta.register_budget[warp])
            if more < 0 if grows else more > 0:
                raise Fault("invalid", f"setmaxnreg.{'inc' if grows else 'dec'} to {wanted} from {wanted - more}")
            if more > cta.spare_registers:
                short.append(warp)
            else:
                cta.spare_registers -= more
                cta.register_budget[warp] = wanted
        if not short:
            return None
        return Wait(_in_warps(cta, active, short), lambda: f"{wanted} registers each, which no other warp gives up")

    return run
