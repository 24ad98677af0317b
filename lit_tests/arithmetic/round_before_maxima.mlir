// RUN: tt-opt %s --round-before-maxima --check-by-execution | FileCheck %s

!row = tensor<16xf32>

// CHECK-LABEL: @differences
// CHECK:       %from_greatest = arith.subf %scaled, %tops {tt_opt.exact}
// CHECK:       %from_other = arith.subf %scaled, %y : tensor
// CHECK:       %no_product = arith.subf %y, %tops : tensor
tt.func @differences(%x: !row, %y: !row) -> (!row, !row, !row) {
  %c = arith.constant dense<0.3> : !row
  %scaled = arith.mulf %x, %c : !row
  %top = "tt.reduce"(%scaled) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %larger = arith.maxnumf %a, %b : f32
    tt.reduce.return %larger : f32
  }) : (!row) -> f32
  %tops = tt.splat %top : f32 -> !row
  %from_greatest = arith.subf %scaled, %tops : !row
  %from_other = arith.subf %scaled, %y : !row
  %no_product = arith.subf %y, %tops : !row
  tt.return %from_greatest, %from_other, %no_product : !row, !row, !row
}

!tile = tensor<16x16xf32>

// CHECK-LABEL: @scores
// CHECK:       %plain = arith.subf %scaled, %tops : tensor
// CHECK:       %biased = arith.subf %scaled_biased, %tops {tt_opt.exact}
tt.func @scores(%q: !tile, %k: !tile, %bias: !tile, %scale: f32) -> (!tile, !tile) {
  %zero = arith.constant dense<0.0> : !tile
  %scales = tt.splat %scale : f32 -> !tile
  %scores = tt.dot %q, %k, %zero : !tile * !tile -> !tile
  %with_bias = tt.dot %q, %k, %bias : !tile * !tile -> !tile
  %scaled = arith.mulf %scores, %scales : !tile
  %scaled_biased = arith.mulf %with_bias, %scales : !tile
  %tops = arith.maxnumf %scaled, %scaled_biased : !tile
  %plain = arith.subf %scaled, %tops : !tile
  %biased = arith.subf %scaled_biased, %tops : !tile
  tt.return %plain, %biased : !tile, !tile
}
