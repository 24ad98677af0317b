// RUN: tt-opt %s --reorder-broadcast --check-by-execution | FileCheck %s

// CHECK-LABEL: @splats
// CHECK-NEXT:  %[[S:.+]] = arith.subi %x, %y : i32
// CHECK-NEXT:  tt.splat %[[S]]
tt.func @splats(%x: i32, %y: i32) -> tensor<8xi32> {
  %a = tt.splat %x : i32 -> tensor<8xi32>
  %b = tt.splat %y : i32 -> tensor<8xi32>
  %r = arith.subi %a, %b : tensor<8xi32>
  tt.return %r : tensor<8xi32>
}

// CHECK-LABEL: @only_along_the_same_axis
// CHECK:       arith.muli {{.*}} : tensor<4x1xi32>
// CHECK:       arith.addi {{.*}} : tensor<4x8xi32>
tt.func @only_along_the_same_axis(%column: tensor<4x1xi32>, %row: tensor<1x8xi32>) -> tensor<4x8xi32> {
  %three = arith.constant dense<3> : tensor<4x8xi32>
  %a = tt.broadcast %column : tensor<4x1xi32> -> tensor<4x8xi32>
  %b = tt.broadcast %row : tensor<1x8xi32> -> tensor<4x8xi32>
  %scaled = arith.muli %a, %three : tensor<4x8xi32>
  %r = arith.addi %scaled, %b : tensor<4x8xi32>
  tt.return %r : tensor<4x8xi32>
}
