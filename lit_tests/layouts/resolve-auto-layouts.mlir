// RUN: tt-opt %s --resolve-auto-layouts | FileCheck %s

#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#two = #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#tile = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!open = tensor<512xi32, #gluon.auto_encoding>
!one = tensor<512xi32, #one>
!two = tensor<512xi32, #two>
!pointers = tensor<512x!tt.ptr<i32>, #gluon.coalesced_encoding>
// CHECK-DAG: [[ONE:#.*]] = #ttg.blocked<{sizePerThread = [1],
// CHECK-DAG: [[TWO:#.*]] = #ttg.blocked<{sizePerThread = [2],
// CHECK-DAG: [[FOUR:#.*]] = #ttg.blocked<{sizePerThread = [4],
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @through_a_loop
// CHECK-NEXT:  tt.make_range {{.*}}[[TWO]]>
// CHECK-NOT:   {{gluon|convert_layout}}
// CHECK:       tt.return
tt.func @through_a_loop(%n: i32) -> !two {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : !open
  %r = scf.for %k = %n to %n step %n iter_args(%x = %i) -> !open : i32 {
    %y = arith.addi %x, %i : !open
    scf.yield %y : !open
  }
  %s = gluon.set_auto_layout %r : !open -> !two
  tt.return %s : !two
}

// CHECK-LABEL: @back_through_a_new_dimension
// CHECK-NEXT:  tt.make_range {{.*}}#ttg.slice<{dim = 0,
tt.func @back_through_a_new_dimension() -> tensor<1x512xi32, #tile> {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : !open
  %e = tt.expand_dims %i {axis = 0 : i32} : !open -> tensor<1x512xi32, #gluon.auto_encoding>
  %s = gluon.set_auto_layout %e : tensor<1x512xi32, #gluon.auto_encoding> -> tensor<1x512xi32, #tile>
  tt.return %s : tensor<1x512xi32, #tile>
}

// CHECK-LABEL: @two_layouts_meet
// CHECK-NEXT:  %i = tt.make_range {{.*}}[[ONE]]>
// CHECK-NEXT:  ttg.convert_layout %i {{.*}} -> tensor<512xi32, [[TWO]]>
tt.func @two_layouts_meet() -> (!one, !two) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : !open
  %a = gluon.set_auto_layout %i : !open -> !one
  %b = gluon.set_auto_layout %i : !open -> !two
  tt.return %a, %b : !one, !two
}

// CHECK-LABEL: @a_constant_serves_both
// CHECK-NOT:   convert_layout
// CHECK:       tt.return
tt.func @a_constant_serves_both() -> (!one, !two) {
  %c = arith.constant dense<3> : !open
  %a = gluon.set_auto_layout %c : !open -> !one
  %b = gluon.set_auto_layout %c : !open -> !two
  tt.return %a, %b : !one, !two
}

// CHECK-LABEL: @coalesced
// CHECK:       tt.store {{.*}}[[FOUR]]>
tt.func public @coalesced(%p: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32, #gluon.coalesced_encoding>
  %b = tt.splat %p : !tt.ptr<i32> -> !pointers
  %q = tt.addptr %b, %i : !pointers, tensor<512xi32, #gluon.coalesced_encoding>
  tt.store %q, %i : !pointers
  tt.return
}

// CHECK-LABEL: @named_layouts_stay
// CHECK-NEXT:  ttg.convert_layout %x : tensor<512xi32, [[ONE]]> -> tensor<512xi32, [[TWO]]>
tt.func @named_layouts_stay(%x: !one) -> !two {
  %y = ttg.convert_layout %x : !one -> !two
  tt.return %y : !two
}
}
