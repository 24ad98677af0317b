// RUN: tt-opt %s --optimize-thread-locality --check-by-execution | FileCheck %s

#single = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
// CHECK: #[[RUNS:.+]] = #ttg.blocked<{sizePerThread = [16], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @many_runs_become_longer
// CHECK:       (tensor<8192xi32, #[[RUNS]]>) -> tensor<8192xi32, #[[RUNS]]>
tt.func @many_runs_become_longer(%x: tensor<8192xi32, #single>) -> tensor<8192xi32, #single> {
  %sums = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({
  ^bb0(%lhs: i32, %rhs: i32):
    %both = arith.addi %lhs, %rhs : i32
    tt.scan.return %both : i32
  }) : (tensor<8192xi32, #single>) -> tensor<8192xi32, #single>
  tt.return %sums : tensor<8192xi32, #single>
}

// CHECK-LABEL: @a_few_runs_stay
// CHECK-NOT:   ttg.convert_layout
tt.func @a_few_runs_stay(%x: tensor<4096xi32, #single>) -> tensor<4096xi32, #single> {
  %sums = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({
  ^bb0(%lhs: i32, %rhs: i32):
    %both = arith.addi %lhs, %rhs : i32
    tt.scan.return %both : i32
  }) : (tensor<4096xi32, #single>) -> tensor<4096xi32, #single>
  tt.return %sums : tensor<4096xi32, #single>
}
}
