// RUN: tt-opt %s --split-input-file --replace-own-ops --fit-triton-layouts --spell-out-completion --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,OLD
// RUN: tt-opt %s --split-input-file --syntax 3.9 --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,NEW

// CHECK-LABEL: @arithmetic
// CHECK:       tt.elementwise_inline_asm "mul.rn.f32 $0, $1, $2;"
// OLD:         arith.constant -0.0
// OLD-NEXT:    arith.subf
// NEW:         arith.negf
// CHECK:       symbol = "__nv_tanhf"
// CHECK:       tt.bitcast
// CHECK-NOT:   ttng.prefetch
// CHECK:       tt.elementwise_inline_asm "fence.proxy.async.global;" {{.*}}pure = false
// CHECK-NEXT:  tt.store
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @arithmetic(%p: !tt.ptr<i32>, %x: f32, %on: i1) {
    %square = arith.mulf %x, %x {tt_opt.exact} : f32
    %less = arith.negf %square : f32
    %capped = math.tanh %less : f32
    %bits = arith.bitcast %capped : f32 to i32
    ttng.prefetch %p, %on : !tt.ptr<i32>, i1
    ttng.fence_async_shared {bCluster = false, tt_opt.global}
    tt.store %p, %bits : !tt.ptr<i32>
    tt.return
  }
}

// -----

// CHECK-LABEL: @copies
// OLD-NEXT:    tt.reshape %x
// NEW-NEXT:    ttg.convert_layout %x
// NEW-NEXT:    tt.reshape
// NEW-NEXT:    ttg.convert_layout
#line = #ttg.linear<{register = [[0]], lane = [[1], [0], [0], [0], [0]], warp = [], block = []}>
#column = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [32, 1], warpsPerCTA = [1, 1], order = [1, 0]}>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "cuda:90"} {
  tt.func private @copies(%x: tensor<2xi32, #line>) -> tensor<2x1xi32, #column> {
    %y = tt.reshape %x : tensor<2xi32, #line> -> tensor<2x1xi32, #column>
    tt.return %y : tensor<2x1xi32, #column>
  }
}

// -----

// The barrier between the dot and its wait would let Triton overwrite %a and give away %b without another.
// CHECK-LABEL: @late_wait
// CHECK:       ttng.warp_group_dot_wait
// CHECK-NEXT:  {{ttg.local_barrier|ttg.barrier local}}
// CHECK-NEXT:  ttg.local_dealloc %b
// CHECK-NEXT:  ttg.local_store %x, %a
// CHECK-LABEL: @prompt_wait
// CHECK:       ttng.warp_group_dot_wait
// CHECK-NEXT:  ttg.local_store %x, %a
#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
!tile = !ttg.memdesc<64x64xf16, #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>, #ttg.shared_memory, mutable>
!half = tensor<64x64xf16, #mma>
!sum = tensor<64x64xf32, #mma>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func private @late_wait(%x: !half, %c: !sum) {
    %a = ttg.local_alloc %x : (!half) -> !tile
    %b = ttg.local_alloc %x : (!half) -> !tile
    %d = ttng.warp_group_dot %a, %b, %c {isAsync = true} : !tile * !tile -> !sum
    %copied = ttg.async_wait {num = 0 : i32}
    %done = ttng.warp_group_dot_wait %d {pendings = 0 : i32} : !sum
    ttg.local_store %x, %a : !half -> !tile
    tt.return
  }
  tt.func private @prompt_wait(%x: !half, %c: !sum) {
    %a = ttg.local_alloc %x : (!half) -> !tile
    %d = ttng.warp_group_dot %a, %a, %c {isAsync = true} : !tile * !tile -> !sum
    %done = ttng.warp_group_dot_wait %d {pendings = 0 : i32} : !sum
    ttg.local_store %x, %a : !half -> !tile
    tt.return
  }
}

// -----

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @bits(%x: i32) {
    // expected-error @below {{Triton cannot compile math.ctpop}}
    %count = math.ctpop %x : i32
    tt.return
  }
}
