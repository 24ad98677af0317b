// RUN: tt-opt %s --coalesce-async-copy | FileCheck %s

// CHECK: #[[PAIRS:.+]] = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [2, 16]
#wide = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#by2 = #ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 8, order = [1, 0]}>
#by8 = #ttg.swizzled_shared<{vec = 8, perPhase = 2, maxPhase = 4, order = [1, 0]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:80"} {

// CHECK-LABEL: @swizzle_breaks_the_run
// CHECK: ttg.async_copy_global_to_local {{.*}}contiguity = 2 {{.*}}#[[PAIRS]]>
tt.func @swizzle_breaks_the_run(%p: tensor<64x32x!tt.ptr<f16>, #wide>) {
  %buffer = ttg.local_alloc : () -> !ttg.memdesc<64x32xf16, #by2, #smem, mutable>
  %token = ttg.async_copy_global_to_local %p, %buffer {contiguity = 8 : i32} : tensor<64x32x!tt.ptr<f16>, #wide> -> <64x32xf16, #by2, #smem, mutable>
  tt.return
}

// CHECK-LABEL: @swizzle_keeps_the_run
// CHECK-NOT: ttg.convert_layout
// CHECK: contiguity = 8
tt.func @swizzle_keeps_the_run(%p: tensor<64x32x!tt.ptr<f16>, #wide>) {
  %buffer = ttg.local_alloc : () -> !ttg.memdesc<64x32xf16, #by8, #smem, mutable>
  %token = ttg.async_copy_global_to_local %p, %buffer {contiguity = 8 : i32} : tensor<64x32x!tt.ptr<f16>, #wide> -> <64x32xf16, #by8, #smem, mutable>
  tt.return
}
}
