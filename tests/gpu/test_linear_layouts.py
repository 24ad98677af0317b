"""The laws of the layout algebra, and that an encoding means to us what it means to Triton."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tt_opt.analysis.exchange import plan_exchange
from tt_opt.analysis.layouts import linear_encoding, to_linear
from tt_opt.analysis.shared_access import plan_access
from tt_opt.dialects import encodings as enc
from tt_opt.layout.gf2 import Span, all_combinations, combine
from tt_opt.targets.gpu import GPU_TARGETS

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@seeded
@given(st.lists(st.integers(0, 255), max_size=8), st.integers(0, 255))
def test_a_span_solves_exactly_the_combinations(vectors, wanted):
    span = Span(vectors)
    assert 1 << span.rank == len(set(all_combinations(vectors)))
    assert (wanted in span) == (wanted in all_combinations(vectors))
    if wanted in span:
        assert combine(vectors, span.solve(wanted)) == wanted


def random_encoding(rng):
    """Ours, and the same as Triton's Gluon spells it."""
    from triton.experimental.gluon import language as gl

    warps = rng.choice([[4, 1], [4, 2], [8, 1]])
    kind = rng.choice(["blocked", "mma.sync", "wgmma"])
    if kind == "blocked":
        lanes, order = 1 << rng.randint(0, 5), rng.choice([[0, 1], [1, 0]])
        fields = [[1 << rng.randint(0, 3) for _ in range(2)], [lanes, 32 // lanes], warps, order]
        return enc.Blocked(*map(tuple, fields)), gl.BlockedLayout(*fields)
    version, instruction = (2, [16, 8]) if kind == "mma.sync" else (3, [16, 8 << rng.randint(0, 4), 16])
    ours = enc.NvidiaMma(version, 0, tuple(warps), tuple(instruction))
    theirs = gl.NVMMADistributedLayout([version, 0], warps, instruction)
    if rng.random() < 0.5:
        operand, width = rng.randint(0, 1) if version == 2 else 0, 1 << rng.randint(0, 3)
        return enc.DotOperand(operand, ours, width), gl.DotOperandLayout(operand, theirs, width)
    return ours, theirs


def test_distributed_layouts_agree_with_triton():
    pytest.importorskip("triton")
    from triton._C.libtriton import gluon_ir, ir, nvidia
    from triton.experimental.gluon import language as gl

    context, rng = ir.context(), random.Random(0)
    ir.load_dialects(context)
    nvidia.load_dialects(context)
    builder = gluon_ir.GluonOpBuilder(context)
    for _ in range(300):
        (ours, theirs), shape = random_encoding(rng), [1 << rng.randint(0, 8) for _ in range(2)]
        if rng.random() < 0.3:
            dim = rng.randint(0, 1)
            ours, theirs, shape = enc.Slice(dim, ours), gl.SliceLayout(dim, theirs), shape[:1]
        got = linear_encoding(to_linear(ours, tuple(shape)))
        want = builder.to_linear_layout(theirs._to_ir(builder), shape)
        assert sorted(got.register) == sorted(tuple(base) for base in want.reg_bases if any(base)), ours
        assert got.lane == tuple(map(tuple, want.lane_bases)), ours
        assert got.warp == tuple(map(tuple, want.warp_bases)), ours


ROWS = enc.Blocked((1, 8), (4, 8), (4, 1), (1, 0))
COLUMNS = enc.Blocked((8, 1), (8, 4), (1, 4), (0, 1))
ACCUMULATOR = enc.NvidiaMma(3, 0, (4, 1), (16, 64, 16))


@pytest.mark.parametrize("element_bytes", [2, 4, 8])
@pytest.mark.parametrize(("source", "target"), [(ROWS, COLUMNS), (ACCUMULATOR, ROWS), (COLUMNS, ACCUMULATOR)])
def test_common_conversions_have_no_bank_conflicts(source, target, element_bytes):
    source, target = to_linear(source, (128, 64)), to_linear(target, (128, 64))
    offset_of = plan_exchange(source, target, element_bytes, GPU_TARGETS["sm_90"]).shared.offset_span.solve
    for side, is_store in ((source, True), (target, False)):
        access = plan_access(side, offset_of, element_bytes, matrices=True, is_store=is_store)
        assert access.conflict_degree(offset_of, element_bytes) == 1
        assert element_bytes << len(access.registers) >= 4


def test_a_conversion_works_in_rounds_to_fit():
    source, target = to_linear(ACCUMULATOR, (256, 128)), to_linear(ROWS, (256, 128))
    plan = plan_exchange(source, target, 2, GPU_TARGETS["sm_90"], 16384)
    assert (plan.size_bytes, len(plan.rounds)) == (16384, 2)
