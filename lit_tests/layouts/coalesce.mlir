// RUN: tt-opt %s --coalesce --check-by-execution --verify-diagnostics | FileCheck %s

// CHECK-DAG: #[[ONE:.+]] = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32]
// CHECK-DAG: #[[EIGHT:.+]] = #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [32]
// CHECK-DAG: #[[COLUMNS:.+]] = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>

// CHECK-LABEL: @width_follows_alignment_and_mask
// CHECK:       tt.load {{.+}} : tensor<1024x!tt.ptr<f16>, #[[EIGHT]]>
// CHECK:       tt.load {{.+}} : tensor<1024x!tt.ptr<f16>, #[[ONE]]>
// CHECK:       tt.load {{.+}} : tensor<1024x!tt.ptr<f16>, #[[ONE]]>
tt.func @width_follows_alignment_and_mask(%aligned: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %any: !tt.ptr<f16>, %n: i32)
    -> (tensor<1024xf16>, tensor<1024xf16>, tensor<1024xf16>) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %p = tt.splat %aligned : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %q = tt.splat %any : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %ps = tt.addptr %p, %i : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  %qs = tt.addptr %q, %i : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  %ns = tt.splat %n : i32 -> tensor<1024xi32>
  %mask = arith.cmpi ne, %i, %ns : tensor<1024xi32>
  // expected-remark @+1 {{16 bytes at a time}}
  %0 = tt.load %ps : tensor<1024x!tt.ptr<f16>>
  // expected-remark @+1 {{no better alignment is known}}
  %1 = tt.load %qs : tensor<1024x!tt.ptr<f16>>
  // expected-remark @+1 {{the mask may change}}
  %2 = tt.load %ps, %mask : tensor<1024x!tt.ptr<f16>>
  tt.return %0, %1, %2 : tensor<1024xf16>, tensor<1024xf16>, tensor<1024xf16>
}

// CHECK-LABEL: @lanes_follow_the_contiguous_dimension
// CHECK:       tt.load {{.+}} : tensor<32x32x!tt.ptr<f32>, #[[COLUMNS]]>
tt.func @lanes_follow_the_contiguous_dimension(%base: !tt.ptr<f32> {tt.divisibility = 16 : i32}) -> tensor<32x32xf32> {
  %rows = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %r = tt.expand_dims %rows {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
  %c = tt.expand_dims %rows {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
  %stride = arith.constant dense<32> : tensor<1x32xi32>
  %cs = arith.muli %c, %stride : tensor<1x32xi32>
  %rb = tt.broadcast %r : tensor<32x1xi32> -> tensor<32x32xi32>
  %cb = tt.broadcast %cs : tensor<1x32xi32> -> tensor<32x32xi32>
  %offsets = arith.addi %rb, %cb : tensor<32x32xi32>
  %p = tt.splat %base : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %ps = tt.addptr %p, %offsets : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
  // expected-remark @+1 {{along dimension 0}}
  %0 = tt.load %ps : tensor<32x32x!tt.ptr<f32>>
  tt.return %0 : tensor<32x32xf32>
}

// The masked store cannot use vectors, and each element must be stored by the thread that loaded it.
// CHECK-LABEL: @update_in_place_keeps_one_layout
// CHECK:       tt.load {{.+}} : tensor<1024x!tt.ptr<f16>, #[[ONE]]>
// CHECK:       tt.store {{.+}} : tensor<1024x!tt.ptr<f16>, #[[ONE]]>
tt.func @update_in_place_keeps_one_layout(%base: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %p = tt.splat %base : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %ps = tt.addptr %p, %i : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  %ns = tt.splat %n : i32 -> tensor<1024xi32>
  %mask = arith.cmpi ne, %i, %ns : tensor<1024xi32>
  // expected-remark @+1 {{2 bytes at a time}}
  %0 = tt.load %ps : tensor<1024x!tt.ptr<f16>>
  %1 = arith.addf %0, %0 : tensor<1024xf16>
  // expected-remark @+1 {{the mask may change}}
  tt.store %ps, %1, %mask : tensor<1024x!tt.ptr<f16>>
  tt.return
}

// The narrow update in the function above says nothing about this one.
// CHECK-LABEL: @update_in_place_in_another_function
tt.func @update_in_place_in_another_function(%base: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %p = tt.splat %base : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %ps = tt.addptr %p, %i : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  // expected-remark @+1 {{16 bytes at a time}}
  %0 = tt.load %ps : tensor<1024x!tt.ptr<f16>>
  %1 = arith.addf %0, %0 : tensor<1024xf16>
  // expected-remark @+1 {{16 bytes at a time}}
  tt.store %ps, %1 : tensor<1024x!tt.ptr<f16>>
  tt.return
}

// CHECK-LABEL: @scalar_load_stays
// CHECK-NEXT:  %[[X:.+]] = tt.load %{{.+}} : !tt.ptr<f32>
// CHECK-NEXT:  tt.return %[[X]]
tt.func @scalar_load_stays(%p: !tt.ptr<f32>) -> f32 {
  // expected-remark @+1 {{a scalar}}
  %0 = tt.load %p : !tt.ptr<f32>
  tt.return %0 : f32
}
