// RUN: tt-opt %s --allocate-shared-memory --check-by-execution | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#shared = #ttg.swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [1, 0]}>
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!buffer = !ttg.memdesc<32x32xf32, #shared, #ttg.shared_memory, mutable>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  // CHECK-LABEL: @buffers_that_live_apart_share_bytes
  // CHECK-SAME:  allocation.size = 4096
  // CHECK-COUNT-2: ttg.local_alloc %{{.*}} {allocation.offset = 0 :
  tt.func @buffers_that_live_apart_share_bytes(%x: !rows) -> !rows {
    %a = ttg.local_alloc %x : (!rows) -> !buffer
    %y = ttg.local_load %a : !buffer -> !columns
    %b = ttg.local_alloc %y : (!columns) -> !buffer
    %z = ttg.local_load %b : !buffer -> !rows
    tt.return %z : !rows
  }

  // CHECK-LABEL: @a_buffer_read_in_a_loop_lives_to_its_end
  // CHECK:       ttg.local_alloc %{{.*}} {allocation.offset = 0 :
  // CHECK:       ttg.local_alloc %{{.*}} {allocation.offset = 4096 :
  tt.func @a_buffer_read_in_a_loop_lives_to_its_end(%x: !rows) -> !rows {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c3 = arith.constant 3 : i32
    %a = ttg.local_alloc %x : (!rows) -> !buffer
    %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %x) -> !rows : i32 {
      %y = ttg.local_load %a : !buffer -> !rows
      %s = arith.addf %sum, %y : !rows
      %b = ttg.local_alloc %s : (!rows) -> !buffer
      %z = ttg.local_load %b : !buffer -> !rows
      scf.yield %z : !rows
    }
    tt.return %r : !rows
  }

  // CHECK-LABEL: @a_conversion_between_warps_gets_scratch
  // CHECK:       ttg.convert_layout %{{.*}} {allocation.offset = 0 : i32, allocation.size = 4096 : i32}
  tt.func @a_conversion_between_warps_gets_scratch(%x: !rows) -> !columns {
    %y = ttg.convert_layout %x : !rows -> !columns
    tt.return %y : !columns
  }
}
