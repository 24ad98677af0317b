// RUN: tt-opt %s --arch x86-64-v3 --share-pairs --check-by-execution | FileCheck %s

// CHECK-LABEL: @a_masked_load_is_made_once
// CHECK:       ttc.nest [32]
// CHECK:         tt.load %{{.+}}, %{{.+}} :
// CHECK:       ttc.nest [64]
// CHECK-NOT:     tt.load %{{.+}}, %{{.+}} :
tt.func @a_masked_load_is_made_once(%x: !tt.ptr<f32>, %n: i32) {
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
  %at = tt.addptr %xs, %i : tensor<32x!tt.ptr<f32>>, tensor<32xi32>
  %ns = tt.splat %n : i32 -> tensor<32xi32>
  %mask = arith.cmpi slt, %i, %ns : tensor<32xi32>
  %zero = arith.constant dense<0.0> : tensor<32xf32>
  %v = tt.load %at, %mask, %zero : tensor<32x!tt.ptr<f32>>
  %pairs = tt.join %v, %zero : tensor<32xf32> -> tensor<32x2xf32>
  %flat = tt.reshape %pairs : tensor<32x2xf32> -> tensor<64xf32>
  %j = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %ys = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %to = tt.addptr %ys, %j : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  tt.store %to, %flat : tensor<64x!tt.ptr<f32>>
  tt.return
}

// CHECK-LABEL: @a_plain_load_is_shuffled_in_place
// CHECK-NOT:   ttc.nest [32]
tt.func @a_plain_load_is_shuffled_in_place(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
  %at = tt.addptr %xs, %i : tensor<32x!tt.ptr<f32>>, tensor<32xi32>
  %zero = arith.constant dense<0.0> : tensor<32xf32>
  %v = tt.load %at : tensor<32x!tt.ptr<f32>>
  %pairs = tt.join %v, %zero : tensor<32xf32> -> tensor<32x2xf32>
  %flat = tt.reshape %pairs : tensor<32x2xf32> -> tensor<64xf32>
  %j = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %to = tt.addptr %ys, %j : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  tt.store %to, %flat : tensor<64x!tt.ptr<f32>>
  tt.return
}
