"""Kernels in cuTile Python that together use every family of ops. Running this file exports them to exported/:

pip install cuda-tile==1.9.0 && python tests/tile/cutile_kernels.py

test_execution.py says what each must compute.
"""

from pathlib import Path

import cuda.tile as ct
from cuda.tile import compilation as cc

ZERO = ct.PaddingMode.ZERO


def floats(x, y, out):
    a, b = ct.load(x, (0,), (64,)), ct.load(y, (0,), (64,))
    ct.store(out, (0,), ct.sin(a) + ct.cos(a) * ct.tan(a / 4) - ct.abs(-a))
    ct.store(out, (1,), ct.sinh(a) + ct.cosh(a) + ct.tanh(a) + ct.atan2(a, b))
    ct.store(out, (2,), ct.exp(a) + ct.exp2(a, flush_to_zero=True) + ct.log(b) + ct.log2(b))
    ct.store(out, (3,), ct.sqrt(b) + ct.rsqrt(b) + ct.pow(b, a) + a % b)
    ct.store(out, (4,), ct.floor(a) + ct.ceil(b) + ct.maximum(a, b) * ct.minimum(a, b))
    ct.store(out, (5,), ct.where(a < b, a, ct.truediv(a, b, rounding_mode=ct.RoundingMode.APPROX)))


def integers(x, y, out):
    a, b = ct.load(x, (0,), (64,)), ct.load(y, (0,), (64,))
    ct.store(out, (0,), a // b * 1000 + a % b + ct.cdiv(ct.abs(a), b))
    ct.store(out, (1,), ((a & b) | (a ^ 5)) + (a << 3) - (a >> 2))
    ct.store(out, (2,), ct.maximum(a, b) * ct.minimum(-a, b) + ct.where(a >= b, 1, 0))
    unsigned = ct.bitcast(a, ct.uint32)
    ct.store(out, (3,), ct.bitcast(ct.maximum(unsigned >> 4, unsigned // 7), ct.int32))


def casts(x, out, flags):
    a = ct.load(x, (0,), (64,))
    ct.store(out, (0,), a.astype(ct.float16).astype(ct.bfloat16).astype(ct.float32))
    ct.store(out, (1,), a.astype(ct.float8_e5m2).astype(ct.float32))
    ct.store(
        out, (2,), (a * 100).astype(ct.int32).astype(ct.int8).astype(ct.int64).astype(ct.float64).astype(ct.float32)
    )
    ct.store(out, (3,), a.astype(ct.tfloat32).astype(ct.float32))
    halves = ct.unpack_from_bytes(ct.pack_to_bytes(a), ct.int16)
    ct.store(out, (2,), ct.load(out, (2,), (64,)) + 1)
    ct.store(out, (2,), halves.astype(ct.float32))
    ct.store(flags, (0,), a > 0)


def shapes(x, out):
    a = ct.load(x, (0, 0), (8, 16))
    turned = ct.permute(a.reshape((2, 4, 16)), (1, 2, 0)).reshape((8, 16))
    corner = ct.extract(a, (1, ct.bid(0) + 2), (4, 4))
    ct.store(out, (0, 0), ct.cat((turned, ct.insert(a, (0, 3), corner)), 0))
    ct.store(
        out, (2, 0), ct.broadcast_to(ct.extract(a, (5, 0), (1, 16)), (8, 16)) + ct.extract(a, (7, 7), (1, 1)).item()
    )


def combiners(x, out, places):
    a = ct.load(x, (0, 0), (8, 32), padding_mode=ct.PaddingMode.NEG_INF)
    ct.store(places, (0,), ct.argmax(a, 1))
    a = ct.maximum(a, -1.0)
    ct.store(out, (0, 0), ct.cumsum(a, 1) + ct.cumsum(a, 0, reverse=True) + ct.sum(a))
    _, sums = ct.scan((a * 0.5, a), 1, lambda f, x, g, y: (f * g, x * g + y), (1.0, 0.0))
    ct.store(out, (1, 0), sums)


def control(x, out):
    i = ct.bid(0)
    n = ct.load(x, (i,), ())
    if n < 1:
        return
    steps, total = 0, ct.zeros((4,), ct.int32)
    while n != 1:
        steps += 1
        if steps == 20:
            break
        if n % 2 == 0:
            n = n // 2
            continue
        n = 3 * n + 1
    for j in range(1, steps, 2):
        if j % 3 == 0:
            continue
        total += j * ct.arange(4, dtype=ct.int32)
    ct.store(out, (i,), total + steps + ct.num_blocks(0))


def pointers(x, places, out):
    lanes = ct.bid(0) * 32 + ct.arange(32, dtype=ct.int32)
    ct.assert_(lanes < 1000, "too many blocks")
    values = ct.gather(x, ct.gather(places, lanes), padding_value=-1.0)
    ct.scatter(out, out.shape[0] - 1 - lanes, values)


def atomics(x, counts, slots, sums):
    values = ct.load(x, (ct.bid(0),), (32,))
    ct.atomic_add(counts, values % 8, 1)
    ct.atomic_max(counts, 8, ct.max(values))
    ct.atomic_or(counts, 9 + values % 2, values)
    ct.atomic_cas(slots, ct.bid(0) * 32 + ct.arange(32, dtype=ct.int32), 0, values)
    sums.tiled_view((32,)).atomic_store_add((0,), values.astype(ct.float32))


def products(a, b, x, y, whole, out):
    left, right = ct.load(a, (0, 0), (32, 32)), ct.load(b, (0, 0), (32, 32), order=(1, 0))
    signed = ct.mma(left, right, ct.zeros((32, 32), ct.int32))
    ct.store(whole, (0, 0), ct.mma(ct.bitcast(left, ct.uint8), right, signed))
    p, q = ct.load(x, (0, 0, 0), (2, 16, 16)), ct.load(y, (0, 0, 0), (2, 16, 16))
    batched = ct.mma(p, q, ct.ones((2, 16, 16), ct.float32))
    ct.store(out, (0, 0, 0), ct.mma(p.astype(ct.tfloat32), q.astype(ct.tfloat32), batched))


def scaled(a, b, scales, out):
    left, right = ct.load(a, (0, 0), (32, 64)), ct.load(b, (0, 0), (64, 32))
    by_row, by_column = ct.load(scales, (0, 0), (32, 2)), ct.load(scales, (0, 1), (2, 32), order=(1, 0))
    ct.store(out, (0, 0), ct.mma_scaled(left, by_row, right, by_column, ct.zeros((32, 32), ct.float32)))


def views(x, rows, out):
    windows = x.tiled_view((4, 8), padding_mode=ZERO, traversal_steps=(2, 4))
    total = ct.zeros((4, 8), ct.float32)
    for i in range(windows.num_tiles(0)):
        total += windows.load((i, 1))
    ct.store(out, (0, 0), total + ct.num_tiles(x, 1, (4, 8)))
    picked = ct.load_advanced_indexing(x, (ct.load(rows, (0,), (4,)), ct.Slice(3, 8)), padding_mode=ZERO)
    ct.store(out, (1, 0), picked)


def printing(x):
    ct.printf("first: %d\n", ct.load(x, (0,), ()))


def array(dtype, rank=1):
    return cc.ArrayConstraint(
        dtype, rank, index_dtype=ct.int32, stride_lower_bound_incl=0, alias_groups=(), may_alias_internally=False
    )


F, I, F2, F3 = array(ct.float32), array(ct.int32), array(ct.float32, 2), array(ct.float32, 3)  # noqa: E741
BYTES, FP8 = array(ct.int8, 2), array(ct.float8_e4m3fn, 2)
KERNELS = {
    floats: ("13.2", [F, F, F]),
    integers: ("13.1", [I, I, I]),
    casts: ("13.4", [F, F, array(ct.bool_)]),
    shapes: ("13.4", [F2, F2]),
    combiners: ("13.1", [F2, F2, I]),
    control: ("13.2", [I, I]),
    pointers: ("13.5", [F, I, F]),
    atomics: ("13.5", [I, I, I, F]),
    products: ("13.3", [BYTES, BYTES, F3, F3, array(ct.int32, 2), F3]),
    scaled: ("13.3", [FP8, FP8, array(ct.float8_e8m0fnu, 2), F2]),
    views: ("13.4", [F2, I, F2]),
    printing: ("13.3", [I]),
}

if __name__ == "__main__":
    for function, (version, parameters) in KERNELS.items():
        cc.export_kernel(
            ct.kernel(function),
            [cc.KernelSignature(parameters, cc.CallingConvention.cutile_python_v1(), function.__name__)],
            Path(__file__).parent / "exported" / f"{function.__name__}.tileirbc",
            output_format="tileir_bytecode",
            bytecode_version=version,
            gpu_code="sm_100",
            debug_info="none",
        )
