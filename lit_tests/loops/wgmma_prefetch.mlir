// RUN: tt-opt %s --pipeline --wgmma-prefetch --check-by-execution | FileCheck %s

#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 2}>
#tile = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @scaled_on_the_way
// CHECK: ttg.local_load {{.*}}-> tensor<64x16xf16
// CHECK: arith.mulf {{.*}}tensor<64x16xf16
// CHECK: ttng.warp_group_dot {{.*}}isAsync = true
// CHECK-NOT: ttng.warp_group_dot_wait
// CHECK: ttg.memdesc_subslice %buffer[0, 48]
// CHECK: ttg.memdesc_subslice %buffer[48, 0]
// CHECK-NEXT: ttng.warp_group_dot
// CHECK-NEXT: ttng.warp_group_dot_wait {{.*}}pendings = 0
tt.func @scaled_on_the_way(%x: tensor<64x64xf16, #a>, %y: tensor<64x64xf16, #mma>, %n: i32) -> tensor<64x64xf32, #mma> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32, #mma>
  %buffer = ttg.local_alloc %y : (tensor<64x64xf16, #mma>) -> !ttg.memdesc<64x64xf16, #tile, #smem>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (tensor<64x64xf32, #mma>) : i32 {
    %read = ttg.local_load %buffer : !ttg.memdesc<64x64xf16, #tile, #smem> -> tensor<64x64xf16, #a>
    %left = arith.mulf %read, %x : tensor<64x64xf16, #a>
    %more = ttng.warp_group_dot %left, %buffer, %sum : tensor<64x64xf16, #a> * !ttg.memdesc<64x64xf16, #tile, #smem> -> tensor<64x64xf32, #mma>
    scf.yield %more : tensor<64x64xf32, #mma>
  }
  tt.return %r : tensor<64x64xf32, #mma>
}

// CHECK-LABEL: @nothing_to_load
// CHECK-NOT: ttg.memdesc_subslice
tt.func @nothing_to_load(%x: tensor<64x64xf16, #a>, %y: tensor<64x64xf16, #mma>, %n: i32) -> tensor<64x64xf32, #mma> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32, #mma>
  %buffer = ttg.local_alloc %y : (tensor<64x64xf16, #mma>) -> !ttg.memdesc<64x64xf16, #tile, #smem>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (tensor<64x64xf32, #mma>) : i32 {
    %left = arith.mulf %x, %x : tensor<64x64xf16, #a>
    %more = ttng.warp_group_dot %left, %buffer, %sum : tensor<64x64xf16, #a> * !ttg.memdesc<64x64xf16, #tile, #smem> -> tensor<64x64xf32, #mma>
    scf.yield %more : tensor<64x64xf32, #mma>
  }
  tt.return %r : tensor<64x64xf32, #mma>
}
}
