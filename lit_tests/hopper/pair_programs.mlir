// RUN: tt-opt %s --pair-programs=boxes | FileCheck %s

// A pair loads the right operand once, and stores two tiles. A program without a partner runs as before.
// CHECK-LABEL: @small_tiles
// CHECK: scf.for
// CHECK: arith.cmpi eq
// CHECK: scf.for
// CHECK: tt.descriptor_load %a
// CHECK: tt.descriptor_load %b
// CHECK: ttng.warp_group_dot %{{[^,]+}}, %[[RIGHT:[^,]+]],
// CHECK: tt.descriptor_load %a
// CHECK-NOT: tt.descriptor_load
// CHECK: ttng.warp_group_dot %{{[^,]+}}, %[[RIGHT]],
// CHECK-COUNT-2: tt.descriptor_store
// CHECK: } else {
// CHECK: ttng.warp_group_dot
tt.func public @small_tiles(
    %a: !tt.tensordesc<tensor<64x64xf16>>, %a_rows: i32, %a_columns: i32, %a_stride: i64, %a_one: i64,
    %b: !tt.tensordesc<tensor<64x128xf16>>, %b_rows: i32, %b_columns: i32, %b_stride: i64, %b_one: i64,
    %c: !tt.tensordesc<tensor<64x128xf16>>, %c_rows: i32, %c_columns: i32, %c_stride: i64, %c_one: i64,
    %k: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %zeros = arith.constant dense<0.0> : tensor<64x128xf32>
  %x = tt.get_program_id x : i32
  %y = tt.get_program_id y : i32
  %row = arith.muli %x, %c64 : i32
  %column = arith.muli %y, %c128 : i32
  %sum = scf.for %at = %c0 to %k step %c64 iter_args(%so_far = %zeros) -> (tensor<64x128xf32>) : i32 {
    %left = tt.descriptor_load %a[%row, %at] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %right = tt.descriptor_load %b[%at, %column] : !tt.tensordesc<tensor<64x128xf16>> -> tensor<64x128xf16>
    %more = tt.dot %left, %right, %so_far : tensor<64x64xf16> * tensor<64x128xf16> -> tensor<64x128xf32>
    scf.yield %more : tensor<64x128xf32>
  }
  %result = arith.truncf %sum : tensor<64x128xf32> to tensor<64x128xf16>
  tt.descriptor_store %c[%row, %column], %result : !tt.tensordesc<tensor<64x128xf16>>, tensor<64x128xf16>
  tt.return
}

// Two of these accumulators do not fit in the registers.
// CHECK-LABEL: @large_tiles
// CHECK: ttng.warp_group_dot
// CHECK-NOT: ttng.warp_group_dot
tt.func public @large_tiles(
    %a: !tt.tensordesc<tensor<128x64xf16>>, %a_rows: i32, %a_columns: i32, %a_stride: i64, %a_one: i64,
    %b: !tt.tensordesc<tensor<64x128xf16>>, %b_rows: i32, %b_columns: i32, %b_stride: i64, %b_one: i64,
    %c: !tt.tensordesc<tensor<128x128xf16>>, %c_rows: i32, %c_columns: i32, %c_stride: i64, %c_one: i64,
    %k: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %zeros = arith.constant dense<0.0> : tensor<128x128xf32>
  %x = tt.get_program_id x : i32
  %y = tt.get_program_id y : i32
  %row = arith.muli %x, %c128 : i32
  %column = arith.muli %y, %c128 : i32
  %sum = scf.for %at = %c0 to %k step %c64 iter_args(%so_far = %zeros) -> (tensor<128x128xf32>) : i32 {
    %left = tt.descriptor_load %a[%row, %at] : !tt.tensordesc<tensor<128x64xf16>> -> tensor<128x64xf16>
    %right = tt.descriptor_load %b[%at, %column] : !tt.tensordesc<tensor<64x128xf16>> -> tensor<64x128xf16>
    %more = tt.dot %left, %right, %so_far : tensor<128x64xf16> * tensor<64x128xf16> -> tensor<128x128xf32>
    scf.yield %more : tensor<128x128xf32>
  }
  %result = arith.truncf %sum : tensor<128x128xf32> to tensor<128x128xf16>
  tt.descriptor_store %c[%row, %column], %result : !tt.tensordesc<tensor<128x128xf16>>, tensor<128x128xf16>
  tt.return
}
