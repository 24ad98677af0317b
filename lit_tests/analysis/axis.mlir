// RUN: tt-opt %s --print-axis-info -o %t 2>&1 | FileCheck %s
// RUN: tt-opt %s --print-ranges -o %t 2>&1 | FileCheck %s --check-prefix=RANGE

// RANGE: %block: value = 64
// RANGE: %range: range = [0, 63]
// RANGE: %signed: range = any
// CHECK-LABEL: @remainders
// CHECK: %known_rest: contiguity = [16], divisibility = [16], constancy = [1]
// CHECK: %known_quotient: contiguity = [1], divisibility = [1], constancy = [16]
// CHECK: %may_overflow: contiguity = [1], divisibility = [1], constancy = [1]
// CHECK: %signed_rest: contiguity = [1], divisibility = [1], constancy = [1]
// CHECK: %unsigned_rest: contiguity = [16], divisibility = [16], constancy = [1]
// CHECK: %mask: contiguity = [1], divisibility = [1], constancy = [16]
tt.func @remainders(%n: i32 {tt.divisibility = 16 : i32}, %any: i32 {tt.divisibility = 64 : i32}) {
  %block = arith.constant 64 : i32
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %size = tt.splat %n : i32 -> tensor<64xi32>
  %id = tt.get_program_id x : i32
  %first = arith.muli %id, %block : i32
  %firsts = tt.splat %first : i32 -> tensor<64xi32>
  %known = arith.addi %firsts, %range : tensor<64xi32>
  %known_rest = arith.remsi %known, %size {tt_opt.not_negative} : tensor<64xi32>
  %known_quotient = arith.divsi %known, %size {tt_opt.not_negative} : tensor<64xi32>
  %may_overflow = arith.remsi %known, %size : tensor<64xi32>
  %anys = tt.splat %any : i32 -> tensor<64xi32>
  %signed = arith.addi %anys, %range : tensor<64xi32>
  %signed_rest = arith.remsi %signed, %size : tensor<64xi32>
  %unsigned_rest = arith.remui %signed, %size : tensor<64xi32>
  %mask = arith.cmpi slt, %signed, %size : tensor<64xi32>
  tt.return
}

// An assumption counts only where it is always reached.
// CHECK-LABEL: @assumptions
// CHECK: %a_rest: contiguity = [4]
// CHECK: %b_rest: contiguity = [1]
tt.func @assumptions(%a: i32 {tt.divisibility = 16 : i32}, %b: i32 {tt.divisibility = 16 : i32}, %c: i1) {
  %zero = arith.constant 0 : i32
  %four = arith.constant dense<4> : tensor<16xi32>
  %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %a_ok = arith.cmpi sge, %a, %zero : i32
  %b_ok = arith.cmpi sge, %b, %zero : i32
  llvm.intr.assume %a_ok : i1
  scf.if %c {
    llvm.intr.assume %b_ok : i1
  }
  %as = tt.splat %a : i32 -> tensor<16xi32>
  %a_run = arith.addi %as, %range : tensor<16xi32>
  %a_rest = arith.remsi %a_run, %four : tensor<16xi32>
  %bs = tt.splat %b : i32 -> tensor<16xi32>
  %b_run = arith.addi %bs, %range : tensor<16xi32>
  %b_rest = arith.remsi %b_run, %four : tensor<16xi32>
  tt.return
}

// CHECK-LABEL: @loop
// CHECK: %i: contiguity = [1], divisibility = [2], constancy = [1]
// CHECK: %at: contiguity = [16], divisibility = [8], constancy = [1]
tt.func @loop(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) {
  %zero = arith.constant 0 : i32
  %six = arith.constant 6 : i32
  %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %base = tt.splat %p : !tt.ptr<f32> -> tensor<16x!tt.ptr<f32>>
  %start = tt.addptr %base, %range : tensor<16x!tt.ptr<f32>>, tensor<16xi32>
  %end = scf.for %i = %zero to %n step %six iter_args(%at = %start) -> (tensor<16x!tt.ptr<f32>>) : i32 {
    %step = tt.splat %i : i32 -> tensor<16xi32>
    %next = tt.addptr %at, %step : tensor<16x!tt.ptr<f32>>, tensor<16xi32>
    scf.yield %next : tensor<16x!tt.ptr<f32>>
  }
  tt.return
}

// A flattened nest starts with poison, which takes nothing from what is known.
// CHECK-LABEL: @flattened
// CHECK: %at: contiguity = [16], divisibility = [16]
tt.func @flattened(%n: i32, %restart: i1) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %step = arith.constant dense<16> : tensor<16xi32>
  %nothing = ub.poison : tensor<16xi32>
  %end = scf.for %i = %zero to %n step %one iter_args(%before = %nothing) -> (tensor<16xi32>) : i32 {
    %at = arith.select %restart, %range, %before : tensor<16xi32>
    %next = arith.addi %at, %step : tensor<16xi32>
    scf.yield %next : tensor<16xi32>
  }
  tt.return
}
