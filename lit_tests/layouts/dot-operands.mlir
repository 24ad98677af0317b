// RUN: tt-opt %s --optimize-dot-operands --reduce-data-duplication --reorder-instructions --check-by-execution | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [8, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 2}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>
#wgmma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#plain = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#flipped = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 16}>
#smem = #ttg.shared_memory
// CHECK-DAG: #[[SWIZZLED:.+]] = #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @tile_and_its_transpose_share_a_buffer
// CHECK:       %[[BUFFER:.+]] = ttg.local_alloc %x
// CHECK-NEXT:  %[[VIEW:.+]] = ttg.memdesc_trans %[[BUFFER]]
// CHECK-NEXT:  ttng.warp_group_dot %[[BUFFER]], %[[VIEW]]
tt.func @tile_and_its_transpose_share_a_buffer(%x: tensor<64x64xf16, #rows>, %c: tensor<64x64xf32, #wgmma>) -> tensor<64x64xf32, #wgmma> {
  %0 = ttg.local_alloc %x : (tensor<64x64xf16, #rows>) -> !ttg.memdesc<64x64xf16, #plain, #smem>
  %1 = tt.trans %x {order = array<i32: 1, 0>} : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #columns>
  %2 = ttg.local_alloc %1 : (tensor<64x64xf16, #columns>) -> !ttg.memdesc<64x64xf16, #flipped, #smem>
  %3 = ttng.warp_group_dot %0, %2, %c : !ttg.memdesc<64x64xf16, #plain, #smem> * !ttg.memdesc<64x64xf16, #flipped, #smem> -> tensor<64x64xf32, #wgmma>
  tt.return %3 : tensor<64x64xf32, #wgmma>
}

// CHECK-LABEL: @mutable_buffer_keeps_its_transposition
// CHECK-NEXT:  tt.trans
// CHECK-NEXT:  ttg.local_alloc
// CHECK-NEXT:  ttg.local_load
tt.func @mutable_buffer_keeps_its_transposition(%x: tensor<64x64xf16, #rows>) -> tensor<64x64xf16, #a> {
  %0 = tt.trans %x {order = array<i32: 1, 0>} : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #columns>
  %1 = ttg.local_alloc %0 : (tensor<64x64xf16, #columns>) -> !ttg.memdesc<64x64xf16, #flipped, #smem, mutable>
  %2 = ttg.local_load %1 : !ttg.memdesc<64x64xf16, #flipped, #smem, mutable> -> tensor<64x64xf16, #a>
  tt.return %2 : tensor<64x64xf16, #a>
}

// The accumulator already has the registers of operand A.
// CHECK-LABEL: @only_operands_that_travel_get_a_buffer
// CHECK:       ttg.local_alloc %y {{.+}} -> !ttg.memdesc<64x64xf16, #[[SWIZZLED]]
// CHECK-NOT:   ttg.local_alloc
// CHECK-DAG:   ttg.convert_layout %x
// CHECK-DAG:   ttg.local_load
tt.func @only_operands_that_travel_get_a_buffer(%x: tensor<64x64xf16, #mma>, %y: tensor<64x64xf16, #rows>, %c: tensor<64x64xf32, #mma>) -> tensor<64x64xf32, #mma> {
  %0 = ttg.convert_layout %x : tensor<64x64xf16, #mma> -> tensor<64x64xf16, #a>
  %1 = ttg.convert_layout %y : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
  %2 = tt.dot %0, %1, %c : tensor<64x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<64x64xf32, #mma>
  tt.return %2 : tensor<64x64xf32, #mma>
}

// A takes 16 registers and stays in them. B would take 64.
// CHECK-LABEL: @large_operand_is_read_in_the_loop
// CHECK:       ttg.local_load {{.+}}opIdx = 0
// CHECK:       scf.for
// CHECK-NEXT:  ttg.local_load {{.+}}opIdx = 1
tt.func @large_operand_is_read_in_the_loop(%x: tensor<64x64xf16, #rows>, %y: tensor<64x64xf16, #rows>, %c: tensor<64x64xf32, #mma>, %n: i32) -> tensor<64x64xf32, #mma> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %0 = ttg.convert_layout %x : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #a>
  %1 = ttg.convert_layout %y : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %c) -> (tensor<64x64xf32, #mma>) : i32 {
    %2 = tt.dot %0, %1, %sum : tensor<64x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<64x64xf32, #mma>
    scf.yield %2 : tensor<64x64xf32, #mma>
  }
  tt.return %total : tensor<64x64xf32, #mma>
}

// CHECK-LABEL: @large_operand_is_read_in_the_innermost_loop
// CHECK:       scf.for
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  ttg.local_load {{.+}}opIdx = 1
tt.func @large_operand_is_read_in_the_innermost_loop(%x: tensor<64x64xf16, #a>, %y: tensor<64x64xf16, #rows>, %c: tensor<64x64xf32, #mma>, %n: i32) -> tensor<64x64xf32, #mma> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %0 = ttg.convert_layout %y : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%outer = %c) -> (tensor<64x64xf32, #mma>) : i32 {
    %part = scf.for %j = %c0 to %n step %c1 iter_args(%sum = %outer) -> (tensor<64x64xf32, #mma>) : i32 {
      %1 = tt.dot %x, %0, %sum : tensor<64x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<64x64xf32, #mma>
      scf.yield %1 : tensor<64x64xf32, #mma>
    }
    scf.yield %part : tensor<64x64xf32, #mma>
  }
  tt.return %total : tensor<64x64xf32, #mma>
}

// CHECK-LABEL: @read_of_a_mutable_buffer_stays
// CHECK:       ttg.local_load
// CHECK-NEXT:  ttg.local_store
tt.func @read_of_a_mutable_buffer_stays(%x: tensor<64x64xf16, #rows>, %y: tensor<64x64xf16, #rows>) -> tensor<64x64xf16, #a> {
  %buffer = ttg.local_alloc %x : (tensor<64x64xf16, #rows>) -> !ttg.memdesc<64x64xf16, #plain, #smem, mutable>
  %0 = ttg.local_load %buffer : !ttg.memdesc<64x64xf16, #plain, #smem, mutable> -> tensor<64x64xf16, #a>
  ttg.local_store %y, %buffer : tensor<64x64xf16, #rows> -> !ttg.memdesc<64x64xf16, #plain, #smem, mutable>
  tt.return %0 : tensor<64x64xf16, #a>
}
}
