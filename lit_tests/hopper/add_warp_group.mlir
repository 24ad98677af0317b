// RUN: tt-opt %s --split-input-file --arch sm_90 --num-warps 4 --add-warp-group | FileCheck %s

// The scores and their copy in f16 take 192 registers of each thread, and the sums 64.
// CHECK: tt_opt.chosen-warps{{"?}} = 8
// CHECK: @wide_scores
tt.func public @wide_scores(%q: tensor<128x64xf16>, %k: tensor<64x128xf16>, %n: i32) -> tensor<128x64xf32> {
  %first = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %none = arith.constant dense<0.0> : tensor<128x128xf32>
  %start = arith.constant dense<0.0> : tensor<128x64xf32>
  %sum = scf.for %i = %first to %n step %one iter_args(%total = %start) -> tensor<128x64xf32> : i32 {
    %s = tt.dot %q, %k, %none : tensor<128x64xf16> * tensor<64x128xf16> -> tensor<128x128xf32>
    %p = arith.truncf %s : tensor<128x128xf32> to tensor<128x128xf16>
    %next = tt.dot %p, %q, %total : tensor<128x128xf16> * tensor<128x64xf16> -> tensor<128x64xf32>
    scf.yield %next : tensor<128x64xf32>
  }
  tt.return %sum : tensor<128x64xf32>
}

// -----

// CHECK-NOT: tt_opt.chosen-warps
// CHECK: @product_that_fits
tt.func public @product_that_fits(%a: tensor<128x64xf16>, %b: tensor<64x128xf16>, %n: i32) -> tensor<128x128xf32> {
  %first = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %start = arith.constant dense<0.0> : tensor<128x128xf32>
  %sum = scf.for %i = %first to %n step %one iter_args(%total = %start) -> tensor<128x128xf32> : i32 {
    %next = tt.dot %a, %b, %total : tensor<128x64xf16> * tensor<64x128xf16> -> tensor<128x128xf32>
    scf.yield %next : tensor<128x128xf32>
  }
  tt.return %sum : tensor<128x128xf32>
}
