// RUN: tt-opt %s --cse --check-by-execution | FileCheck %s

// CHECK-LABEL: @operand_order
// CHECK:       tt.return %a, %a, %c, %d
tt.func @operand_order(%x: i32, %y: i32) -> (i32, i32, i32, i32) {
  %a = arith.addi %x, %y : i32
  %b = arith.addi %y, %x : i32
  %c = arith.subi %x, %y : i32
  %d = arith.subi %y, %x : i32
  tt.return %a, %b, %c, %d : i32, i32, i32, i32
}

// CHECK-LABEL: @zeros_differ
// CHECK:       tt.return %plus, %minus
tt.func @zeros_differ() -> (f32, f32) {
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  tt.return %plus, %minus : f32, f32
}

// CHECK-LABEL: @loads_until_a_store
// CHECK:       tt.return %a, %a, %c
tt.func @loads_until_a_store(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %x: i32) -> (i32, i32, i32) {
  %a = tt.load %p : !tt.ptr<i32>
  %b = tt.load %p : !tt.ptr<i32>
  tt.store %q, %x : !tt.ptr<i32>
  %c = tt.load %p : !tt.ptr<i32>
  tt.return %a, %b, %c : i32, i32, i32
}

// CHECK-LABEL: @reductions_by_their_bodies
// CHECK:       tt.return %sum, %sum, %max
tt.func @reductions_by_their_bodies(%x: tensor<8xi32>) -> (i32, i32, i32) {
  %sum = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.addi %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<8xi32>) -> i32
  %again = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.addi %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<8xi32>) -> i32
  %max = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.maxsi %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<8xi32>) -> i32
  tt.return %sum, %again, %max : i32, i32, i32
}
