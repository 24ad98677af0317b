// RUN: tt-opt %s --expand-casts=bf16+f8E4M3FN --check-by-execution | FileCheck %s

// CHECK-LABEL: @bf16_widens_by_a_shift
// CHECK:       arith.bitcast {{.*}} to tensor<64xi16>
// CHECK:       arith.shli
// CHECK-NEXT:  arith.bitcast {{.*}} to tensor<64xf32>
// CHECK-NEXT:  tt.return
tt.func @bf16_widens_by_a_shift(%x: tensor<64xbf16>) -> tensor<64xf32> {
  %y = arith.extf %x : tensor<64xbf16> to tensor<64xf32>
  tt.return %y : tensor<64xf32>
}

// CHECK-LABEL: @fp8_does_not_detour_through_f16
// CHECK-NOT:   f16
// CHECK:       arith.bitcast {{.*}} to tensor<64xf8E4M3FN>
tt.func @fp8_does_not_detour_through_f16(%x: tensor<64xf32>) -> tensor<64xf8E4M3FN> {
  %y = tt.fp_to_fp %x, rounding = rtne : tensor<64xf32> -> tensor<64xf8E4M3FN>
  tt.return %y : tensor<64xf8E4M3FN>
}

// CHECK-LABEL: @other_types_stay
// CHECK-NEXT:  arith.truncf
tt.func @other_types_stay(%x: f32) -> f16 {
  %y = arith.truncf %x : f32 to f16
  tt.return %y : f16
}
