// RUN: tt-opt %s --legalize-layouts --check-by-execution | FileCheck %s

#line = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  // CHECK-LABEL: @a_reshape_between_threads
  // CHECK-NEXT:  %[[MOVED:.+]] = ttg.convert_layout
  // CHECK-NEXT:  tt.reshape %[[MOVED]]
  tt.func @a_reshape_between_threads(%x: !columns) -> tensor<1024xf32, #line> {
    %y = tt.reshape %x allow_reorder : !columns -> tensor<1024xf32, #line>
    tt.return %y : tensor<1024xf32, #line>
  }

  // CHECK-LABEL: @a_reshape_in_place
  // CHECK-NEXT:  tt.reshape
  tt.func @a_reshape_in_place(%x: !rows) -> tensor<1024xf32, #line> {
    %y = tt.reshape %x : !rows -> tensor<1024xf32, #line>
    tt.return %y : tensor<1024xf32, #line>
  }
}
