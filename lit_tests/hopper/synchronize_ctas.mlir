// RUN: tt-opt %s --synchronize-ctas | FileCheck %s
// RUN: not tt-translate llvm %s 2>&1 | FileCheck %s --check-prefix=UNMET
// UNMET: error: {{.*}} needs CTAs that have met

#own = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0], CGALayout = [[1]]}>
#copied = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32, CGALayout = [[0, 0]]}>
!barrier = !ttg.memdesc<2xi64, #own, #ttg.shared_memory, mutable>
!tile = !ttg.memdesc<32x32xf32, #copied, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x32xf32, #copied>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 2 : i32, ttg.target = "cuda:90"} {

// A copy into the CTA's own memory needs no meeting, and the kernel's own barrier is for one CTA.
// CHECK:      tt_opt.cooperating
// CHECK:      ttng.init_barrier
// CHECK-NEXT: ttng.async_tma_copy_global_to_local
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: ttng.fence_mbarrier_init_release_cluster
// CHECK-NEXT: ttng.cluster_barrier
// CHECK-NEXT: {multicast}
// CHECK-NEXT: {multicast}
// CHECK-NEXT: ttng.fence_mbarrier_init_release_cluster
// CHECK-NEXT: ttng.cluster_barrier
// CHECK-NEXT: ttng.inval_barrier
// CHECK-NEXT: tt.return
tt.func public @multicast(%d: !desc, %i: i32, %j: i32, %row: i64, %one: i64, %yes: i1) {
  %t = ttg.local_alloc : () -> !tile
  %b = ttg.local_alloc : () -> !barrier
  ttng.init_barrier %b, 1 : !barrier
  ttng.async_tma_copy_global_to_local %d[%i, %i] %t, %b, %yes : !desc, !barrier -> !tile
  ttg.barrier all
  ttng.async_tma_copy_global_to_local %d[%i, %i] %t, %b, %yes {multicast} : !desc, !barrier -> !tile
  ttng.async_tma_copy_global_to_local %d[%i, %i] %t, %b, %yes {multicast} : !desc, !barrier -> !tile
  ttng.inval_barrier %b : !barrier
  tt.return
}
}
