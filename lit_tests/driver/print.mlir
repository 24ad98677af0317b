// RUN: tt-opt %s | tt-opt | FileCheck %s

// CHECK-LABEL: tt.func @add
// CHECK-NEXT:  arith.addi
tt.func @add(%x: i32, %y: i32) -> i32 {
  %sum = arith.addi %x, %y : i32
  tt.return %sum : i32
}
