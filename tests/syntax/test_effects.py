"""Every op declares what it does to memory, and that is all that a new one needs to get its barriers and fences."""

import pytest

from tt_opt.compiler import run_passes
from tt_opt.dialects import find_op, op_names, tt, ttg
from tt_opt.ir import Builder, Op, constraints, traits
from tt_opt.ir.constraints import IN_SHARED, POINTERS, TENSOR
from tt_opt.ir.fields import Operand
from tt_opt.syntax import parse
from tt_opt.targets.options import Options

# Tile IR orders its accesses by tokens, and no pass of ours moves them.
KINDS = [kind for name in op_names() if not name.startswith("cuda_tile.") and (kind := find_op(name))]
OPAQUE = {"builtin.module", "tt.func", "tt.call", "ttg.inline_asm", "ttc.panel"}
ADDRESSES = [
    getattr(constraints, name)
    for name in [
        "POINTER",
        "POINTERS",
        "POINTER_TENSOR",
        "BLOCK_POINTER",
        "DESCRIPTOR",
        "ANY_DESCRIPTOR",
        "MEMORY",
        "IN_SHARED",
        "IN_TMEM",
    ]
]
ADDRESSES += [constraints.TENSOR_OR_MEMORY, constraints.MBARRIER]
# These compute with an address or pass it on, and touch nothing behind it.
ONLY_ADDRESSES = {
    "tt.addptr ptr",
    "tt.advance ptr",
    "tt.make_tensor_descriptor base",
    "tt.make_tensor_ptr base",
    "triton_cpu.extract_indices src",
    "triton_cpu.ptr_to_memref src",
    "ttng.bounded_descriptor base",
    "ttng.bounded_descriptor desc",
    "ttng.prefetch ptr",
    "ttng.reinterpret_tensor_descriptor raw_desc",
    "ttng.tensor_desc_to_tma_ptr desc",
    "ttng.tensormap_create global_address",
    "ttng.warp_group_dot_wait inputs",
}


def undeclared(kind):
    """What an op's declaration leaves open."""
    is_silent = not (kind.allocates or kind.orders or any(field.declared for field in kind.operand_fields))
    if is_silent and kind.effects is Op.effects and not kind.traits & (traits.PURE | traits.RECURSIVE_EFFECTS):
        yield kind.name
    for field in kind.operand_fields:
        if field.accepts in ADDRESSES and not field.declared and not kind.traits & traits.VIEW:
            yield f"{kind.name} {field.name}"


def test_every_op_declares_what_it_does_to_memory():
    assert {gap for kind in KINDS for gap in undeclared(kind)} == OPAQUE | ONLY_ADDRESSES


def test_declarations_agree_with_each_other():
    for kind in KINDS:
        accesses = any(field.declared for field in kind.operand_fields) or kind.allocates
        assert not (kind.traits & traits.PURE and (accesses or kind.orders)), kind.name
        assert accesses or not kind.traits & (traits.BY_ELEMENT | traits.ONE_THREAD), kind.name
        assert kind.completion or not kind.traits & traits.ASYNC_PROXY, kind.name
        assert kind.orders or not kind.awaits, kind.name
    assert {kind.completion for kind in KINDS} == {kind.awaits for kind in KINDS}


class Forgetful(Op):
    buffer = Operand(IN_SHARED)


class HalfDeclared(Op):
    src = Operand(POINTERS, reads=traits.GLOBAL)
    dst = Operand(IN_SHARED)


class WronglyPure(Op):
    traits = traits.PURE
    src = Operand(IN_SHARED)
    gives = (TENSOR,)


@pytest.mark.parametrize(
    ("kind", "gaps"), [(Forgetful, ["", "buffer"]), (HalfDeclared, ["dst"]), (WronglyPure, ["src"])]
)
def test_an_op_that_keeps_quiet_is_caught(kind, gaps):
    assert [gap.strip() for gap in undeclared(kind)] == gaps


class ThreadsRead(Op):
    buffer = Operand(IN_SHARED, reads=traits.SHARED)


class UnitReads(ThreadsRead):
    completion = traits.STORE_GROUP
    traits = traits.ASYNC_PROXY


WRITES_A_BUFFER = """
#rows = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func @f(%x: tensor<128xf32, #rows>) {
    %a = ttg.local_alloc %x : (tensor<128xf32, #rows>) -> !ttg.memdesc<128xf32, #shared, #ttg.shared_memory, mutable>
    tt.return
  }
}
"""


@pytest.mark.parametrize(
    ("kind", "between"),
    [
        (ThreadsRead, ["ttg.local_barrier"]),
        (UnitReads, ["ttng.fence_async_shared", "ttg.local_barrier"]),
        (Forgetful, ["ttg.local_barrier"]),
    ],
)
def test_an_op_that_no_pass_knows_gets_what_it_needs(kind, between):
    module = parse(WRITES_A_BUFFER)
    [allocation], [end] = module.find(ttg.LocalAlloc), module.find(tt.Return)
    Builder.before(end).create(kind, allocation.result)
    run_passes(module, ["allocate-shared-memory", "fence-insertion", "insert-barriers"], Options("sm_90"), quiet=True)
    assert [op.name for op in end.block][1:-2] == between
