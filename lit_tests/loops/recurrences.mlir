// RUN: tt-opt %s --split-input-file --num-stages 2 --pipeline-recurrences | FileCheck %s --check-prefix=STAGES
// RUN: tt-opt %s --split-input-file --delay-stores --check-by-execution | FileCheck %s --check-prefix=DELAY

// STAGES-LABEL: @recurrence
// STAGES:       tt.num_stages = 4
// DELAY-LABEL:  @recurrence
// DELAY:        scf.for
// DELAY:        ttng.warp_group_dot {{.*}}isAsync = true
// DELAY:        tt.store
// DELAY:        ttng.warp_group_dot_wait
tt.func public @recurrence(%k: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %h: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32) {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %width = arith.constant dense<64> : tensor<64x1xi32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %start = arith.muli %row, %width : tensor<64x1xi32>
  %starts = tt.broadcast %start : tensor<64x1xi32> -> tensor<64x64xi32>
  %columns = tt.broadcast %column : tensor<1x64xi32> -> tensor<64x64xi32>
  %offsets = arith.addi %starts, %columns : tensor<64x64xi32>
  %ks = tt.splat %k : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %k_tile = tt.addptr %ks, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %hs = tt.splat %h : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %h_tile = tt.addptr %hs, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %step = arith.constant dense<4096> : tensor<64x64xi32>
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%state = %zero, %p = %k_tile) -> (tensor<64x64xf32>, tensor<64x64x!tt.ptr<f16>>) : i32 {
    %x = tt.load %p : tensor<64x64x!tt.ptr<f16>>
    %kept = arith.truncf %state : tensor<64x64xf32> to tensor<64x64xf16>
    tt.store %h_tile, %kept : tensor<64x64x!tt.ptr<f16>>
    %next = tt.dot %x, %kept, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %q = tt.addptr %p, %step : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    scf.yield %next, %q : tensor<64x64xf32>, tensor<64x64x!tt.ptr<f16>>
  }
  tt.return
}

// -----

// The store may change what the loop loads next, and the load comes between it and the dot.
// STAGES-LABEL: @in_place
// STAGES-NOT:   tt.num_stages
// DELAY-LABEL:  @in_place
// DELAY:        tt.store
// DELAY:        tt.load
// DELAY:        ttng.warp_group_dot
tt.func public @in_place(%k: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32) {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %width = arith.constant dense<64> : tensor<64x1xi32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %start = arith.muli %row, %width : tensor<64x1xi32>
  %starts = tt.broadcast %start : tensor<64x1xi32> -> tensor<64x64xi32>
  %columns = tt.broadcast %column : tensor<1x64xi32> -> tensor<64x64xi32>
  %offsets = arith.addi %starts, %columns : tensor<64x64xi32>
  %ks = tt.splat %k : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %k_tile = tt.addptr %ks, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %step = arith.constant dense<4096> : tensor<64x64xi32>
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%state = %zero, %p = %k_tile) -> (tensor<64x64xf32>, tensor<64x64x!tt.ptr<f16>>) : i32 {
    %kept = arith.truncf %state : tensor<64x64xf32> to tensor<64x64xf16>
    tt.store %k_tile, %kept : tensor<64x64x!tt.ptr<f16>>
    %x = tt.load %p : tensor<64x64x!tt.ptr<f16>>
    %next = tt.dot %x, %kept, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %q = tt.addptr %p, %step : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    scf.yield %next, %q : tensor<64x64xf32>, tensor<64x64x!tt.ptr<f16>>
  }
  tt.return
}
