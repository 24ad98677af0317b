// RUN: tt-opt %s --narrow-floats --check-by-execution | FileCheck %s
// RUN: tt-opt %s --narrow-floats --explain -o /dev/null 2>&1 | FileCheck %s --check-prefix=WHY
// WHY: this is computed in pairs of bf16, with the same bits

!f = tensor<32xf32>
!h = tensor<32xbf16>

// CHECK-LABEL: @the_relu_of_a_sum
// CHECK-NOT:   f32
// CHECK:       arith.addf {{.+}} {tt_opt.exact} : tensor<32xbf16>
// CHECK-NOT:   f32
// CHECK:       tt.return
tt.func @the_relu_of_a_sum(%a: !h, %b: !h) -> !h {
  %zero = arith.constant dense<0.0> : !f
  %x = arith.extf %a : !h to !f
  %y = arith.extf %b : !h to !f
  %s = arith.addf %x, %y : !f
  %negative = arith.cmpf olt, %s, %zero : !f
  %relu = arith.select %negative, %zero, %s : tensor<32xi1>, !f
  %r = arith.truncf %relu : !f to !h
  tt.return %r : !h
}

// CHECK-LABEL: @a_choice_is_extended_once
// CHECK:       %[[CHOSEN:.+]] = arith.select {{.+}} tensor<32xbf16>
// CHECK-NEXT:  arith.extf %[[CHOSEN]]
tt.func @a_choice_is_extended_once(%a: !h, %b: !h) -> !f {
  %zero = arith.constant dense<0.0> : !f
  %x = arith.extf %a : !h to !f
  %y = arith.extf %b : !h to !f
  %off = arith.cmpf ole, %x, %zero : !f
  %r = arith.select %off, %zero, %y : tensor<32xi1>, !f
  tt.return %r : !f
}

// CHECK-LABEL: @a_sum_that_is_also_seen_whole_stays
// CHECK:       arith.addf %x, %y : tensor<32xf32>
tt.func @a_sum_that_is_also_seen_whole_stays(%a: !h, %b: !h) -> (!h, !f) {
  %x = arith.extf %a : !h to !f
  %y = arith.extf %b : !h to !f
  %s = arith.addf %x, %y : !f
  %r = arith.truncf %s : !f to !h
  tt.return %r, %s : !h, !f
}

// CHECK-LABEL: @a_sum_that_is_rounded_to_the_other_format_stays
// CHECK:       arith.addf %x, %x : tensor<32xf32>
tt.func @a_sum_that_is_rounded_to_the_other_format_stays(%a: tensor<32xf16>) -> !h {
  %x = arith.extf %a : tensor<32xf16> to !f
  %s = arith.addf %x, %x : !f
  %r = arith.truncf %s : !f to !h
  tt.return %r : !h
}

// CHECK-LABEL: @a_mask_that_saves_nothing_stays
// CHECK:       arith.select {{.+}} tensor<32xf32>
tt.func @a_mask_that_saves_nothing_stays(%a: !h, %mask: tensor<32xi1>) -> (!f, !f) {
  %zero = arith.constant dense<0.0> : !f
  %x = arith.extf %a : !h to !f
  %r = arith.select %mask, %x, %zero : tensor<32xi1>, !f
  tt.return %r, %x : !f, !f
}

// The difference is exact, so the product is the one op that rounds. With a zero point of 0.3 there would be two.
// CHECK-LABEL: @a_quantised_weight
// CHECK:       arith.uitofp {{.+}} to tensor<16x16xbf16>
// CHECK:       arith.subf {{.+}} : tensor<16x16xbf16>
// CHECK:       arith.mulf {{.+}} : tensor<16x16xbf16>
// CHECK:       arith.mulf {{.+}} : tensor<16x16xf32>
!tile = tensor<16x16xf32>
!narrow = tensor<16x16xbf16>
tt.func @a_quantised_weight(%bytes: tensor<16x16xi8>, %others: tensor<16x16xi8>, %scale: !narrow) -> !tile {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : !tile
  %whole = arith.constant dense<128.0> : !tile
  %fraction = arith.constant dense<0.3> : !tile
  %total = scf.for %k = %c0 to %c1 step %c1 iter_args(%sum = %zeros) -> !tile : i32 {
    %s = arith.extf %scale : !narrow to !tile
    %q = arith.uitofp %bytes : tensor<16x16xi8> to !tile
    %d = arith.subf %q, %whole : !tile
    %w = arith.mulf %d, %s : !tile
    %a = arith.truncf %w : !tile to !narrow
    %r = arith.uitofp %others : tensor<16x16xi8> to !tile
    %e = arith.subf %r, %fraction : !tile
    %v = arith.mulf %e, %s : !tile
    %b = arith.truncf %v : !tile to !narrow
    %next = tt.dot %a, %b, %sum : !narrow * !narrow -> !tile
    scf.yield %next : !tile
  }
  tt.return %total : !tile
}
