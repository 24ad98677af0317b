// RUN: tt-opt %s --split-input-file --num-warps 4 --park-rows=1024 --check-by-execution | FileCheck %s

// CHECK-LABEL: @narrow_row
// CHECK:       %[[ROW:.+]] = tt.load
// CHECK:       %[[BUFFER:.+]] = ttg.local_alloc %[[ROW]]
// CHECK:       tt.reduce
// CHECK:       %[[AGAIN:.+]] = ttg.local_load %[[BUFFER]]
// CHECK:       %[[WIDE:.+]] = arith.extf %[[AGAIN]]
// CHECK:       arith.subf %[[WIDE]]
tt.func public @narrow_row(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %out: !tt.ptr<f32>) {
  %rows = tt.splat %x : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %p = tt.addptr %rows, %range : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  %row = tt.load %p : tensor<1024x!tt.ptr<f16>>
  %v = arith.extf %row : tensor<1024xf16> to tensor<1024xf32>
  %max = "tt.reduce"(%v) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.maxnumf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<1024xf32>) -> f32
  %maxima = tt.splat %max : f32 -> tensor<1024xf32>
  %shifted = arith.subf %v, %maxima : tensor<1024xf32>
  %sum = "tt.reduce"(%shifted) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<1024xf32>) -> f32
  tt.store %out, %sum : !tt.ptr<f32>
  tt.return
}

// -----

// CHECK-LABEL: @row_that_is_slow_to_compute_again
// CHECK-NOT:   ttg.local_alloc
tt.func public @row_that_is_slow_to_compute_again(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %out: !tt.ptr<f32>) {
  %rows = tt.splat %x : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %p = tt.addptr %rows, %range : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  %row = tt.load %p : tensor<1024x!tt.ptr<f16>>
  %wide = arith.extf %row : tensor<1024xf16> to tensor<1024xf32>
  %v = math.exp %wide : tensor<1024xf32>
  %max = "tt.reduce"(%v) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.maxnumf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<1024xf32>) -> f32
  %maxima = tt.splat %max : f32 -> tensor<1024xf32>
  %shifted = arith.subf %v, %maxima : tensor<1024xf32>
  %sum = "tt.reduce"(%shifted) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<1024xf32>) -> f32
  tt.store %out, %sum : !tt.ptr<f32>
  tt.return
}
