"""Moving some ops of finished TTGIR into random layouts, which the back ends promise to handle."""

import random
from math import prod

from tt_opt.analysis.layouts import layout_of, linear_encoding
from tt_opt.dialects import tt, ttg
from tt_opt.dialects.encodings import Blocked, Slice
from tt_opt.ir import Builder
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.layout import LinearLayout

MOST_OPS = 6
LARGEST_BYTES = 32768


def shake(module, seed):
    rng = random.Random(seed)
    ops = [op for op in module.walk() if _may_move(op)]
    for op in rng.sample(ops, min(len(ops), MOST_OPS)):
        type = op.operands[0].type
        is_blocked = isinstance(op, tt.Scan) or rng.random() < 0.5
        encoding = (_blocked if is_blocked else _linear)(rng, type.shape, layout_of(type))
        before, after = Builder.before(op), Builder.after(op)
        op.set_operands([_converted(before, operand, encoding) for operand in op.operands])
        for result in (result for result in op.results if result.type.is_tensor):
            old, uses = result.type, list(result.uses())
            result.type = old.with_encoding(Slice(op.axis, encoding) if isinstance(op, tt.Reduce) else encoding)
            restored = after(ttg.ConvertLayout, result, type=old)
            for user, index in uses:
                user.set_operand(index, restored)


def _may_move(op):
    if not (op.traits & ELEMENTWISE or isinstance(op, tt.Load | tt.Store | tt.AtomicRMW | tt.Reduce | tt.Scan)):
        return False
    types = [operand.type for operand in op.operands]
    fits = all(type.is_tensor and prod(type.shape) * max(type.element.bits, 8) <= 8 * LARGEST_BYTES for type in types)
    return bool(types) and fits and not layout_of(types[0]).block


def _converted(b, value, encoding):
    return b(ttg.ConvertLayout, value, type=value.type.with_encoding(encoding))


def _blocked(rng, shape, old):
    def spread(bits):
        counts = [1] * len(shape)
        for _ in range(bits):
            counts[rng.choice(rng.choices(range(len(shape)), shape) * 3 + [rng.randrange(len(shape))])] *= 2
        return tuple(counts)

    order = tuple(rng.sample(range(len(shape)), len(shape)))
    return Blocked(spread(rng.randrange(4)), spread(len(old.lane)), spread(len(old.warp)), order)


def _linear(rng, shape, old):
    """Any bit of the index goes to any bit of the hardware. Those left over make copies."""
    lanes, warps = len(old.lane), len(old.warp)
    bits = [1 << bit for bit in range(prod(shape).bit_length() - 1)]
    bits += [0] * max(lanes + warps - len(bits), rng.choice([0, 0, 1]))
    rng.shuffle(bits)
    registers = [bit for bit in bits[lanes + warps :] if bit]
    return linear_encoding(LinearLayout(shape, register=registers, lane=bits[:lanes], warp=bits[lanes:][:warps]))
