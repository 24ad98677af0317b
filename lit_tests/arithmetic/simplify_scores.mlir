// RUN: tt-opt %s --simplify-scores | FileCheck %s
// RUN: tt-opt %s --simplify-scores --explain -o /dev/null 2>&1 | FileCheck %s --check-prefix=WHY
// WHY: two scales of these scores are now one

!h = tensor<16x16xf16>
!f = tensor<16x16xf32>
!mask = tensor<16x16xi1>

// CHECK-LABEL: @scales_merge_through_a_mask
// CHECK:       %[[T:.+]] = arith.select %seen, %x, %never
// CHECK:       "tt.reduce"(%[[T]])
// CHECK:       %[[SCALE:.+]] = arith.constant dense<3.750000e-01> : tensor<16xf32>
// CHECK:       arith.mulf %top, %[[SCALE]]
// CHECK:       math.fma %[[T]],
tt.func @scales_merge_through_a_mask(%q: !h, %k: !h, %seen: !mask) -> !f {
  %zero = arith.constant dense<0.0> : !f
  %c = arith.constant dense<0.25> : !f
  %d = arith.constant dense<1.5> : !f
  %never = arith.constant dense<0xFF800000> : !f
  %x = tt.dot %q, %k, %zero : !h * !h -> !f
  %scaled = arith.mulf %x, %c : !f
  %masked = arith.select %seen, %scaled, %never : !mask, !f
  %s = arith.mulf %masked, %d : !f
  %top = "tt.reduce"(%s) <{axis = 1 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %larger = arith.maxnumf %a, %b : f32
    tt.reduce.return %larger : f32
  }) : (!f) -> tensor<16xf32>
  %column = tt.expand_dims %top {axis = 1 : i32} : tensor<16xf32> -> tensor<16x1xf32>
  %m = tt.broadcast %column : tensor<16x1xf32> -> !f
  %exponent = arith.subf %s, %m : !f
  %p = math.exp2 %exponent : !f
  tt.return %p : !f
}

// CHECK-LABEL: @a_finite_number_for_masked_off_stays
// CHECK:       %scaled = arith.mulf %x, %c
// CHECK:       %s = arith.mulf %masked, %d
// CHECK-NEXT:  arith.subf %s, %m
tt.func @a_finite_number_for_masked_off_stays(%q: !h, %k: !h, %zero: !f, %seen: !mask, %m: !f) -> !f {
  %c = arith.constant dense<0.25> : !f
  %d = arith.constant dense<1.5> : !f
  %low = arith.constant dense<-1.0e30> : !f
  %x = tt.dot %q, %k, %zero : !h * !h -> !f
  %scaled = arith.mulf %x, %c : !f
  %masked = arith.select %seen, %scaled, %low : !mask, !f
  %s = arith.mulf %masked, %d : !f
  %exponent = arith.subf %s, %m : !f
  %p = math.exp2 %exponent : !f
  tt.return %p : !f
}

// CHECK-LABEL: @a_bias_in_the_accumulator_makes_no_fma
// CHECK:       arith.subf %s, %m
tt.func @a_bias_in_the_accumulator_makes_no_fma(%q: !h, %k: !h, %bias: !f, %m: !f) -> !f {
  %c = arith.constant dense<1.5> : !f
  %x = tt.dot %q, %k, %bias : !h * !h -> !f
  %s = arith.mulf %x, %c : !f
  %exponent = arith.subf %s, %m : !f
  %p = math.exp2 %exponent : !f
  tt.return %p : !f
}

// CHECK-LABEL: @only_a_tanh_of_scores_is_a_soft_cap
// CHECK:       math.tanh %x {tt_opt.soft_cap}
// CHECK:       math.tanh %p :
tt.func @only_a_tanh_of_scores_is_a_soft_cap(%q: !h, %k: !h, %zero: !f) -> !f {
  %x = tt.dot %q, %k, %zero : !h * !h -> !f
  %capped = math.tanh %x : !f
  %p = math.exp2 %capped : !f
  %other = math.tanh %p : !f
  tt.return %other : !f
}
