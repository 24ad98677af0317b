// RUN: tt-opt %s --split-input-file --num-warps 8 --use-fewer-warps --convert-to-ttgpuir --check-by-execution | FileCheck %s

// CHECK:       "ttg.num-warps" = 2
// CHECK-LABEL: @short_program
tt.func public @short_program(%out: !tt.ptr<i32>) {
  %c512 = arith.constant 512 : i32
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %c512 : i32
  %starts = tt.splat %start : i32 -> tensor<512xi32>
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %i = arith.addi %starts, %range : tensor<512xi32>
  %outs = tt.splat %out : !tt.ptr<i32> -> tensor<512x!tt.ptr<i32>>
  %p = tt.addptr %outs, %i : tensor<512x!tt.ptr<i32>>, tensor<512xi32>
  tt.store %p, %i : tensor<512x!tt.ptr<i32>>
  tt.return
}

// -----

// The mask leaves work for two programs, which need all the warps that they can get.
// CHECK:       "ttg.num-warps" = 8
// CHECK-LABEL: @few_programs
tt.func public @few_programs(%out: !tt.ptr<i32>) {
  %c512 = arith.constant 512 : i32
  %size = arith.constant dense<1000> : tensor<512xi32>
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %c512 : i32
  %starts = tt.splat %start : i32 -> tensor<512xi32>
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %i = arith.addi %starts, %range : tensor<512xi32>
  %mask = arith.cmpi slt, %i, %size : tensor<512xi32>
  %outs = tt.splat %out : !tt.ptr<i32> -> tensor<512x!tt.ptr<i32>>
  %p = tt.addptr %outs, %i : tensor<512x!tt.ptr<i32>>, tensor<512xi32>
  tt.store %p, %i, %mask : tensor<512x!tt.ptr<i32>>
  tt.return
}

// -----

// CHECK:       "ttg.num-warps" = 4
// CHECK-LABEL: @short_loop
tt.func public @short_loop(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 1024 : i32
  %n = arith.constant 4096 : i32
  %ones = arith.constant dense<1.0> : tensor<1024xf32>
  %id = tt.get_program_id x : i32
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %most = scf.for %i = %c0 to %n step %step iter_args(%so_far = %ones) -> tensor<1024xf32> : i32 {
    %tile = tt.addptr %x, %i : !tt.ptr<f32>, i32
    %tiles = tt.splat %tile : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
    %p = tt.addptr %tiles, %range : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
    %v = tt.load %p : tensor<1024x!tt.ptr<f32>>
    %next = arith.maxnumf %so_far, %v : tensor<1024xf32>
    scf.yield %next : tensor<1024xf32>
  }
  %total = "tt.reduce"(%most) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %product = arith.mulf %a, %b : f32
    %sum = arith.addf %a, %b : f32
    %parallel = arith.divf %product, %sum : f32
    tt.reduce.return %parallel : f32
  }) : (tensor<1024xf32>) -> f32
  %q = tt.addptr %out, %id : !tt.ptr<f32>, i32
  tt.store %q, %total : !tt.ptr<f32>
  tt.return
}

// -----

// CHECK:       "ttg.num-warps" = 8
// CHECK-LABEL: @long_loop
tt.func public @long_loop(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 1024 : i32
  %n = arith.constant 16384 : i32
  %ones = arith.constant dense<1.0> : tensor<1024xf32>
  %id = tt.get_program_id x : i32
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %most = scf.for %i = %c0 to %n step %step iter_args(%so_far = %ones) -> tensor<1024xf32> : i32 {
    %tile = tt.addptr %x, %i : !tt.ptr<f32>, i32
    %tiles = tt.splat %tile : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
    %p = tt.addptr %tiles, %range : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
    %v = tt.load %p : tensor<1024x!tt.ptr<f32>>
    %next = arith.maxnumf %so_far, %v : tensor<1024xf32>
    scf.yield %next : tensor<1024xf32>
  }
  %total = "tt.reduce"(%most) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %product = arith.mulf %a, %b : f32
    %sum = arith.addf %a, %b : f32
    %parallel = arith.divf %product, %sum : f32
    tt.reduce.return %parallel : f32
  }) : (tensor<1024xf32>) -> f32
  %q = tt.addptr %out, %id : !tt.ptr<f32>, i32
  tt.store %q, %total : !tt.ptr<f32>
  tt.return
}
