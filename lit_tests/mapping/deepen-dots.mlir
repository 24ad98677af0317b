// RUN: tt-opt %s --deepen-dots --check-by-execution | FileCheck %s
// RUN: sed 's|// STORE||' %s | tt-opt --deepen-dots --explain 2>&1 | FileCheck %s --check-prefix=KEPT

// Of 18 iterations, 16 run four at a time.
// CHECK: scf.for
// CHECK: tt.load {{.+}} : tensor<16x64x!tt.ptr<f16>>
// CHECK: tt.load {{.+}} : tensor<64x16x!tt.ptr<i8>>
// CHECK: tt.dot {{.+}} : tensor<16x64xf16> * tensor<64x16xf16>
// CHECK: scf.for
// CHECK: tt.dot {{.+}} : tensor<16x16xf16> * tensor<16x16xf16>

// KEPT:     the iterations of this loop are not run together: tt.store must keep its place
// KEPT-NOT: tensor<16x64xf16>
!offsets = tensor<16x16xi32>
!sums = tensor<16x16xf32>
!left = tensor<16x16x!tt.ptr<f16>>
!right = tensor<16x16x!tt.ptr<i8>>
tt.func public @short_rows(%x: !tt.ptr<f16>, %w: !tt.ptr<i8>, %out: !tt.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c18 = arith.constant 18 : i32
  %zeros = arith.constant dense<0.0> : !sums
  %sixteen = arith.constant dense<16> : !offsets
  %i = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %column = tt.expand_dims %i {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %row = tt.expand_dims %i {axis = 0 : i32} : tensor<16xi32> -> tensor<1x16xi32>
  %down = tt.broadcast %column : tensor<16x1xi32> -> !offsets
  %across = tt.broadcast %row : tensor<1x16xi32> -> !offsets
  %rows = arith.muli %down, %sixteen : !offsets
  %columns = arith.muli %across, %sixteen : !offsets
  %by_rows = arith.addi %rows, %across : !offsets
  %by_columns = arith.addi %columns, %down : !offsets
  %xs = tt.splat %x : !tt.ptr<f16> -> !left
  %ws = tt.splat %w : !tt.ptr<i8> -> !right
  %x0 = tt.addptr %xs, %by_rows : !left, !offsets
  %w0 = tt.addptr %ws, %by_columns : !right, !offsets
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<16x16x!tt.ptr<f32>>
  %places = tt.addptr %outs, %by_rows : tensor<16x16x!tt.ptr<f32>>, !offsets
  %total:3 = scf.for %k = %c0 to %c18 step %c1 iter_args(%sum = %zeros, %p = %x0, %q = %w0) -> (!sums, !left, !right) : i32 {
    %a = tt.load %p : !left
    %bytes = tt.load %q : !right
    %b = arith.sitofp %bytes : tensor<16x16xi8> to tensor<16x16xf16>
    %next = tt.dot %a, %b, %sum : tensor<16x16xf16> * tensor<16x16xf16> -> !sums
    // STORE tt.store %places, %zeros : tensor<16x16x!tt.ptr<f32>>
    %p1 = tt.addptr %p, %sixteen : !left, !offsets
    %q1 = tt.addptr %q, %sixteen : !right, !offsets
    scf.yield %next, %p1, %q1 : !sums, !left, !right
  }
  tt.store %places, %total#0 : tensor<16x16x!tt.ptr<f32>>
  tt.return
}
