// RUN: tt-opt %s --canonicalize --check-by-execution | FileCheck %s

// CHECK-LABEL: @division_truncates
// CHECK-DAG:   %[[Q:.+]] = arith.constant -3 : i32
// CHECK-DAG:   %[[R:.+]] = arith.constant -1 : i32
// CHECK:       tt.return %[[Q]], %[[R]]
tt.func @division_truncates() -> (i32, i32) {
  %a = arith.constant -7 : i32
  %b = arith.constant 2 : i32
  %q = arith.divsi %a, %b : i32
  %r = arith.remsi %a, %b : i32
  tt.return %q, %r : i32, i32
}

// CHECK-LABEL: @constants_merge
// CHECK-NEXT:  %[[C:.+]] = arith.constant 63 : i32
// CHECK-NEXT:  %[[S:.+]] = arith.addi %x, %[[C]]
// CHECK-NEXT:  tt.return %[[S]]
tt.func @constants_merge(%x: i32) -> i32 {
  %one = arith.constant 1 : i32
  %block = arith.constant 64 : i32
  %a = arith.addi %block, %x : i32
  %b = arith.subi %a, %one : i32
  %c = arith.muli %b, %one : i32
  tt.return %c : i32
}

// CHECK-LABEL: @only_negative_zero_is_neutral
// CHECK:       %[[S:.+]] = arith.addf %x
// CHECK-NEXT:  tt.return %[[S]], %x
tt.func @only_negative_zero_is_neutral(%x: f32) -> (f32, f32) {
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %a = arith.addf %x, %plus : f32
  %b = arith.addf %x, %minus : f32
  tt.return %a, %b : f32, f32
}

// CHECK-LABEL: @hint_survives
// CHECK-NEXT:  arith.addi %x, %y {tt.divisibility = dense<1> : tensor<1xi32>}
// CHECK-NEXT:  tt.return
tt.func @hint_survives(%x: i32, %y: i32) -> i32 {
  %one = arith.constant 1 : i32
  %a = arith.addi %x, %y : i32
  %b = arith.muli %a, %one {tt.divisibility = dense<1> : tensor<1xi32>} : i32
  tt.return %b : i32
}

// CHECK-LABEL: @rearrangements_cancel
// CHECK-NEXT:  %[[S:.+]] = tt.splat %s : f32 -> tensor<4x8xf32>
// CHECK-NEXT:  tt.return %x, %[[S]]
tt.func @rearrangements_cancel(%x: tensor<4x8xf32>, %s: f32) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %a = tt.trans %x {order = array<i32: 1, 0>} : tensor<4x8xf32> -> tensor<8x4xf32>
  %b = tt.trans %a {order = array<i32: 1, 0>} : tensor<8x4xf32> -> tensor<4x8xf32>
  %row = tt.splat %s : f32 -> tensor<8xf32>
  %wide = tt.expand_dims %row {axis = 0 : i32} : tensor<8xf32> -> tensor<1x8xf32>
  %full = tt.broadcast %wide : tensor<1x8xf32> -> tensor<4x8xf32>
  tt.return %b, %full : tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @constant_masks
// CHECK-NEXT:  %[[V:.+]] = tt.load %p : !tt.ptr<f32>
// CHECK-NEXT:  tt.return %[[V]], %other
tt.func @constant_masks(%p: !tt.ptr<f32>, %other: f32) -> (f32, f32) {
  %true = arith.constant true
  %false = arith.constant false
  %a = tt.load %p, %true, %other : !tt.ptr<f32>
  %b = tt.load %p, %false, %other : !tt.ptr<f32>
  tt.store %p, %b, %false : !tt.ptr<f32>
  tt.return %a, %b : f32, f32
}

// One value feeds only itself, one never changes, and one is the twin of another.
// CHECK-LABEL: @loop_carries_less
// CHECK:       %[[R:.+]] = scf.for {{.*}} -> (i32)
// CHECK-NEXT:    arith.addi
// CHECK-NEXT:    scf.yield
// CHECK:       tt.return %[[R]], %x, %[[R]]
tt.func @loop_carries_less(%n: i32, %x: i32) -> (i32, i32, i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r:4 = scf.for %i = %zero to %n step %one iter_args(%a = %zero, %unused = %one, %same = %x, %twin = %zero) -> (i32, i32, i32, i32) : i32 {
    %sum = arith.addi %twin, %same : i32
    %product = arith.muli %unused, %a : i32
    scf.yield %sum, %product, %same, %sum : i32, i32, i32, i32
  }
  tt.return %r#0, %r#2, %r#3 : i32, i32, i32
}

// CHECK-LABEL: @known_course
// CHECK-NEXT:  tt.store %p, %x
// CHECK-NEXT:  tt.return
tt.func @known_course(%p: !tt.ptr<i32>, %x: i32) {
  %zero = arith.constant 0 : i32
  %four = arith.constant 4 : i32
  scf.for %i = %zero to %four step %four : i32 {
    %first = arith.cmpi eq, %i, %zero : i32
    scf.if %first {
      tt.store %p, %x : !tt.ptr<i32>
    } else {
      tt.store %p, %four : !tt.ptr<i32>
    }
  }
  tt.return
}

// CHECK-LABEL: @blocks_merge
// CHECK-NEXT:  tt.return %y
tt.func @blocks_merge(%x: i32, %y: i32) -> i32 {
  %false = arith.constant false
  cf.cond_br %false, ^done(%x : i32), ^other
^other:
  cf.br ^done(%y : i32)
^done(%result: i32):
  tt.return %result : i32
}

// CHECK-LABEL: @unsigned_loops_become_signed
// CHECK:       %[[END:.+]] = arith.extui %n : i32 to i64
// CHECK:       scf.for %[[I:.+]] = %{{.+}} to %[[END]] step %{{.+}} : i64
// CHECK-NEXT:  arith.trunci %[[I]] : i64 to i32
// CHECK:       %[[TRIPS:.+]] = arith.ceildivui
// CHECK:       scf.for %[[J:.+]] = %{{.+}} to %[[TRIPS]] step %{{.+}} : i64
// CHECK-NEXT:  arith.muli %[[J]],
tt.func @unsigned_loops_become_signed(%p: !tt.ptr<i32>, %q: !tt.ptr<i64>, %n: i32, %m: i64) {
  %first = arith.constant 1 : i32
  %step = arith.constant 2 : i32
  scf.for unsigned %i = %first to %n step %step : i32 {
    tt.store %p, %i : !tt.ptr<i32>
  }
  %wide_first = arith.constant 5 : i64
  %wide_step = arith.constant 3 : i64
  scf.for unsigned %j = %wide_first to %m step %wide_step : i64 {
    tt.store %q, %j : !tt.ptr<i64>
  }
  tt.return
}
