// RUN: tt-opt %s --remove-layout-conversions --check-by-execution | FileCheck %s
// RUN: tt-opt %s --remove-layout-conversions | FileCheck %s --check-prefix=SHARING

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [16, 2], warpsPerCTA = [1, 4], order = [0, 1]}>
#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#eight = #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @index_arithmetic_is_made_in_each_layout
// CHECK-COUNT-2: tt.make_range
// CHECK-NOT:   ttg.convert_layout
// CHECK:       tt.return
tt.func @index_arithmetic_is_made_in_each_layout() -> (tensor<1024xi32, #one>, tensor<1024xi32, #four>) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32, #one>
  %squares = arith.muli %i, %i : tensor<1024xi32, #one>
  %0 = ttg.convert_layout %squares : tensor<1024xi32, #one> -> tensor<1024xi32, #four>
  tt.return %squares, %0 : tensor<1024xi32, #one>, tensor<1024xi32, #four>
}

// CHECK-LABEL: @conversion_moves_to_the_narrowest_type
// CHECK:       arith.truncf
// CHECK-NEXT:  ttg.convert_layout %{{.+}} : tensor<64x64xf16
// CHECK-NEXT:  arith.extf
tt.func @conversion_moves_to_the_narrowest_type(%x: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #columns> {
  %0 = ttg.convert_layout %x : tensor<64x64xf32, #rows> -> tensor<64x64xf32, #columns>
  %1 = arith.truncf %0 : tensor<64x64xf32, #columns> to tensor<64x64xf16, #columns>
  %2 = arith.extf %1 : tensor<64x64xf16, #columns> to tensor<64x64xf32, #columns>
  tt.return %2 : tensor<64x64xf32, #columns>
}

// CHECK-LABEL: @conversion_leaves_the_loop
// CHECK-NOT:   ttg.convert_layout
// CHECK:       scf.yield
// CHECK:       ttg.convert_layout
// CHECK-NEXT:  tt.return
tt.func @conversion_leaves_the_loop(%x: tensor<64x64xf32, #rows>, %n: i32) -> tensor<64x64xf32, #columns> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32, #columns>
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (tensor<64x64xf32, #columns>) : i32 {
    %0 = ttg.convert_layout %sum : tensor<64x64xf32, #columns> -> tensor<64x64xf32, #rows>
    %1 = arith.addf %0, %x : tensor<64x64xf32, #rows>
    %2 = ttg.convert_layout %1 : tensor<64x64xf32, #rows> -> tensor<64x64xf32, #columns>
    scf.yield %2 : tensor<64x64xf32, #columns>
  }
  tt.return %total : tensor<64x64xf32, #columns>
}

// CHECK-LABEL: @conversion_precedes_a_broadcast
// CHECK:       ttg.convert_layout %{{.+}} : tensor<64x1xf32
// CHECK-NOT:   ttg.convert_layout
// CHECK:       tt.return
tt.func @conversion_precedes_a_broadcast(%x: tensor<64x1xf32, #rows>) -> (tensor<64x64xf32, #rows>, tensor<64x64xf32, #columns>) {
  %0 = tt.broadcast %x : tensor<64x1xf32, #rows> -> tensor<64x64xf32, #rows>
  %1 = ttg.convert_layout %0 : tensor<64x64xf32, #rows> -> tensor<64x64xf32, #columns>
  tt.return %0, %1 : tensor<64x64xf32, #rows>, tensor<64x64xf32, #columns>
}

// Loading 8 bytes at a time costs less than a trip through shared memory.
// CHECK-LABEL: @load_takes_the_layout_of_a_wider_store
// CHECK-NOT:   ttg.convert_layout
// CHECK:       tt.return
tt.func @load_takes_the_layout_of_a_wider_store(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32, #eight>
  %p = tt.splat %x : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>, #eight>
  %ps = tt.addptr %p, %i : tensor<1024x!tt.ptr<f16>, #eight>, tensor<1024xi32, #eight>
  %0 = tt.load %ps : tensor<1024x!tt.ptr<f16>, #eight>
  %1 = ttg.convert_layout %0 : tensor<1024xf16, #eight> -> tensor<1024xf16, #four>
  %2 = arith.extf %1 : tensor<1024xf16, #four> to tensor<1024xf32, #four>
  %j = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32, #four>
  %q = tt.splat %y : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #four>
  %qs = tt.addptr %q, %j : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
  tt.store %qs, %2 : tensor<1024x!tt.ptr<f32>, #four>
  tt.return
}

// Storing across rows would touch a sector per element, so this conversion must stay.
// CHECK-LABEL: @transposition_keeps_its_conversion
// CHECK:       ttg.convert_layout
// CHECK-NEXT:  tt.store
tt.func @transposition_keeps_its_conversion(%x: tensor<64x64xf32, #columns>, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32, #ttg.slice<{dim = 1, parent = #rows}>>
  %j = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #rows}>>
  %r = tt.expand_dims %i {axis = 1 : i32} : tensor<64xi32, #ttg.slice<{dim = 1, parent = #rows}>> -> tensor<64x1xi32, #rows>
  %c = tt.expand_dims %j {axis = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #rows}>> -> tensor<1x64xi32, #rows>
  %stride = arith.constant dense<64> : tensor<64x1xi32, #rows>
  %rs = arith.muli %r, %stride : tensor<64x1xi32, #rows>
  %rb = tt.broadcast %rs : tensor<64x1xi32, #rows> -> tensor<64x64xi32, #rows>
  %cb = tt.broadcast %c : tensor<1x64xi32, #rows> -> tensor<64x64xi32, #rows>
  %offsets = arith.addi %rb, %cb : tensor<64x64xi32, #rows>
  %q = tt.splat %y : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>, #rows>
  %qs = tt.addptr %q, %offsets : tensor<64x64x!tt.ptr<f32>, #rows>, tensor<64x64xi32, #rows>
  %0 = ttg.convert_layout %x : tensor<64x64xf32, #columns> -> tensor<64x64xf32, #rows>
  tt.store %qs, %0 : tensor<64x64x!tt.ptr<f32>, #rows>
  tt.return
}

// A thread that holds four neighbours divides once for all of them, which outweighs the wider gather.
// CHECK-LABEL: @neighbours_share_their_quotients
// CHECK-NOT:   ttg.convert_layout
// CHECK:       tt.return
// SHARING:     [[FOUR:#.*]] = #ttg.blocked<{sizePerThread = [4], threadsPerWarp
// SHARING:     @neighbours_share_their_quotients
// SHARING:     tt.load {{.*}}, [[FOUR]]>
tt.func @neighbours_share_their_quotients(%x: !tt.ptr<f32>, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %width = arith.constant dense<48> : tensor<1024xi32, #one>
  %height = arith.constant dense<5> : tensor<1024xi32, #one>
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32, #one>
  %line = arith.divsi %i, %width : tensor<1024xi32, #one>
  %row = arith.remsi %line, %height : tensor<1024xi32, #one>
  %offsets = arith.muli %i, %row : tensor<1024xi32, #one>
  %p = tt.splat %x : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #one>
  %ps = tt.addptr %p, %offsets : tensor<1024x!tt.ptr<f32>, #one>, tensor<1024xi32, #one>
  %0 = tt.load %ps : tensor<1024x!tt.ptr<f32>, #one>
  %1 = ttg.convert_layout %0 : tensor<1024xf32, #one> -> tensor<1024xf32, #four>
  %j = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32, #four>
  %q = tt.splat %y : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #four>
  %qs = tt.addptr %q, %j : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
  tt.store %qs, %1 : tensor<1024x!tt.ptr<f32>, #four>
  tt.return
}
}
