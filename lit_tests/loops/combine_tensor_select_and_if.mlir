// RUN: tt-opt %s --combine-tensor-select-and-if --check-by-execution | FileCheck %s

#row = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @the_if_chooses
// CHECK-NOT: arith.select
// CHECK: %[[R:.+]] = scf.if %c
// CHECK: scf.yield %a
// CHECK: scf.yield %b
// CHECK: tt.return %[[R]]
tt.func @the_if_chooses(%c: i1, %a: tensor<512xf32, #row>, %b: tensor<512xf32, #row>, %out: !tt.ptr<f32>, %x: f32) -> tensor<512xf32, #row> {
  %chosen = arith.select %c, %a, %b : tensor<512xf32, #row>
  scf.if %c {
    tt.store %out, %x : !tt.ptr<f32>
  }
  tt.return %chosen : tensor<512xf32, #row>
}

// CHECK-LABEL: @used_before_the_if
// CHECK: arith.select
tt.func @used_before_the_if(%c: i1, %a: tensor<512xf32, #row>, %b: tensor<512xf32, #row>, %out: !tt.ptr<f32>, %x: f32) -> tensor<512xf32, #row> {
  %chosen = arith.select %c, %a, %b : tensor<512xf32, #row>
  %twice = arith.addf %chosen, %chosen : tensor<512xf32, #row>
  scf.if %c {
    tt.store %out, %x : !tt.ptr<f32>
  }
  tt.return %twice : tensor<512xf32, #row>
}
}
