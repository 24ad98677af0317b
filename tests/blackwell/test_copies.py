"""The shapes of `tcgen05.cp` that write each row to two warps."""

import numpy as np
import pytest

import tt_opt

KERNEL = """
#plain = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#by_rows = #ttg.linear<{register = REGISTERS, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]],
                        warp = WARPS, block = []}>
#swizzled = #ttg.nvmma_shared<{swizzlingByteWidth = SWIZZLE, transposed = false, elementBitWidth = 32}>
#line = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!shared = !ttg.memdesc<ROWSx32xf32, #swizzled, #ttg.shared_memory>
!memory = !ttg.memdesc<ROWSx32xf32, #ttng.tensor_memory_encoding<BLOCK>, #ttng.tensor_memory, mutable>
!barrier = !ttg.memdesc<1xi64, #line, #ttg.shared_memory, mutable>
!pointers = tensor<ROWSx32x!tt.ptr<f32>, #plain>
!flat = tensor<SIZExi32, #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 1 : i32, ttg.target = "cuda:100"} {
  tt.func public @copy(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
    %zero = arith.constant 0 : i32
    %range = tt.make_range {start = 0 : i32, end = SIZE : i32} : !flat
    %offsets = tt.reshape %range : !flat -> tensor<ROWSx32xi32, #plain>
    %xs = tt.splat %x : !tt.ptr<f32> -> !pointers
    %from = tt.addptr %xs, %offsets : !pointers, tensor<ROWSx32xi32, #plain>
    %tile = tt.load %from : !pointers
    %shared = ttg.local_alloc %tile : (tensor<ROWSx32xf32, #plain>) -> !shared
    %memory = ttng.tmem_alloc : () -> !memory
    %barrier = ttg.local_alloc : () -> !barrier
    ttng.init_barrier %barrier, 1 : !barrier
    ttng.tmem_copy %shared, %memory, %barrier : !shared, !memory, !barrier
    ttng.wait_barrier %barrier, %zero : !barrier
    ttng.inval_barrier %barrier : !barrier
    %back = ttng.tmem_load %memory : !memory -> tensor<ROWSx32xf32, #by_rows>
    %result = ttg.convert_layout %back : tensor<ROWSx32xf32, #by_rows> -> tensor<ROWSx32xf32, #plain>
    %outs = tt.splat %out : !tt.ptr<f32> -> !pointers
    %to = tt.addptr %outs, %offsets : !pointers, tensor<ROWSx32xi32, #plain>
    tt.store %to, %result : !pointers
    tt.return
  }
}
"""


@pytest.mark.parametrize(
    ("shape", "rows", "block", "column_bits", "warps"),
    [
        ("warpx2::02_13", 64, "blockM = 128, blockN = 32, colStride = 1", 5, [[32, 0], [0, 0]]),
        ("warpx2::01_23", 32, "blockM = 64, blockN = 32, colStride = 1, twoCTAs = true", 4, [[0, 0], [0, 16]]),
    ],
)
def test_both_warps_get_their_rows(shape, rows, block, column_bits, warps):
    words = {"ROWS": rows, "SIZE": rows * 32, "BLOCK": block, "WARPS": warps, "SWIZZLE": 4 << column_bits}
    text = KERNEL.replace("REGISTERS", str([[0, 1 << bit] for bit in range(column_bits)]))
    for word, value in words.items():
        text = text.replace(word, str(value))
    kernel = tt_opt.compile(text, arch="sm_100", device="sim")
    assert shape in kernel.asm["ptx"]
    x, out = np.arange(rows * 32, dtype=np.float32), np.zeros(rows * 32, np.float32)
    kernel[(1,)](x, out)
    np.testing.assert_array_equal(out, x)
    assert tt_opt.compile(text, arch="sm_100").asm["cubin"]
