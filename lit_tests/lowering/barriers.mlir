// RUN: tt-opt %s --allocate-shared-memory --insert-barriers --check-by-execution | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#shared = #ttg.swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [1, 0]}>
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!buffer = !ttg.memdesc<32x32xf32, #shared, #ttg.shared_memory, mutable>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  // CHECK-LABEL: @reading_what_others_wrote
  // CHECK:       ttg.local_alloc
  // CHECK-NEXT:  ttg.local_barrier
  // CHECK-NEXT:  ttg.local_load
  // CHECK-NEXT:  ttg.local_load
  tt.func @reading_what_others_wrote(%x: !rows) -> (!columns, !columns) {
    %a = ttg.local_alloc %x : (!rows) -> !buffer
    %y = ttg.local_load %a : !buffer -> !columns
    %z = ttg.local_load %a : !buffer -> !columns
    tt.return %y, %z : !columns, !columns
  }

  // CHECK-LABEL: @each_thread_reads_its_own
  // CHECK-NOT:   ttg.local_barrier
  // CHECK:       tt.return
  tt.func @each_thread_reads_its_own(%x: !rows) -> !rows {
    %a = ttg.local_alloc %x : (!rows) -> !buffer
    %y = ttg.local_load %a : !buffer -> !rows
    tt.return %y : !rows
  }

  // CHECK-LABEL: @around_the_back_edge
  // CHECK:       scf.for
  // CHECK-NEXT:  ttg.local_barrier
  // CHECK-NEXT:  ttg.convert_layout
  tt.func @around_the_back_edge(%x: !rows, %y: !columns) -> !columns {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c3 = arith.constant 3 : i32
    %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %y) -> !columns : i32 {
      %z = ttg.convert_layout %x : !rows -> !columns
      %s = arith.addf %sum, %z : !columns
      scf.yield %s : !columns
    }
    tt.return %r : !columns
  }

  // CHECK-LABEL: @once_before_a_loop_that_only_reads
  // CHECK:       ttg.local_barrier
  // CHECK-NEXT:  scf.for
  // CHECK-NEXT:  ttg.local_load
  tt.func @once_before_a_loop_that_only_reads(%x: !rows, %y: !columns) -> !columns {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c3 = arith.constant 3 : i32
    %a = ttg.local_alloc %x : (!rows) -> !buffer
    %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %y) -> !columns : i32 {
      %z = ttg.local_load %a : !buffer -> !columns
      %s = arith.addf %sum, %z : !columns
      scf.yield %s : !columns
    }
    tt.return %r : !columns
  }

  // One thread stores the scalar that all of them read.
  // CHECK-LABEL: @a_program_sees_its_own_store
  // CHECK:       tt.store
  // CHECK-NEXT:  ttg.local_barrier
  // CHECK-NEXT:  tt.load
  tt.func @a_program_sees_its_own_store(%p: !tt.ptr<f32>, %x: f32) -> f32 {
    tt.store %p, %x : !tt.ptr<f32>
    %y = tt.load %p : !tt.ptr<f32>
    tt.return %y : f32
  }
}
