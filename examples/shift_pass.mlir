// RUN: tt-opt %s --load-pass %S/shift_pass.py --multiply-to-shift --check-by-execution | FileCheck %s

// CHECK-LABEL: tt.func @times_eight(
// CHECK-SAME:  %[[X:[^ ,]+]]: i32) -> i32 {
// CHECK-NEXT:  %[[C3_I32:[^ ,]+]] = arith.constant 3 : i32
// CHECK-NEXT:  %[[V0:[^ ,]+]] = arith.shli %[[X]], %[[C3_I32]] : i32
// CHECK-NEXT:  tt.return %[[V0]] : i32
// CHECK-NEXT:  }
tt.func @times_eight(%x: i32) -> i32 {
  %eight = arith.constant 8 : i32
  %product = arith.muli %x, %eight : i32
  tt.return %product : i32
}

// Six is no power of two.
// CHECK-LABEL: tt.func @times_six(
// CHECK-SAME:  %[[X:[^ ,]+]]: i32) -> i32 {
// CHECK-NEXT:  %[[SIX:[^ ,]+]] = arith.constant 6 : i32
// CHECK-NEXT:  %[[PRODUCT:[^ ,]+]] = arith.muli %[[X]], %[[SIX]] : i32
// CHECK-NEXT:  tt.return %[[PRODUCT]] : i32
// CHECK-NEXT:  }
tt.func @times_six(%x: i32) -> i32 {
  %six = arith.constant 6 : i32
  %product = arith.muli %x, %six : i32
  tt.return %product : i32
}
