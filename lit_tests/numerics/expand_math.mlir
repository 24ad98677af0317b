// RUN: tt-opt %s --expand-math='keep=math.exp2:f32+cos' --check-by-execution | FileCheck %s

// CHECK-LABEL: @exp_is_a_polynomial
// CHECK-NOT:   math.exp
// CHECK:       math.fma {{.*}} : tensor<64xf32>
// CHECK:       arith.shli
// CHECK-NOT:   math.exp
tt.func @exp_is_a_polynomial(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = math.exp %x : tensor<64xf32>
  tt.return %y : tensor<64xf32>
}

// CHECK-LABEL: @huge_angles_of_a_scalar_go_behind_a_branch
// CHECK:       scf.if
// CHECK:       arith.extf {{.*}} : f32 to f64
// CHECK:       } else {
// CHECK-NOT:   f64
// CHECK:       tt.return
tt.func @huge_angles_of_a_scalar_go_behind_a_branch(%x: f32) -> f32 {
  %y = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__ocml_sin_f32"} : (f32) -> f32
  tt.return %y : f32
}

// CHECK-LABEL: @kept_operations_stay
// CHECK-NEXT:  math.exp2 {{.*}} : f32
// CHECK-NEXT:  math.cos
// CHECK-NOT:   math.exp2
tt.func @kept_operations_stay(%x: f32, %wide: f64) -> (f32, f32, f64) {
  %a = math.exp2 %x : f32
  %b = math.cos %x : f32
  %c = math.exp2 %wide : f64
  tt.return %a, %b, %c : f32, f32, f64
}
