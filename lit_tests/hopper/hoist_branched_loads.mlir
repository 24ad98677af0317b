// RUN: tt-opt %s --hoist-branched-loads | FileCheck %s

// CHECK-LABEL: @only_reads
// CHECK: scf.for
// CHECK-NOT: warp_group_dot
// CHECK: scf.if %flag
// CHECK: ttng.warp_group_dot
tt.func public @only_reads(%p: tensor<64x64x!tt.ptr<f16>>, %q: tensor<64x64x!tt.ptr<f16>>, %out: tensor<64x64x!tt.ptr<f32>>, %n: i32, %flag: i1) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = tt.load %p : tensor<64x64x!tt.ptr<f16>>
  %sum = scf.for %at = %c0 to %n step %c1 iter_args(%so_far = %zeros) -> (tensor<64x64xf32>) : i32 {
    %first = tt.dot %a, %a, %so_far : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %steps = tt.splat %at : i32 -> tensor<64x64xi32>
    %b = scf.if %flag -> tensor<64x64xf16> {
      %pointers = tt.addptr %q, %steps : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
      %loaded = tt.load %pointers : tensor<64x64x!tt.ptr<f16>>
      scf.yield %loaded : tensor<64x64xf16>
    } else {
      scf.yield %a : tensor<64x64xf16>
    }
    %second = tt.dot %a, %b, %first : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %second : tensor<64x64xf32>
  }
  tt.store %out, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}

// The store may change what the branch loads.
// CHECK-LABEL: @stores_between
// CHECK: tt.store
// CHECK: scf.if %flag
tt.func public @stores_between(%p: tensor<64x64x!tt.ptr<f16>>, %q: tensor<64x64x!tt.ptr<f16>>, %out: tensor<64x64x!tt.ptr<f32>>, %n: i32, %flag: i1) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = tt.load %p : tensor<64x64x!tt.ptr<f16>>
  %sum = scf.for %at = %c0 to %n step %c1 iter_args(%so_far = %zeros) -> (tensor<64x64xf32>) : i32 {
    %first = tt.dot %a, %a, %so_far : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    tt.store %out, %first : tensor<64x64x!tt.ptr<f32>>
    %steps = tt.splat %at : i32 -> tensor<64x64xi32>
    %b = scf.if %flag -> tensor<64x64xf16> {
      %pointers = tt.addptr %q, %steps : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
      %loaded = tt.load %pointers : tensor<64x64x!tt.ptr<f16>>
      scf.yield %loaded : tensor<64x64xf16>
    } else {
      scf.yield %a : tensor<64x64xf16>
    }
    %second = tt.dot %a, %b, %first : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %second : tensor<64x64xf32>
  }
  tt.store %out, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
