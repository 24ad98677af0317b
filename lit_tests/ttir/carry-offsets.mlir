// RUN: tt-opt %s --carry-offsets --check-by-execution | FileCheck %s

// CHECK-LABEL: @uniform_step_only
// CHECK:       scf.for {{.*}} -> (tensor<8xi32>, i64)
// CHECK:         tt.addptr %start
// CHECK:         arith.extsi %i
tt.func @uniform_step_only(%p: !tt.ptr<i32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %four = arith.constant 4 : i32
  %range = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %base = tt.splat %p : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %start = tt.addptr %base, %range : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  %r:2 = scf.for %i = %zero to %four step %one iter_args(%at = %start, %x = %range) -> (tensor<8x!tt.ptr<i32>>, tensor<8xi32>) : i32 {
    tt.store %at, %x : tensor<8x!tt.ptr<i32>>
    %step = tt.splat %i : i32 -> tensor<8xi32>
    %next = tt.addptr %at, %step : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
    %y = arith.addi %x, %range : tensor<8xi32>
    scf.yield %next, %y : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  }
  tt.return
}
