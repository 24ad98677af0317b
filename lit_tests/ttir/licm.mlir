// RUN: tt-opt %s --licm --check-by-execution | FileCheck %s

// The load leaves under a mask, since the loop may not run. For the same reason the division stays.
// CHECK-LABEL: @loop_that_only_reads
// CHECK:       arith.muli %x, %x
// CHECK-NEXT:  %[[RUNS:.+]] = arith.cmpi slt, %zero, %n
// CHECK-NEXT:  tt.load %p, %[[RUNS]]
// CHECK-NEXT:  scf.for
// CHECK-NEXT:    arith.divsi
tt.func @loop_that_only_reads(%p: !tt.ptr<i32>, %n: i32, %x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r = scf.for %i = %zero to %n step %one iter_args(%total = %zero) -> (i32) : i32 {
    %square = arith.muli %x, %x : i32
    %loaded = tt.load %p : !tt.ptr<i32>
    %share = arith.divsi %square, %n : i32
    %part = arith.addi %loaded, %share : i32
    %sum = arith.addi %total, %part : i32
    scf.yield %sum : i32
  }
  tt.return %r : i32
}

// CHECK-LABEL: @loop_that_writes
// CHECK:       scf.for
// CHECK-NEXT:    tt.load
tt.func @loop_that_writes(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %i = %zero to %n step %one : i32 {
    %loaded = tt.load %p : !tt.ptr<i32>
    %sum = arith.addi %loaded, %i : i32
    tt.store %q, %sum : !tt.ptr<i32>
  }
  tt.return
}

// Another program may write either address meanwhile, and this one is watching for that.
// CHECK-LABEL: @loop_that_polls
// CHECK:       scf.for
// CHECK-NEXT:    tt.load %flag
// CHECK-NEXT:    tt.load %p
tt.func @loop_that_polls(%flag: !tt.ptr<i32>, %p: !tt.ptr<i32>, %n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r = scf.for %i = %zero to %n step %one iter_args(%total = %zero) -> (i32) : i32 {
    %seen = tt.load %flag cacheModifier = cv : !tt.ptr<i32>
    %loaded = tt.load %p : !tt.ptr<i32>
    %part = arith.muli %seen, %loaded : i32
    %sum = arith.addi %total, %part : i32
    scf.yield %sum : i32
  }
  tt.return %r : i32
}

// CHECK-LABEL: @a_load_stays_behind_its_assertion
// CHECK:       %early = tt.load %p
// CHECK:       scf.for
// CHECK-NEXT:    tt.assert
// CHECK-NEXT:    tt.load %at
tt.func @a_load_stays_behind_its_assertion(%p: !tt.ptr<i32>, %place: i32, %n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %size = arith.constant 65536 : i32
  %r = scf.for %i = %zero to %n step %one iter_args(%total = %zero) -> (i32) : i32 {
    %early = tt.load %p : !tt.ptr<i32>
    %exists = arith.cmpi ult, %place, %size : i32
    tt.assert %exists, "the place exists" : i1
    %at = tt.addptr %p, %place : !tt.ptr<i32>, i32
    %late = tt.load %at : !tt.ptr<i32>
    %both = arith.addi %early, %late : i32
    %sum = arith.addi %total, %both : i32
    scf.yield %sum : i32
  }
  tt.return %r : i32
}
