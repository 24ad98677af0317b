"""Quantised weights become exactly the floats that they stand for, however they are packed."""

import ml_dtypes
import numpy as np
import pytest
from support.gpu_running import DEVICES, launcher
from support.kernel_builder import Expr, Kernel, type_named

from tt_opt import interp
from tt_opt.compiler.translation import translate
from tt_opt.dialects import arith, tt, ttg
from tt_opt.syntax import parse
from tt_opt.targets.options import Options

FORMATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
BLOCK = 1024
pytestmark = pytest.mark.parametrize("device", DEVICES)


def right(x, amount):
    return x.kernel.op(arith.ShRSI, x, amount)


def right_unsigned(x, amount):
    return x.kernel.op(arith.ShRUI, x, amount)


def signed_field(x, start, bits):
    width = x.type.element.bits
    return right(x.kernel.op(arith.ShLI, x, width - start - bits), width - bits)


def conversions(byte, word, i, format):
    """Each in a way of its own, with zero points at and beyond the limits of the short ways."""
    wide, nibble = byte.cast(arith.ExtUI, "i32"), right(word, i % 8 * 4) & 15
    signed = [
        *(byte, byte - 8, right(byte, 4), signed_field(byte, 0, 4), (byte & 15) - 8, (byte & 127) + 100),
        *(wide - 128, wide - (word & 255), byte.cast(arith.ExtSI, "i32") - 256, right(wide, i % 2 * 4) & 15),
        *(nibble - 8, nibble + 32, nibble - 64, nibble - 200, nibble - 3001, nibble - ((right(word, 9) & 15) + 1)),
        *(right(word, i % 16 * 2) & 3, right(word, i % 10 * 3) & 7, right(word, i % 4 * 8) & 255),
        *(right(word, i % 31) & 15, right(word, 6) & 15, signed_field(word, 5, 7) - 64, signed_field(word, 13, 8)),
        *(right_unsigned(word, 28), nibble.cast(arith.TruncI, "i8"), right(word.cast(arith.TruncI, "i16"), 8) & 15),
    ]
    unsigned = [byte, (byte & 15) - 8, right_unsigned(byte, 4), right(byte, 4), nibble]
    floats = [x.cast(arith.SIToFP, format) for x in signed] + [x.cast(arith.UIToFP, format) for x in unsigned]
    points = [8, 0.5, -0.0, 128, (word & 15).cast(arith.SIToFP, format)]
    return floats + [x.cast(arith.UIToFP, format) - point for x in (byte, nibble) for point in points]


@pytest.mark.parametrize("format", FORMATS)
def test_bit_fields_are_converted_exactly(format, device):
    k = Kernel(f"*i8:16 *i32:16 *{format}:16")
    i = k.arange(BLOCK)
    rows = conversions(k.load(k.params[0] + i), k.load(k.params[1] + i), i, format)
    for row, value in enumerate(rows):
        k.store(k.params[2] + i + row * BLOCK, value)
    rng = np.random.default_rng(0)
    inputs = [rng.permutation(BLOCK).astype(np.int8), rng.integers(-(2**31), 2**31, BLOCK, np.int32)]
    got, want = np.zeros((2, len(rows), BLOCK), np.uint16)
    launcher(k.text, device)((1,), [*inputs, got.view(FORMATS[format])])
    interp.run(parse(k.text), (1,), [*inputs, want.view(FORMATS[format])])
    np.testing.assert_array_equal(got, want)


def reshaped(x, shape):
    return Expr(x.kernel, x.kernel.b(tt.Reshape, x.value, type=x.type.with_shape(shape)))


def words_along_k(k, weights, scales, ks, ns, format):
    """GPTQ."""
    words = k.load(weights.cast(tt.Bitcast, "*i32") + (ks[:, None] // 8 * 128 + ns[None, :]))
    return ((right(words, ks[:, None] % 8 * 4) & 15) - 8).cast(arith.SIToFP, format) * k.load(scales + ns)[None, :]


def words_along_n(k, weights, scales, ks, ns, format):
    """AWQ."""
    words = k.load(weights.cast(tt.Bitcast, "*i32") + (ks[:, None] * 16 + k.arange(ns.type.size // 8)[None, :]))
    for _ in range(3):
        words = reshaped(k.op(tt.Join, words, words), (words.type.shape[0], 2 * words.type.shape[1]))
    return (right(words, ns[None, :] % 8 * 4) & 15).cast(arith.SIToFP, format) * k.load(scales + ns)[None, :]


def bytes_through_f32(k, weights, scales, ks, ns, format):
    pairs = k.load(weights + (ks[:, None] // 2 + ns[None, :] * 256)).cast(arith.ExtUI, "i32")
    numbers = (right_unsigned(pairs, ks[:, None] % 2 * 4) & 15).cast(arith.SIToFP, "f32") - 8
    scale = k.load(scales + (ns[None, :] * 4 + ks[:, None] // 128)).cast(arith.ExtF, "f32")
    return (numbers * scale).cast(arith.TruncF, format)


def bytes_in_rows(k, weights, scales, ks, ns, format):
    return k.load(weights + (ks[:, None] * 128 + ns[None, :])).cast(arith.SIToFP, format)


def fp8_in_rows(k, weights, scales, ks, ns, format):
    """As a cache of values."""
    numbers = k.load(weights.cast(tt.Bitcast, "*f8e4m3") + (ks[:, None] * 128 + ns[None, :]))
    return (numbers.cast(tt.FpToFp, "f32") * 3).cast(arith.TruncF, format)


def whole_bytes(k, weights, scales, ks, ns, format):
    return k.load(weights + (ks[:, None] + ns[None, :] * 512)).cast(arith.SIToFP, format)


def product(decode, format, m, n, depth):
    k = Kernel(f"*{format}:16 *i8:16 *{format}:16 *f32:16 i32")
    a, weights, scales, c, count = k.params

    def step(start, total):
        ks = k.arange(depth) + start
        left = k.load(a + (k.arange(m)[:, None] * 512 + ks[None, :]))
        return k.dot(left, decode(k, weights, scales, ks, k.arange(n), format), total)

    (total,) = k.loop(0, count, depth, [k.constant(0, type_named("f32"), (m, n))], step)
    k.store(c + k.tile(m, n), total)
    return k.text


@pytest.mark.parametrize(
    "decode, format, shape",
    [
        (words_along_k, "f16", (16, 64, 64)),
        (words_along_k, "bf16", (16, 32, 64)),
        (words_along_n, "f16", (32, 32, 32)),
        (words_along_n, "bf16", (16, 128, 64)),
        (bytes_through_f32, "bf16", (64, 64, 32)),
        (bytes_through_f32, "f16", (16, 32, 64)),
        (bytes_in_rows, "f16", (16, 32, 32)),
        (fp8_in_rows, "bf16", (16, 32, 32)),
        (whole_bytes, "bf16", (32, 128, 64)),
    ],
)
def test_weights_go_to_the_tensor_cores_in_registers(decode, format, shape, device):
    text, rng, dtype = product(decode, format, *shape), np.random.default_rng(0), FORMATS[format]
    stages = translate(parse(text), Options(arch="sm_90"), "ptx", keep_ir=True).asm
    assert "cvt.rn.f32.s32" not in stages["ptx"]
    stored = [buffer.src.op for buffer in parse(stages["ttgir"]).find(ttg.LocalAlloc) if buffer.src]
    assert not any(isinstance(op, arith.MulF | arith.SIToFP) for op in stored)
    a, scales = (rng.integers(-3, 4, size).astype(dtype) for size in (64 * 512, 512))
    weights = rng.integers(-128, 128, 1 << 16, np.int8) & (-65 if decode is fp8_in_rows else -1)  # Small, and no NaN.
    inputs, (got, want) = [a, weights, scales], np.zeros((2, *shape[:2]), np.float32)
    launcher(text, device)((1,), [*inputs, got, 7 * shape[2]])
    interp.run(parse(text), (1,), [*inputs, want, 7 * shape[2]])
    np.testing.assert_array_equal(got, want)
