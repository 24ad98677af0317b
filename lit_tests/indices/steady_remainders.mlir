// RUN: tt-opt %s --steady-remainders --check-by-execution | FileCheck %s

// Steps of 32 leave a remainder by 16 alone. They change one by 64, and one of a dividend that may be negative.
// CHECK: arith.remsi %i, %page
// CHECK: arith.remsi %token, %long
// CHECK: arith.remsi %earlier, %page
!row = tensor<32xi32>
tt.func @place_in_a_page() -> !row {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %c96 = arith.constant 96 : i32
  %page = arith.constant dense<16> : !row
  %long = arith.constant dense<64> : !row
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : !row
  %total = scf.for %j = %c0 to %c96 step %c32 iter_args(%sum = %i) -> !row : i32 {
    %first = tt.splat %j : i32 -> !row
    %token = arith.addi %first, %i : !row
    %0 = arith.remsi %token, %page : !row
    %1 = arith.remsi %token, %long : !row
    %before = arith.subi %first, %long : !row
    %earlier = arith.addi %before, %i : !row
    %2 = arith.remsi %earlier, %page : !row
    %3 = arith.addi %0, %1 : !row
    %4 = arith.addi %2, %3 : !row
    %next = arith.addi %sum, %4 : !row
    scf.yield %next : !row
  }
  tt.return %total : !row
}
