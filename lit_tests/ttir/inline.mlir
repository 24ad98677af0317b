// RUN: tt-opt %s --inline --check-by-execution | FileCheck %s
// RUN: tt-opt %s --symbol-dce | FileCheck %s --check-prefix=DCE

// CHECK-LABEL: @kernel
// CHECK:       scf.for
// CHECK:         scf.if
// CHECK:           arith.muli
// CHECK:         tt.call @kept
// CHECK-NOT:   @square_unless_negative
// CHECK:       tt.func private @kept
// CHECK-NOT:   @unused

// DCE:         tt.func private @square_unless_negative
// DCE:         tt.func private @kept
// DCE-NOT:     @unused
tt.func @kernel(%p: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %i = %zero to %n step %one : i32 {
    %x = arith.subi %i, %one : i32
    %y = tt.call @square_unless_negative(%x) : (i32) -> i32
    tt.call @kept(%p, %y) : (!tt.ptr<i32>, i32) -> ()
  }
  tt.return
}

tt.func private @square_unless_negative(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %negative = arith.cmpi slt, %x, %zero : i32
  cf.cond_br %negative, ^early, ^late
^early:
  tt.return %x : i32
^late:
  %square = arith.muli %x, %x : i32
  tt.return %square : i32
}

tt.func private @kept(%p: !tt.ptr<i32>, %x: i32) attributes {noinline = true} {
  %old = tt.atomic_rmw add, relaxed, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
  tt.return
}

tt.func private @unused() {
  tt.call @unused() : () -> ()
  tt.return
}
