// RUN: tt-opt %s --assign-latencies --schedule-loops | FileCheck %s

#row = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:80"} {

// The pointer moves in the load's stage, and the sum waits for the last.
// CHECK-LABEL: @address_goes_with_the_load
// CHECK: tt.load {{.*}}loop.stage = 0
// CHECK: arith.addf {{.*}}loop.stage = 2
// CHECK: tt.addptr {{.*}}loop.stage = 0
// CHECK: tt.scheduled_max_stage = 2
tt.func @address_goes_with_the_load(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) -> tensor<512xf32, #row> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<512xf32, #row>
  %step = arith.constant dense<512> : tensor<512xi32, #row>
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32, #row>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>, #row>
  %first = tt.addptr %base, %range : tensor<512x!tt.ptr<f32>, #row>, tensor<512xi32, #row>
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %first, %sum = %zero) -> (tensor<512x!tt.ptr<f32>, #row>, tensor<512xf32, #row>) : i32 {
    %v = tt.load %p : tensor<512x!tt.ptr<f32>, #row>
    %more = arith.addf %sum, %v : tensor<512xf32, #row>
    %next = tt.addptr %p, %step : tensor<512x!tt.ptr<f32>, #row>, tensor<512xi32, #row>
    scf.yield %next, %more : tensor<512x!tt.ptr<f32>, #row>, tensor<512xf32, #row>
  } {tt.num_stages = 3 : i32}
  tt.return %r#1 : tensor<512xf32, #row>
}

// An index gets one trip, and the tile that it points at keeps both of its own.
// CHECK-LABEL: @indirect
// CHECK: tt.load {{.*}}loop.stage = 0 {{.*}}!tt.ptr<i32>
// CHECK: tt.load {{.*}}loop.stage = 1
// CHECK: arith.addf {{.*}}loop.stage = 3
tt.func @indirect(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %rows: !tt.ptr<i32>, %n: i32) -> tensor<512xf32, #row> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<512xf32, #row>
  %step = arith.constant dense<512> : tensor<512xi32, #row>
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32, #row>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>, #row>
  %first = tt.addptr %base, %range : tensor<512x!tt.ptr<f32>, #row>, tensor<512xi32, #row>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (tensor<512xf32, #row>) : i32 {
    %entry = tt.addptr %rows, %i : !tt.ptr<i32>, i32
    %row = tt.load %entry : !tt.ptr<i32>
    %same = tt.splat %row : i32 -> tensor<512xi32, #row>
    %offset = arith.muli %same, %step : tensor<512xi32, #row>
    %p = tt.addptr %first, %offset : tensor<512x!tt.ptr<f32>, #row>, tensor<512xi32, #row>
    %v = tt.load %p : tensor<512x!tt.ptr<f32>, #row>
    %more = arith.addf %sum, %v : tensor<512xf32, #row>
    scf.yield %more : tensor<512xf32, #row>
  } {tt.num_stages = 3 : i32}
  tt.return %r : tensor<512xf32, #row>
}
}
