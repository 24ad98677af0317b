// RUN: tt-opt %s --lower-mma --check-by-execution | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
!buffer = !ttg.memdesc<64x64xf16, #shared, #ttg.shared_memory, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @chained_dots_share_a_late_wait
// CHECK-COUNT-2: ttng.warp_group_dot {{.+}} {isAsync = true}
// CHECK-NEXT:  math.exp
// CHECK-NEXT:  ttng.warp_group_dot_wait
// CHECK-NEXT:  arith.addf
tt.func @chained_dots_share_a_late_wait(%x: tensor<64x64xf16, #rows>, %c: tensor<64x64xf32, #mma>, %y: tensor<64x64xf32, #mma>) -> tensor<64x64xf32, #mma> {
  %a = ttg.local_alloc %x : (tensor<64x64xf16, #rows>) -> !buffer
  %0 = ttng.warp_group_dot %a, %a, %c : !buffer * !buffer -> tensor<64x64xf32, #mma>
  %1 = ttng.warp_group_dot %a, %a, %0 : !buffer * !buffer -> tensor<64x64xf32, #mma>
  %2 = math.exp %y : tensor<64x64xf32, #mma>
  %3 = arith.addf %1, %2 : tensor<64x64xf32, #mma>
  tt.return %3 : tensor<64x64xf32, #mma>
}

// CHECK-LABEL: @wait_precedes_a_write_to_the_operand
// CHECK:       ttng.warp_group_dot_wait
// CHECK-NEXT:  ttg.local_store
tt.func @wait_precedes_a_write_to_the_operand(%x: tensor<64x64xf16, #rows>, %y: tensor<64x64xf16, #rows>, %c: tensor<64x64xf32, #mma>) -> tensor<64x64xf32, #mma> {
  %a = ttg.local_alloc %x : (tensor<64x64xf16, #rows>) -> !buffer
  %0 = ttng.warp_group_dot %a, %a, %c : !buffer * !buffer -> tensor<64x64xf32, #mma>
  ttg.local_store %y, %a : tensor<64x64xf16, #rows> -> !buffer
  tt.return %0 : tensor<64x64xf32, #mma>
}
}
