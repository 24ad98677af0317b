// RUN: tt-opt %s --fit-narrow-loops --num-stages 1 --check-by-execution | FileCheck %s
// RUN: sed s/16x32/128x32/g %s | tt-opt --fit-narrow-loops --num-stages 1 | FileCheck %s --check-prefix=TALL

// CHECK: "tt_opt.chosen-warps" = 1
// CHECK: } {tt.num_stages = 3 : i32}

// With 128 rows the sums need two warps, and the dots hide the loads.
// TALL:     "tt_opt.chosen-warps" = 2
// TALL-NOT: tt.num_stages
!sums = tensor<16x32xf32>
!left = tensor<16x32x!tt.ptr<f16>>
!right = tensor<32x32x!tt.ptr<i8>>
tt.func public @decoding(%x: !tt.ptr<f16>, %w: !tt.ptr<i8>, %out: !tt.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  %zeros = arith.constant dense<0.0> : !sums
  %xs = tt.splat %x : !tt.ptr<f16> -> !left
  %total = scf.for %k = %c0 to %c8 step %c1 iter_args(%sum = %zeros) -> !sums : i32 {
    %at = tt.addptr %w, %k : !tt.ptr<i8>, i32
    %ws = tt.splat %at : !tt.ptr<i8> -> !right
    %a = tt.load %xs : !left
    %bytes = tt.load %ws : !right
    %b = arith.sitofp %bytes : tensor<32x32xi8> to tensor<32x32xf16>
    %next = tt.dot %a, %b, %sum : tensor<16x32xf16> * tensor<32x32xf16> -> !sums
    scf.yield %next : !sums
  }
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<16x32x!tt.ptr<f32>>
  tt.store %outs, %total : tensor<16x32x!tt.ptr<f32>>
  tt.return
}
