// RUN: tt-opt %s --split-input-file --choose-portable-version --test-guards-in-kernel --verify-diagnostics | FileCheck %s

// The persistent version goes, and the guard of the next one becomes a branch.
// CHECK-NOT:   tt_opt.persistent
// CHECK-LABEL: tt.func public @k(%p: !tt.ptr<i32>, %n: i32)
// CHECK:       cf.cond_br %positive
// CHECK:       tt.store
// CHECK:       tt.call @k_last_resort(%p, %n)
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  // expected-warning @below {{this kernel is persistent, which needs tt-opt's launcher; its fallback is written instead}}
  tt.func public @k(%p: !tt.ptr<i32>, %n: i32, %x: i32 {tt_opt.grid_size}, %y: i32 {tt_opt.grid_size}, %z: i32 {tt_opt.grid_size}) attributes {tt_opt.persistent, tt_opt.fallback = "k_plain"} {
    tt.return
  }
  tt.func private @k_plain(%p: !tt.ptr<i32>, %n: i32) attributes {tt_opt.fallback = "k_last_resort"} {
    %zero = arith.constant 0 : i32
    %positive = arith.cmpi sgt, %n, %zero : i32
    llvm.intr.assume %positive : i1 {tt_opt.guard}
    tt.store %p, %n : !tt.ptr<i32>
    tt.return
  }
  tt.func private @k_last_resort(%p: !tt.ptr<i32>, %n: i32) attributes {tt_opt.last_resort} {
    tt.store %p, %n : !tt.ptr<i32>
    tt.return
  }
}

// -----

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  // expected-error @below {{this kernel runs several programs in one CTA, which needs tt-opt's launcher}}
  tt.func public @packed() attributes {tt_opt.programs_per_cta = 4 : i32} {
    tt.return
  }
}
