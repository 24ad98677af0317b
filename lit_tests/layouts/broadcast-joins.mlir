// RUN: tt-opt %s --broadcast-joins --check-by-execution | FileCheck %s

// CHECK-LABEL: @a_tile_with_itself
// CHECK-NEXT:  tt.expand_dims %words {axis = 2 : i32}
// CHECK-NEXT:  tt.broadcast {{.+}} -> tensor<8x4x2xi32>
tt.func @a_tile_with_itself(%words: tensor<8x4xi32>) -> tensor<8x4x2xi32> {
  %0 = tt.join %words, %words : tensor<8x4xi32> -> tensor<8x4x2xi32>
  tt.return %0 : tensor<8x4x2xi32>
}

// CHECK-LABEL: @two_tiles
// CHECK-NEXT:  tt.join
tt.func @two_tiles(%low: tensor<8x4xi32>, %high: tensor<8x4xi32>) -> tensor<8x4x2xi32> {
  %0 = tt.join %low, %high : tensor<8x4xi32> -> tensor<8x4x2xi32>
  tt.return %0 : tensor<8x4x2xi32>
}
