// RUN: tt-opt %s --arch sm_75 --roll-dots --check-by-execution | FileCheck %s

#sums = #ttg.blocked<{sizePerThread = [4, 4], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [1, 0]}>
#left = #ttg.dot_op<{opIdx = 0, parent = #sums}>
#right = #ttg.dot_op<{opIdx = 1, parent = #sums}>
#rows = #ttg.swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [1, 0]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "cuda:75"} {

// A stays in registers, in its narrow type. Eight lanes share each of its rows.
// CHECK-LABEL: @long
// CHECK-NEXT: %[[B:.+]] = ttg.local_alloc
// CHECK-NEXT: ttg.local_dot %{{.+}}, %[[B]], %{{.+}} {depth = 8 : i32} : tensor<64x64xbf16
// CHECK-NEXT: tt.return
tt.func @long(%a: tensor<64x64xbf16, #sums>, %b: tensor<64x32xf32, #sums>, %c: tensor<64x32xf32, #sums>) -> tensor<64x32xf32, #sums> {
  %buffer = ttg.local_alloc %b : (tensor<64x32xf32, #sums>) -> !ttg.memdesc<64x32xf32, #rows, #smem>
  %wide = arith.extf %a : tensor<64x64xbf16, #sums> to tensor<64x64xf32, #sums>
  %x = ttg.convert_layout %wide : tensor<64x64xf32, #sums> -> tensor<64x64xf32, #left>
  %y = ttg.local_load %buffer : !ttg.memdesc<64x32xf32, #rows, #smem> -> tensor<64x32xf32, #right>
  %d = tt.dot %x, %y, %c : tensor<64x64xf32, #left> * tensor<64x32xf32, #right> -> tensor<64x32xf32, #sums>
  tt.return %d : tensor<64x32xf32, #sums>
}

// The dot must not read B where it was, since that has been overwritten.
// CHECK-LABEL: @overwritten
// CHECK:       tt.dot
tt.func @overwritten(%a: tensor<64x64xf32, #sums>, %b: tensor<64x32xf32, #sums>, %c: tensor<64x32xf32, #sums>) -> tensor<64x32xf32, #sums> {
  %buffer = ttg.local_alloc %b : (tensor<64x32xf32, #sums>) -> !ttg.memdesc<64x32xf32, #rows, #smem, mutable>
  %y = ttg.local_load %buffer : !ttg.memdesc<64x32xf32, #rows, #smem, mutable> -> tensor<64x32xf32, #right>
  ttg.local_store %c, %buffer : tensor<64x32xf32, #sums> -> !ttg.memdesc<64x32xf32, #rows, #smem, mutable>
  %x = ttg.convert_layout %a : tensor<64x64xf32, #sums> -> tensor<64x64xf32, #left>
  %d = tt.dot %x, %y, %c : tensor<64x64xf32, #left> * tensor<64x32xf32, #right> -> tensor<64x32xf32, #sums>
  tt.return %d : tensor<64x32xf32, #sums>
}

// CHECK-LABEL: @short
// CHECK:       tt.dot
tt.func @short(%a: tensor<64x32xf32, #sums>, %b: tensor<32x32xf32, #sums>, %c: tensor<64x32xf32, #sums>) -> tensor<64x32xf32, #sums> {
  %buffer = ttg.local_alloc %b : (tensor<32x32xf32, #sums>) -> !ttg.memdesc<32x32xf32, #rows, #smem>
  %x = ttg.convert_layout %a : tensor<64x32xf32, #sums> -> tensor<64x32xf32, #left>
  %y = ttg.local_load %buffer : !ttg.memdesc<32x32xf32, #rows, #smem> -> tensor<32x32xf32, #right>
  %d = tt.dot %x, %y, %c : tensor<64x32xf32, #left> * tensor<32x32xf32, #right> -> tensor<64x32xf32, #sums>
  tt.return %d : tensor<64x32xf32, #sums>
}
}
