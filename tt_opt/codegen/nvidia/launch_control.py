"""Cluster launch control: a running program takes over the work of one that has not started."""

from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.mbarriers import address_of
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import ttng
from tt_opt.ir.core import Value

_RESPONSE_BYTES = 16


@nvidia_lowers(ttng.ClcTryCancel)
def _try_cancel(e: NvidiaEmitter, op: ttng.ClcTryCancel) -> None:
    """The first CTA of a program asks for all, and each gets the response at its own mbarrier."""
    if not e.gpu.has_launch_control:
        raise op.error(f"{op.name} needs sm_100 or later, not {e.gpu.arch}")
    acts, to_all = e.leader(), ""
    if e.module.num_ctas > 1:
        acts, to_all = e.both(acts, e.compare("eq", e.cta_rank(), 0)), ".multicast::cluster::all"
    asm = Statement(e)
    name = f"clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes{to_all}.b128"
    asm.emit(f"{asm.guard(acts)}{name} {asm.at(address_of(e, op.response))}, {asm.at(address_of(e, op.barrier))};")


@nvidia_lowers(ttng.ClcLoadResult)
def _load_response(e: NvidiaEmitter, op: ttng.ClcLoadResult) -> Values:
    words = e.load_shared(address_of(e, op.response), 0, _RESPONSE_BYTES)
    return [e.cast("bitcast", "<4 x i32>", e.vector("i32", words, 4), "i128")]


def _query(e: NvidiaEmitter, response: Value, question: str, type: str) -> str:
    asm, halves = Statement(e), e.elements(e.cast("bitcast", "i128", e.scalar(response), "<2 x i64>"), "i64", 2)
    query = f"clusterlaunchcontrol.query_cancel.{question}.b128 {asm.result(type)}, response;"
    return asm.emit(f"{{ .reg .b128 response; mov.b128 response, {asm.uses('i64', halves)}; {query} }}", pure=True)[0]


@nvidia_lowers(ttng.ClcIsCanceled)
def _is_canceled(e: NvidiaEmitter, op: ttng.ClcIsCanceled) -> Values:
    return [_query(e, op.response, "is_canceled.pred", "i1")]


@nvidia_lowers(ttng.ClcGetProgramId)
def _program_id(e: NvidiaEmitter, op: ttng.ClcGetProgramId) -> Values:
    """The hardware counts CTAs, and those of a program lie along x."""
    first_cta = _query(e, op.response, f"get_first_ctaid::{op.axis}.b32", "i32")
    return [e.binary("udiv", first_cta, e.module.num_ctas) if op.axis == "x" else first_cta]
