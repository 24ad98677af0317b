// RUN: tt-opt %s --arch sm_80 --num-stages 4 --disable fit-narrow-loops --prefetch --check-by-execution | FileCheck %s

// The first half of K is read before the loop, and then at the end of each iteration for the next.
// CHECK-LABEL: @two_slices
// CHECK: ttg.async_wait
// CHECK: ttg.local_load {{.*}}-> tensor<32x16xf16
// CHECK: scf.for
// CHECK: ttg.memdesc_subslice %{{.+}}[0, 16]
// CHECK: tt.dot
// CHECK: ttg.async_wait {{.*}}num = 1
// CHECK: ttg.async_copy_global_to_local
// CHECK: ttg.memdesc_subslice %{{.+}}[0, 0]
// CHECK: tt.dot
// CHECK: scf.yield
tt.func @two_slices(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32) -> tensor<32x32xf32> {
  %c0 = arith.constant 0 : i32
  %c16 = arith.constant 16 : i32
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %pitch = arith.constant dense<32> : tensor<32x1xi32>
  %range = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %row = tt.expand_dims %range {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
  %column = tt.expand_dims %range {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
  %starts = arith.muli %column, %pitch : tensor<32x1xi32>
  %across = tt.broadcast %row : tensor<1x32xi32> -> tensor<32x32xi32>
  %down = tt.broadcast %starts : tensor<32x1xi32> -> tensor<32x32xi32>
  %offsets = arith.addi %across, %down : tensor<32x32xi32>
  %r = scf.for %i = %c0 to %n step %c16 iter_args(%sum = %zero) -> (tensor<32x32xf32>) : i32 {
    %start = tt.addptr %x, %i : !tt.ptr<f16>, i32
    %base = tt.splat %start : !tt.ptr<f16> -> tensor<32x32x!tt.ptr<f16>>
    %p = tt.addptr %base, %offsets : tensor<32x32x!tt.ptr<f16>>, tensor<32x32xi32>
    %q = tt.addptr %p, %down : tensor<32x32x!tt.ptr<f16>>, tensor<32x32xi32>
    %a = tt.load %p : tensor<32x32x!tt.ptr<f16>>
    %b = tt.load %q : tensor<32x32x!tt.ptr<f16>>
    %more = tt.dot %a, %b, %sum : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
    scf.yield %more : tensor<32x32xf32>
  }
  tt.return %r : tensor<32x32xf32>
}

// One instruction takes all of K.
// CHECK-LABEL: @nothing_to_cut
// CHECK:     ttg.async_copy_global_to_local
// CHECK-NOT: ttg.memdesc_subslice
tt.func @nothing_to_cut(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32) -> tensor<16x16xf32> {
  %c0 = arith.constant 0 : i32
  %c16 = arith.constant 16 : i32
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %pitch = arith.constant dense<16> : tensor<16x1xi32>
  %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %row = tt.expand_dims %range {axis = 0 : i32} : tensor<16xi32> -> tensor<1x16xi32>
  %column = tt.expand_dims %range {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %starts = arith.muli %column, %pitch : tensor<16x1xi32>
  %across = tt.broadcast %row : tensor<1x16xi32> -> tensor<16x16xi32>
  %down = tt.broadcast %starts : tensor<16x1xi32> -> tensor<16x16xi32>
  %offsets = arith.addi %across, %down : tensor<16x16xi32>
  %r = scf.for %i = %c0 to %n step %c16 iter_args(%sum = %zero) -> (tensor<16x16xf32>) : i32 {
    %start = tt.addptr %x, %i : !tt.ptr<f16>, i32
    %base = tt.splat %start : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>>
    %p = tt.addptr %base, %offsets : tensor<16x16x!tt.ptr<f16>>, tensor<16x16xi32>
    %q = tt.addptr %p, %down : tensor<16x16x!tt.ptr<f16>>, tensor<16x16xi32>
    %a = tt.load %p : tensor<16x16x!tt.ptr<f16>>
    %b = tt.load %q : tensor<16x16x!tt.ptr<f16>>
    %more = tt.dot %a, %b, %sum : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
    scf.yield %more : tensor<16x16xf32>
  }
  tt.return %r : tensor<16x16xf32>
}
