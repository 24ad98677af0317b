// RUN: tt-opt %s --optimize-descriptor-encoding | FileCheck %s

// CHECK-DAG: #[[NARROW:.+]] = #ttg.nvmma_shared<{swizzlingByteWidth = 32,
// CHECK-DAG: #[[WIDE:.+]] = #ttg.nvmma_shared<{swizzlingByteWidth = 128,
#blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#narrow = #ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = false, elementBitWidth = 16}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// Both descriptors that the select may give take the layout in which its tile is wanted. The third gets the widest.
// CHECK-LABEL: @descriptors_that_meet
// CHECK-SAME: %a: !tt.tensordesc<tensor<64x64xf16, #[[NARROW]]>>
// CHECK-SAME: %b: !tt.tensordesc<tensor<64x64xf16, #[[NARROW]]>>
// CHECK-SAME: %out: !tt.tensordesc<tensor<64x64xf16, #[[WIDE]]>>
tt.func @descriptors_that_meet(%a: !tt.tensordesc<tensor<64x64xf16>>, %b: !tt.tensordesc<tensor<64x64xf16>>, %out: !tt.tensordesc<tensor<64x64xf16>>, %c: i1, %i: i32) {
  %either = arith.select %c, %a, %b : !tt.tensordesc<tensor<64x64xf16>>
  %tile = tt.descriptor_load %either[%i, %i] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16, #blocked>
  %buffer = ttg.local_alloc %tile : (tensor<64x64xf16, #blocked>) -> !ttg.memdesc<64x64xf16, #narrow, #smem>
  tt.descriptor_store %out[%i, %i], %tile : !tt.tensordesc<tensor<64x64xf16>>, tensor<64x64xf16, #blocked>
  tt.return
}
}
