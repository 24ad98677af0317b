// RUN: tt-opt %s --arch x86-64-v2 --convert-unsupported-ops --decompose-fp-conversions --check-by-execution | FileCheck %s --check-prefixes=CHECK,V2
// RUN: tt-opt %s --arch x86-64-v3 --convert-unsupported-ops --decompose-fp-conversions | FileCheck %s --check-prefixes=CHECK,V3

// CHECK-LABEL: @halves
// V2-NOT:      arith.extf
// V3:          arith.extf %x : f16 to f32
// CHECK:       arith.mulf %{{.*}} : f32
// V2-NOT:      arith.truncf
// V3:          arith.truncf
tt.func @halves(%x: f16) -> f16 {
  %r = arith.mulf %x, %x : f16
  tt.return %r : f16
}

// CHECK-LABEL: @bf16_is_rounded_by_integers
// CHECK-NOT:   arith.truncf
// CHECK:       arith.trunci
tt.func @bf16_is_rounded_by_integers(%x: f32) -> bf16 {
  %r = arith.truncf %x : f32 to bf16
  tt.return %r : bf16
}

// CHECK-LABEL: @only_a_variable_divisor_is_guarded
// CHECK:       arith.divsi %x, %c7_i32 : i32
// CHECK:       %[[SAFE:.+]] = arith.select
// CHECK:       arith.remsi %{{.+}}, %[[SAFE]] {ttc.in_range}
tt.func @only_a_variable_divisor_is_guarded(%x: i32, %y: i32) -> i32 {
  %one = arith.constant 1 : i32
  %c7_i32 = arith.constant 7 : i32
  %odd = arith.ori %y, %one : i32
  %q = arith.divsi %x, %c7_i32 : i32
  %r = arith.remsi %q, %odd : i32
  tt.return %r : i32
}
