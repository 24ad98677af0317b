// RUN: tt-opt %s --arch sm_90 --count-while-loops | FileCheck %s

!h = tensor<16x16xf16>
!f = tensor<16x16xf32>

// CHECK-LABEL: @counts_by_a_power_of_two
// CHECK:       %[[R:.+]]:2 = scf.for %[[I:.+]] = %first to %n step %{{.+}} iter_args
// CHECK:       arith.addi %[[I]],
// CHECK:       tt.return %[[R]]#0, %[[R]]#1
tt.func public @counts_by_a_power_of_two(%a: !h, %start: !f, %first: i32, %n: i32) -> (i32, !f) {
  %step = arith.constant 16 : i32
  %r:2 = scf.while (%i = %first, %sum = %start) : (i32, !f) -> (!f, i32) {
    %more = arith.cmpi slt, %i, %n : i32
    scf.condition(%more) %sum, %i : !f, i32
  } do {
  ^bb0(%total: !f, %at: i32):
    %new = tt.dot %a, %a, %total : !h * !h -> !f
    %next = arith.addi %at, %step : i32
    scf.yield %next, %new : i32, !f
  }
  tt.return %r#1, %r#0 : i32, !f
}

// This one could overflow, come round, and then end.
// CHECK-LABEL: @another_step_stays
// CHECK:       scf.while
tt.func public @another_step_stays(%a: !h, %start: !f, %first: i32, %n: i32) -> !f {
  %step = arith.constant 48 : i32
  %r:2 = scf.while (%i = %first, %sum = %start) : (i32, !f) -> (!f, i32) {
    %more = arith.cmpi slt, %i, %n : i32
    scf.condition(%more) %sum, %i : !f, i32
  } do {
  ^bb0(%total: !f, %at: i32):
    %new = tt.dot %a, %a, %total : !h * !h -> !f
    %next = arith.addi %at, %step : i32
    scf.yield %next, %new : i32, !f
  }
  tt.return %r#0 : !f
}
