// RUN: tt-opt %s --make-ttgir --arch sm_80 --syntax 3.6 | FileCheck %s
// RUN: not tt-opt %s --make-ttgir --arch sm_90 --syntax 3.6 2>&1 | FileCheck %s --check-prefix=TMA

// Without TMA, Triton's launcher passes the shape and the strides twice, and says how to pad.
// CHECK: @narrow(%d: !tt.ptr<f32> {{.*}}, %arg1: i64, %arg2: i64, %[[NAN:arg3]]: i1, %n: i32, %s: i64, %i: i32)
// CHECK: arith.select %[[NAN]]
// TMA: error: Triton's launcher passes this descriptor as a tensor map, and TMA needs rows of 16 bytes or more
tt.func public @narrow(%d: !tt.tensordesc<tensor<2xf32>>, %n: i32, %s: i64, %i: i32) {
  %pair = tt.descriptor_load %d[%n] : !tt.tensordesc<tensor<2xf32>> -> tensor<2xf32>
  tt.descriptor_store %d[%i], %pair : !tt.tensordesc<tensor<2xf32>>, tensor<2xf32>
  tt.return
}
