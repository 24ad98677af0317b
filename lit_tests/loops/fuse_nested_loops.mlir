// RUN: tt-opt %s --fuse-nested-loops --check-by-execution | FileCheck %s

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// If the inner loop is empty, the outer one runs by itself.
// CHECK-LABEL: @flattened
// CHECK: scf.if
// CHECK: scf.for {{.*}} : i64
// CHECK-NOT: scf.for
// CHECK: tt.load
// CHECK: scf.if
// CHECK: tt.store
// CHECK: } else {
// CHECK: scf.for
// CHECK-NOT: tt.load
// CHECK: tt.store
tt.func @flattened(%x: !tt.ptr<i32>, %out: !tt.ptr<i32>, %rows: i32, %columns: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  scf.for %i = %c0 to %rows step %c1 : i32 {
    %row = tt.addptr %x, %i : !tt.ptr<i32>, i32
    %cell = tt.addptr %out, %i : !tt.ptr<i32>, i32
    %sum = scf.for %j = %c1 to %columns step %c3 iter_args(%partial = %i) -> (i32) : i32 {
      %p = tt.addptr %row, %j : !tt.ptr<i32>, i32
      %v = tt.load %p : !tt.ptr<i32>
      %more = arith.addi %partial, %v : i32
      scf.yield %more : i32
    }
    tt.store %cell, %sum : !tt.ptr<i32>
  } {tt.flatten}
  tt.return
}

// One loop counts the iterations and one runs them. The nest stays for when an inner loop is empty.
// CHECK-LABEL: @triangle
// CHECK: [[COUNTED:%.*]]:2 = scf.for
// CHECK: scf.for {{.*}} to [[COUNTED]]#0 {{.*}} : i64
// CHECK-NOT: scf.for
// CHECK: tt.store
// CHECK-COUNT-2: scf.for
tt.func @triangle(%x: !tt.ptr<i32>, %out: !tt.ptr<i32>, %rows: i32, %columns: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  scf.for %i = %c0 to %rows step %c1 : i32 {
    %row = tt.addptr %x, %i : !tt.ptr<i32>, i32
    %cell = tt.addptr %out, %i : !tt.ptr<i32>, i32
    %sum = scf.for %j = %c1 to %i step %c3 iter_args(%partial = %i) -> (i32) : i32 {
      %p = tt.addptr %row, %j : !tt.ptr<i32>, i32
      %v = tt.load %p : !tt.ptr<i32>
      %more = arith.addi %partial, %v : i32
      scf.yield %more : i32
    }
    tt.store %cell, %sum : !tt.ptr<i32>
  } {tt.flatten}
  tt.return
}

// CHECK-LABEL: @loaded_bound_stays
// CHECK-COUNT-2: scf.for
// CHECK: tt.flatten
tt.func @loaded_bound_stays(%x: !tt.ptr<i32>, %out: !tt.ptr<i32>, %rows: i32, %columns: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  scf.for %i = %c0 to %rows step %c1 : i32 {
    %row = tt.addptr %x, %i : !tt.ptr<i32>, i32
    %cell = tt.addptr %out, %i : !tt.ptr<i32>, i32
    %end = tt.load %row : !tt.ptr<i32>
    %sum = scf.for %j = %c1 to %end step %c3 iter_args(%partial = %i) -> (i32) : i32 {
      %p = tt.addptr %row, %j : !tt.ptr<i32>, i32
      %v = tt.load %p : !tt.ptr<i32>
      %more = arith.addi %partial, %v : i32
      scf.yield %more : i32
    }
    tt.store %cell, %sum : !tt.ptr<i32>
  } {tt.flatten}
  tt.return
}

// CHECK-LABEL: @early_store_stays
// CHECK-COUNT-2: scf.for
// CHECK: tt.flatten
tt.func @early_store_stays(%x: !tt.ptr<i32>, %out: !tt.ptr<i32>, %rows: i32, %columns: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  scf.for %i = %c0 to %rows step %c1 : i32 {
    %row = tt.addptr %x, %i : !tt.ptr<i32>, i32
    %cell = tt.addptr %out, %i : !tt.ptr<i32>, i32
    tt.store %row, %i : !tt.ptr<i32>
    %sum = scf.for %j = %c1 to %columns step %c3 iter_args(%partial = %i) -> (i32) : i32 {
      %p = tt.addptr %row, %j : !tt.ptr<i32>, i32
      %v = tt.load %p : !tt.ptr<i32>
      %more = arith.addi %partial, %v : i32
      scf.yield %more : i32
    }
    tt.store %cell, %sum : !tt.ptr<i32>
  } {tt.flatten}
  tt.return
}
}
