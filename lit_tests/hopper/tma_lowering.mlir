// RUN: tt-opt %s --tma-lowering --check-by-execution | FileCheck %s

#blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @load_and_reduce
// CHECK: ttng.tensormap_create {{.*}}elem_type = 6 {{.*}}swizzle_mode = 3
// CHECK: ttng.tensormap_fenceproxy_acquire
// CHECK: ttng.barrier_expect {{.*}}8192
// CHECK: ttng.async_tma_copy_global_to_local
// CHECK: ttng.wait_barrier
// CHECK: ttng.inval_barrier
// CHECK: ttg.local_load
// CHECK: ttng.async_tma_reduce add
// CHECK-NEXT: ttng.async_tma_store_wait {{.*}}pendings = 0
tt.func @load_and_reduce(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %stride = arith.constant 64 : i64
  %n = arith.constant 40 : i32
  %source = tt.make_tensor_descriptor %x, [%n, %c64], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %target = tt.make_tensor_descriptor %y, [%n, %c64], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %tile = tt.descriptor_load %source[%c0, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16, #blocked>
  tt.descriptor_reduce add, %target[%c0, %c0], %tile : !tt.tensordesc<tensor<64x64xf16>>, tensor<64x64xf16, #blocked>
  tt.return
}

// A store in a loop is waited for only when its buffer is needed again.
// CHECK-LABEL: @store_in_a_loop
// CHECK: ttg.local_alloc
// CHECK: scf.for
// CHECK-NEXT: ttng.async_tma_store_wait
// CHECK-NEXT: ttg.local_store
// CHECK-NEXT: ttng.async_tma_copy_local_to_global
// CHECK-NEXT: }
// CHECK-NEXT: ttng.async_tma_store_wait
tt.func @store_in_a_loop(%y: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %tile: tensor<64x64xf16, #blocked>) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %stride = arith.constant 64 : i64
  %n = arith.constant 100 : i32
  %target = tt.make_tensor_descriptor %y, [%n, %c64], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  scf.for %row = %c0 to %n step %c64 : i32 {
    tt.descriptor_store %target[%row, %c0], %tile : !tt.tensordesc<tensor<64x64xf16>>, tensor<64x64xf16, #blocked>
  }
  tt.return
}
}
