"""The corners of Triton's language that need something of a back end.

tt-python --device cpu|sim|cuda tests/triton_plugin/launch_language.py
"""

import tempfile
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tt_opt
from tt_opt.triton_plugin import selected_device

DEVICE = selected_device()
OFFSET = tl.constexpr(0)


def on_device(values, dtype=None):
    return torch.as_tensor(values, dtype=dtype).to("cuda")


@triton.jit
def convert(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)).to(out.dtype.element_ty))


def converted(x, out):
    convert[(1,)](x, out, out.shape[0])
    return out


def check_fp8_types():
    patterns, floats = on_device(range(256), torch.uint8), torch.empty(256, device="cuda")
    for ours, torchs in ((tl.float8e4b8, torch.float8_e4m3fnuz), (tl.float8e5b16, torch.float8_e5m2fnuz)):
        converted(triton.reinterpret(patterns, ours), floats)
        torch.testing.assert_close(floats.cpu(), patterns.cpu().view(torchs).float(), rtol=0, atol=0, equal_nan=True)
        assert converted(floats, triton.reinterpret(patterns * 0, torchs)).base.equal(patterns)
    converted(triton.reinterpret(patterns, tl.float8e4b15), floats)
    values = [(bits % 8 / 8 + (bits >= 8)) * 2.0 ** (max(bits // 8, 1) - 15) for bits in range(128)]
    assert floats.tolist() == values + [-value for value in values]
    awkward = on_device([1.0624, 1.0625, -1.0625, 1.75, 1e9, -1e9, float("nan"), 2**-18])
    narrow = converted(awkward, triton.reinterpret(patterns[:8] * 0, tl.float8e4b15))
    assert narrow.base.tolist() == [0x78, 0x79, 0xF9, 0x7E, 0x7E, 0xFE, 0x7E, 0x01]


def check_reinterpretation():
    words = on_device([0, 0x40003C00, 0x44004200, 0], torch.int32)[1:]
    assert converted(triton.reinterpret(words, torch.float16), on_device([0.0] * 4)).tolist() == [1, 2, 3, 4]
    halves = on_device([1, 0, 2, 0, 9], torch.int16)
    assert converted(triton.reinterpret(halves, tl.int32), on_device([0.0] * 2)).tolist() == [1, 2]


@triton.jit
def put_flag(out, flag: tl.int1):
    tl.store(out, flag)


def check_truth_values():
    for flag in (0, 2, -3, 256, True):
        put_flag[(1,)](out := on_device([7], torch.int32), flag)
        assert out.item() == bool(flag), flag


def check_options_of_other_gpus():
    put_flag[(1,)](out := on_device([7]), True, waves_per_eu=2, matrix_instr_nonkdim=16, kpack=2)
    assert out.item() == 1
    with pytest.raises(KeyError, match="waves"):
        put_flag[(1,)](out, True, waves=2)
    for arch in ("sm70", "sm80"):
        kernel = put_flag[(1,)](out := on_device([7]), True, arch=arch)
        assert out.item() == 1 and (DEVICE == "cpu" or f"cuda:{max(int(arch[2:]), 75)}" in kernel.asm["ttgir"])


@triton.jit
def sum_of_squares(x, count, KEEPS: tl.constexpr):
    total, first = 0.0, tl.load(x)
    for _ in tl.range(count, disable_licm=KEEPS):
        total += first * first
    tl.store(x, total)


def check_disable_licm():
    for keeps in (False, True):
        kernel = sum_of_squares[(1,)](x := on_device([3.0]), 5, keeps)
        assert x.item() == 45 and ("arith.mulf" in kernel.asm["ttir"].partition("scf.for")[2]) == keeps
        assert DEVICE == "cpu" or ("llvm.licm.disable" in kernel.asm["llir"]) == keeps


@triton.jit
def triangle(out, first, count):
    written = 0
    for i in tl.range(first, count, flatten=True):
        for j in range(i, 2 * i, 2):
            tl.store(out + written, i * 10 + j)
            written += 1


@triton.jit
def causal_product(a, out, tiles):
    square = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    for i in tl.range(tiles, flatten=True):
        total = tl.zeros((16, 16), tl.float32)
        for j in range(i // 2, i + 1):
            total = tl.dot(tl.load(a + i * 256 + square), tl.load(a + j * 256 + square), total)
        tl.store(out + i * 256 + square, total)


def check_flatten():
    a, out = torch.randint(-3, 4, (5, 16, 16)).float(), torch.empty(5, 16, 16, device="cuda")
    causal_product[(1,)](a.to("cuda", torch.half), out, 5)
    assert out.cpu().equal(torch.stack([a[i] @ a[i // 2 : i + 1].sum(0) for i in range(5)]))
    for first in (2, 0):  # From 0, an inner loop is empty.
        triangle[(1,)](out := on_device([0] * 9), first, 6)
        expected = [i * 10 + j for i in range(first, 6) for j in range(i, 2 * i, 2)]
        assert out.tolist() == (expected + [0])[:9]


@triton.jit
def long_scaled_product(a, b, scales, out):
    m, k, groups = tl.arange(0, 64), tl.arange(0, 512), tl.arange(0, 16)
    a, b = tl.load(a + m[:, None] * 512 + k[None, :]), tl.load(b + k[:, None] * 64 + m[None, :])
    scales = tl.load(scales + m[:, None] * 16 + groups[None, :])
    tl.store(out + m[:, None] * 64 + m[None, :], tl.dot_scaled(a, None, "fp16", b, scales, "e5m2"))


def check_that_scaled_operands_fit():
    """Widened to tf32, both together would overflow shared memory."""
    a, b, powers = (torch.randint(-2, 3, shape).float() for shape in ((64, 512), (512, 64), (64, 16)))
    narrow = on_device(a, torch.half), on_device(b, torch.float8_e5m2), on_device(powers + 127, torch.uint8)
    long_scaled_product[(1,)](*narrow, out := torch.empty(64, 64, device="cuda"), num_warps=8)
    assert out.cpu().equal(a @ (b * 2 ** powers.repeat_interleave(32, 1).T))


@triton.jit
def extremes(low, high, x):
    values = tl.load(x + tl.arange(0, 8))
    low.atomic_min([0], values)
    high.atomic_max([0], values)


def check_extremes_without_tma():
    old, new = [1, 1, -1, -1, 2, -2, 3, 5], [2, -2, 2, -2, 1, -1, float("nan"), 0]
    low, high, x = (on_device(values, torch.half) for values in (old, old, new))
    extremes[(1,)](*(TensorDescriptor(each, [7], [1], [8]) for each in (low, high)), x, arch="sm80")
    assert (low.tolist(), high.tolist()) == ([1, -2, -1, -2, 1, -2, 3, 5], [2, 1, 2, -1, 2, -1, 3, 5])


def check_a_file_of_ir():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "bare.ttir")).write_text(
            """tt.func @bare(%out: !tt.ptr<i32>) {
                 ttg.warp_specialize(%out)
                 default { ttg.warp_yield }
                 partition0(%to: !tt.ptr<i32>) num_warps(1) {
                   %five = arith.constant 5 : i32
                   tt.store %to, %five : !tt.ptr<i32>
                   ttg.warp_return
                 } : (!tt.ptr<i32>) -> ()
                 tt.return
               }"""
        )
        triton.compile(str(path))[1, 1, 1](out := on_device([0], torch.int32))
    assert out.item() == 5


@triton.jit
def through_tables(tables, out, INDEX: tl.constexpr):
    table = tl.load(tables).to(tl.pointer_type(tl.int64))
    rows = tl.load(table + tl.arange(0, 2)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.arange(0, 2), tl.load(rows + INDEX))


def check_pointer_tables():
    rows, out = [on_device([1.0, 2.0]), on_device([3.0, 4.0])], on_device([0.0, 0.0])
    table = on_device([row.data_ptr() for row in rows])
    through_tables[(1,)](on_device([table.data_ptr()]), out, 1)
    assert out.tolist() == [2, 4]
    if DEVICE == "sim":
        with pytest.raises(tt_opt.LaunchError, match="out-of-bounds"):
            through_tables[(1,)](on_device([table.data_ptr()]), out, 2)


def put(x):
    tl.store(x, 1234567)


def check_dumps_and_overrides():
    with tempfile.TemporaryDirectory() as folder, triton.knobs.cache.scope(), triton.knobs.compilation.scope():
        triton.knobs.cache.dump_dir = triton.knobs.cache.override_dir = folder
        triton.knobs.compilation.always_compile = triton.knobs.compilation.dump_ir = True
        triton.jit(put)[(1,)](x := on_device([0]))
        dumped = {path: path.read_text("latin-1") for path in Path(folder).glob("*/put.*")}
        stages = ("ttir", "ttcir", "llir", "asm") if DEVICE == "cpu" else ("ttir", "ttgir", "llir", "ptx")
        assert {path.suffix[1:] for path, text in dumped.items() if "1234567" in text} >= set(stages)
        triton.knobs.compilation.dump_ir, triton.knobs.compilation.override = False, True
        for edited in ("ttir",) if DEVICE == "cpu" else ("ttir", "ttgir", "ptx"):
            path = next(path for path in dumped if path.suffix[1:] == edited)
            earlier = stages[: stages.index(edited)]
            for other, text in dumped.items():  # Those of earlier stages stay as they were dumped.
                other.write_text(text) if other.suffix[1:] in earlier else other.unlink(missing_ok=True)
            path.write_text(dumped[path].replace("1234567", "7"))
            triton.jit(put)[(1,)](x := on_device([0]))
            assert x.item() == 7, edited
        path.with_suffix(".llir").write_text("; edited")
        path.unlink()
        with pytest.raises(NotImplementedError, match="not its llir"):
            triton.jit(put)[(1,)](x)


def check_listings():
    asm = put_flag[(1,)](on_device([0]), True).asm
    assert DEVICE == "sim" or "put_flag" in asm["asm" if DEVICE == "cpu" else "sass"]
    with pytest.raises(KeyError, match="only tt-opt can launch"):
        asm["cubin"]


@triton.autotune([triton.Config({"BLOCK": 4}, num_warps=2)], key=[])
@triton.jit
def count_up(out, pair, TYPE: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), (tl.arange(0, BLOCK) * pair[0] + pair[1] + OFFSET).to(TYPE))


def check_compiling_a_function():
    global OFFSET
    OFFSET = tl.constexpr(100)
    arch = "sm_90" if DEVICE == "cuda" else None
    kernel = tt_opt.compile(count_up, signature="*fp32:16,(i32,20),tl.int8", device=DEVICE, arch=arch)
    kernel[1](out := on_device([0.0] * 4), 5)
    assert out.tolist() == [120, 125, -126, -121]
    assert DEVICE != "cpu" or "count_up" in kernel.asm["asm"]
    with pytest.raises(tt_opt.CompileError, match="no entry for TYPE"):
        tt_opt.compile(count_up, signature="*fp32,(i32,1)")


if __name__ == "__main__":
    check_fp8_types()
    check_reinterpretation()
    check_truth_values()
    check_options_of_other_gpus()
    if "disable_licm" in tl.range.__init__.__code__.co_varnames:
        check_disable_licm()
    check_flatten()
    check_extremes_without_tma()
    if DEVICE != "cpu":
        check_that_scaled_operands_fit()
        check_a_file_of_ir()
    check_pointer_tables()
    check_dumps_and_overrides()
    check_listings()
    check_compiling_a_function()
    print("all of the language works")
