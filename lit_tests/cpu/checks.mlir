// RUN: tt-opt %s --check-accesses --verify-each 2>/dev/null | FileCheck %s --check-prefix=ACCESS
// RUN: tt-opt %s --check-undefined --verify-each 2>/dev/null | FileCheck %s --check-prefix=UNDEFINED
// RUN: tt-opt %s --check-promises --verify-each 2>/dev/null | FileCheck %s --check-prefix=PROMISE
// RUN: tt-opt %s --check-finite --verify-each 2>/dev/null | FileCheck %s --check-prefix=FINITE
// RUN: tt-opt %s --check-accesses --make-target-ttcir 2>/dev/null | tt-opt - | FileCheck %s --check-prefix=ACCESS-STORED
// RUN: tt-opt %s --check-accesses 2>/dev/null | not tt-translate so - -o %t.so 2>&1 | FileCheck %s --check-prefix=REFUSED

// ACCESS: ttc.check begin
// ACCESS: ttc.check box 1
// ACCESS: ttc.check each 1
// ACCESS: ttc.check fault
// ACCESS: tt.load
// ACCESS: ttc.check barrier
// ACCESS-NEXT: gpu.barrier
// ACCESS: ttc.check box
// ACCESS: ttc.check each
// ACCESS: tt.store

// Only the store that lacks the load's mask needs a test.
// UNDEFINED-NOT: ttc.check fault
// UNDEFINED: tt.store
// UNDEFINED: ttc.check fault
// UNDEFINED: tt.store

// PROMISE: ttc.check fault 1
// PROMISE: llvm.intr.assume
// PROMISE: tt.divisibility
// PROMISE: ttc.check fault 2

// FINITE: math.log
// FINITE: arith.cmpf uno
// FINITE: ttc.check fault 1

// ACCESS-STORED: ttc.check_sites
// ACCESS-STORED: ttc.check each

// REFUSED: runs only on the device 'check'

module {
  tt.func public @logs(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %n: i32) {
    %zero = arith.constant 0 : i32
    %is_positive = arith.cmpi sgt, %n, %zero : i32
    llvm.intr.assume %is_positive : i1
    %id = tt.get_program_id x : i32
    %start = arith.muli %id, %n {tt.divisibility = dense<16> : tensor<1xi32>} : i32
    %range = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %starts = tt.splat %start : i32 -> tensor<64xi32>
    %i = arith.addi %starts, %range : tensor<64xi32>
    %ends = tt.splat %n : i32 -> tensor<64xi32>
    %mask = arith.cmpi slt, %range, %ends : tensor<64xi32>
    %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %p = tt.addptr %xs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    %row = tt.load %p, %mask : tensor<64x!tt.ptr<f32>>
    gpu.barrier
    %logs = math.log %row : tensor<64xf32>
    tt.store %p, %logs, %mask : tensor<64x!tt.ptr<f32>>
    %ys = tt.splat %y : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %q = tt.addptr %ys, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    tt.store %q, %logs : tensor<64x!tt.ptr<f32>>
    tt.return
  }
}
