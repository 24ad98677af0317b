// RUN: tt-opt %s --split-input-file --verify-diagnostics --loop-unroll --check-by-execution | FileCheck %s

// CHECK-LABEL: @with_remainder
// CHECK:         scf.for {{.*}} to %[[SPLIT:.+]] step %c3_i32
// CHECK-COUNT-3:   arith.xori
// CHECK-NEXT:      scf.yield
// CHECK:         scf.for {{.*}} = %[[SPLIT]] to %n
// CHECK-NEXT:      arith.xori
// CHECK:         } {tt.num_stages = 1 : i32}
tt.func @with_remainder(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %r = scf.for %i = %one to %n step %one iter_args(%hash = %n) -> (i32) : i32 {
    %next = arith.xori %hash, %i : i32
    scf.yield %next : i32
  } {tt.loop_unroll_factor = 3 : i32}
  tt.return %r : i32
}

// CHECK-LABEL: @whole_loop
// CHECK-NEXT:  arith.constant 6 : i32
// CHECK-NEXT:  tt.return
tt.func @whole_loop() -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %four = arith.constant 4 : i32
  %r = scf.for %i = %zero to %four step %one iter_args(%total = %zero) -> (i32) : i32 {
    %next = arith.addi %total, %i : i32
    scf.yield %next : i32
  } {tt.loop_unroll_factor = 8 : i32}
  tt.return %r : i32
}

// -----

tt.func @absurd_factor(%n: i32) {
  %one = arith.constant 1 : i32
  // expected-error @below {{the unroll factor must be an integer of at most 4096, not 1000000}}
  scf.for %i = %one to %n step %one : i32 {
  } {tt.loop_unroll_factor = 1000000 : i32}
  tt.return
}
