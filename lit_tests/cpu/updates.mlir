// RUN: tt-opt %s --arch x86-64-v3 --batch-atomics --check-by-execution | FileCheck %s --check-prefixes=CHECK,BATCH
// RUN: tt-opt %s --arch x86-64-v3 --defer-updates --check-by-execution | FileCheck %s --check-prefixes=CHECK,DEFER

// CHECK-LABEL: @a_row_needs_one_address
// BATCH:       arith.constant -0.000000e+00
// CHECK:       ttc.update fadd 32 by 32
// CHECK-NOT:   ttc.settle
tt.func @a_row_needs_one_address(%x: !tt.ptr<f32>, %v: f32, %n: i32) {
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
  %at = tt.addptr %xs, %i : tensor<32x!tt.ptr<f32>>, tensor<32xi32>
  %ns = tt.splat %n : i32 -> tensor<32xi32>
  %mask = arith.cmpi slt, %i, %ns : tensor<32xi32>
  %vs = tt.splat %v : f32 -> tensor<32xf32>
  %old = tt.atomic_rmw fadd, acq_rel, gpu, %at, %vs, %mask : (tensor<32x!tt.ptr<f32>>, tensor<32xf32>, tensor<32xi1>) -> tensor<32xf32>
  tt.return
}

// CHECK-LABEL: @only_a_later_access_settles
// CHECK-NOT:   ttc.settle
// CHECK:       tt.load
// CHECK:       ttc.update max 1 by 1
// DEFER:       ttc.settle
// CHECK:       tt.store %y
tt.func @only_a_later_access_settles(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
  %v = tt.load %y : !tt.ptr<i32>
  %old = tt.atomic_rmw max, relaxed, gpu, %x, %v : (!tt.ptr<i32>, i32) -> i32
  %square = arith.muli %v, %v : i32
  tt.store %y, %square : !tt.ptr<i32>
  tt.return
}

// CHECK-LABEL: @one_used_result_keeps_all
// CHECK-NOT:   ttc.update
tt.func @one_used_result_keeps_all(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %v: i32) {
  %unused = tt.atomic_rmw add, relaxed, gpu, %x, %v : (!tt.ptr<i32>, i32) -> i32
  %ticket = tt.atomic_rmw add, acq_rel, gpu, %y, %v : (!tt.ptr<i32>, i32) -> i32
  tt.store %x, %ticket : !tt.ptr<i32>
  tt.return
}

// Another process may wait for the flag, and then read the sum.
// CHECK-LABEL: @a_release_comes_after_earlier_atomics
// CHECK-NOT:   ttc.update
tt.func @a_release_comes_after_earlier_atomics(%sum: !tt.ptr<i32>, %flag: !tt.ptr<i32>, %v: i32) {
  %0 = tt.atomic_rmw add, relaxed, gpu, %sum, %v : (!tt.ptr<i32>, i32) -> i32
  %1 = tt.atomic_rmw add, release, gpu, %flag, %v : (!tt.ptr<i32>, i32) -> i32
  tt.return
}

// CHECK-LABEL: @a_volatile_load_may_wait
// CHECK-NOT:   ttc.update
tt.func @a_volatile_load_may_wait(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
  %v = tt.load %y {isVolatile = true} : !tt.ptr<i32>
  %unused = tt.atomic_rmw add, relaxed, gpu, %x, %v : (!tt.ptr<i32>, i32) -> i32
  tt.return
}
