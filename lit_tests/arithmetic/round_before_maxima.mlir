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
