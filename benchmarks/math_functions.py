"""Time the inline math functions beside PyTorch's, on one thread, on f32 data that stays in the cache.

python benchmarks/math_functions.py [FUNCTION …]
"""

import os
import sys
import time

import torch

import tt_opt

COUNT, BLOCK = 1 << 15, 1024
FUNCTIONS = {name: f"math.{name} %x :" for name in ("exp", "exp2", "log", "log2", "erf", "sin")}
for name in ("tanh", "expm1", "log1p", "erfc", "atan"):
    FUNCTIONS[name] = (
        f'tt.extern_elementwise %x {{libname = "", libpath = "", pure = true, symbol = "__nv_{name}f"}} : (T) ->'
    )
KERNEL = """tt.func @apply(%src: !tt.ptr<f32>, %dst: !tt.ptr<f32>) {
  %size = arith.constant BLOCK : i32
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %size : i32
  %lanes = tt.make_range {start = 0 : i32, end = BLOCK : i32} : tensor<BLOCKxi32>
  %starts = tt.splat %start : i32 -> tensor<BLOCKxi32>
  %i = arith.addi %starts, %lanes : tensor<BLOCKxi32>
  %srcs = tt.splat %src : !tt.ptr<f32> -> tensor<BLOCKx!tt.ptr<f32>>
  %dsts = tt.splat %dst : !tt.ptr<f32> -> tensor<BLOCKx!tt.ptr<f32>>
  %from = tt.addptr %srcs, %i : tensor<BLOCKx!tt.ptr<f32>>, tensor<BLOCKxi32>
  %to = tt.addptr %dsts, %i : tensor<BLOCKx!tt.ptr<f32>>, tensor<BLOCKxi32>
  %x = tt.load %from : tensor<BLOCKx!tt.ptr<f32>>
  %y = CALL tensor<BLOCKxf32>
  tt.store %to, %y : tensor<BLOCKx!tt.ptr<f32>>
  tt.return
}"""


def nanoseconds_each(function, *args, **named):
    def once():
        start = time.perf_counter()
        function(*args, **named)
        return time.perf_counter() - start

    return min(once() for _ in range(500)) / COUNT * 1e9


def main(names):
    os.environ["TT_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    x, y = torch.rand(COUNT) * 5 + 0.01, torch.empty(COUNT)
    print("| f32, ns per element | ours | PyTorch | speed-up |\n| --- | --- | --- | --- |")
    for name in names:
        text = (
            KERNEL.replace("CALL", FUNCTIONS[name]).replace("(T)", "(tensor<BLOCKxf32>)").replace("BLOCK", str(BLOCK))
        )
        launch, peer = tt_opt.compile(text, arch="native")[COUNT // BLOCK], getattr(torch, name)
        launch(x, y)
        torch.testing.assert_close(y, peer(x), rtol=1e-6, atol=0)
        ours, theirs = nanoseconds_each(launch, x, y), nanoseconds_each(peer, x, out=y)
        print(f"| `{name}` | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or FUNCTIONS)
