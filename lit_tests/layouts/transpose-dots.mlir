// RUN: tt-opt %s --transpose-dots --check-by-execution | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [16, 2], warpsPerCTA = [1, 4], order = [0, 1]}>
!a = tensor<64x64xi8, #ttg.dot_op<{opIdx = 0, parent = #rows}>>
!b = tensor<64x64xi8, #ttg.dot_op<{opIdx = 1, parent = #rows}>>
!c = tensor<64x64xi32, #rows>
!narrow = tensor<16x64xf32, #rows>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @row_major_bytes
// CHECK-DAG:   tt.trans %x
// CHECK-DAG:   tt.trans %y
// CHECK:       %[[PRODUCT:.+]] = tt.dot
// CHECK-NEXT:  tt.trans %[[PRODUCT]]
tt.func @row_major_bytes(%p: !tt.ptr<i8>, %q: !tt.ptr<i8>, %c: !c) -> !c {
  %ps = tt.splat %p : !tt.ptr<i8> -> tensor<64x64x!tt.ptr<i8>, #rows>
  %qs = tt.splat %q : !tt.ptr<i8> -> tensor<64x64x!tt.ptr<i8>, #rows>
  %x = tt.load %ps : tensor<64x64x!tt.ptr<i8>, #rows>
  %y = tt.load %qs : tensor<64x64x!tt.ptr<i8>, #rows>
  %a = ttg.convert_layout %x : tensor<64x64xi8, #rows> -> !a
  %b = ttg.convert_layout %y : tensor<64x64xi8, #rows> -> !b
  %0 = tt.dot %a, %b, %c : !a * !b -> !c
  tt.return %0 : !c
}

// CHECK-LABEL: @b_is_contiguous_along_k_already
// CHECK-NOT:   tt.trans
tt.func @b_is_contiguous_along_k_already(%p: !tt.ptr<i8>, %q: !tt.ptr<i8>, %c: !c) -> !c {
  %ps = tt.splat %p : !tt.ptr<i8> -> tensor<64x64x!tt.ptr<i8>, #rows>
  %qs = tt.splat %q : !tt.ptr<i8> -> tensor<64x64x!tt.ptr<i8>, #columns>
  %x = tt.load %ps : tensor<64x64x!tt.ptr<i8>, #rows>
  %y = tt.load %qs : tensor<64x64x!tt.ptr<i8>, #columns>
  %a = ttg.convert_layout %x : tensor<64x64xi8, #rows> -> !a
  %b = ttg.convert_layout %y : tensor<64x64xi8, #columns> -> !b
  %0 = tt.dot %a, %b, %c : !a * !b -> !c
  tt.return %0 : !c
}

// CHECK-LABEL: @few_rows(
// CHECK:       scf.for {{.+}} -> (tensor<64x16xf32,
tt.func @few_rows(%p: !tt.ptr<f16>, %c: !narrow) -> !narrow {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %ps = tt.splat %p : !tt.ptr<f16> -> tensor<16x64x!tt.ptr<f16>, #rows>
  %qs = tt.splat %p : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>, #columns>
  %total = scf.for %k = %c0 to %c1 step %c1 iter_args(%sum = %c) -> !narrow : i32 {
    %x = tt.load %ps : tensor<16x64x!tt.ptr<f16>, #rows>
    %y = tt.load %qs : tensor<64x64x!tt.ptr<f16>, #columns>
    %a = ttg.convert_layout %x : tensor<16x64xf16, #rows> -> tensor<16x64xf16, #ttg.dot_op<{opIdx = 0, parent = #rows}>>
    %b = ttg.convert_layout %y : tensor<64x64xf16, #columns> -> tensor<64x64xf16, #ttg.dot_op<{opIdx = 1, parent = #rows}>>
    %next = tt.dot %a, %b, %sum {maxNumImpreciseAcc = 128 : i32} : tensor<16x64xf16, #ttg.dot_op<{opIdx = 0, parent = #rows}>> * tensor<64x64xf16, #ttg.dot_op<{opIdx = 1, parent = #rows}>> -> !narrow
    scf.yield %next : !narrow
  }
  tt.return %total : !narrow
}

// CHECK-LABEL: @few_rows_of_fp8(
// CHECK-NOT:   tt.trans
tt.func @few_rows_of_fp8(%p: !tt.ptr<f8E4M3FN>, %c: !narrow) -> !narrow {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %ps = tt.splat %p : !tt.ptr<f8E4M3FN> -> tensor<16x64x!tt.ptr<f8E4M3FN>, #rows>
  %qs = tt.splat %p : !tt.ptr<f8E4M3FN> -> tensor<64x64x!tt.ptr<f8E4M3FN>, #columns>
  %total = scf.for %k = %c0 to %c1 step %c1 iter_args(%sum = %c) -> !narrow : i32 {
    %x = tt.load %ps : tensor<16x64x!tt.ptr<f8E4M3FN>, #rows>
    %y = tt.load %qs : tensor<64x64x!tt.ptr<f8E4M3FN>, #columns>
    %a = ttg.convert_layout %x : tensor<16x64xf8E4M3FN, #rows> -> tensor<16x64xf8E4M3FN, #ttg.dot_op<{opIdx = 0, parent = #rows}>>
    %b = ttg.convert_layout %y : tensor<64x64xf8E4M3FN, #columns> -> tensor<64x64xf8E4M3FN, #ttg.dot_op<{opIdx = 1, parent = #rows}>>
    %next = tt.dot %a, %b, %sum {maxNumImpreciseAcc = 128 : i32} : tensor<16x64xf8E4M3FN, #ttg.dot_op<{opIdx = 0, parent = #rows}>> * tensor<64x64xf8E4M3FN, #ttg.dot_op<{opIdx = 1, parent = #rows}>> -> !narrow
    scf.yield %next : !narrow
  }
  tt.return %total : !narrow
}
}
