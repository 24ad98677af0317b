// RUN: tt-opt %s --scalarize --check-by-execution | FileCheck %s

// CHECK-LABEL: @cheap_tiles_need_no_buffer
// CHECK-NOT:   ttc.alloc
// CHECK:       ttc.nest [64]
// CHECK:         tt.load
// CHECK:         arith.mulf
// CHECK:         tt.store
// CHECK-NOT:   ttc.nest
tt.func @cheap_tiles_need_no_buffer(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %from = tt.addptr %xs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %to = tt.addptr %outs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %v = tt.load %from : tensor<64x!tt.ptr<f32>>
  %square = arith.mulf %v, %v : tensor<64xf32>
  tt.store %to, %square : tensor<64x!tt.ptr<f32>>
  tt.return
}

// CHECK-LABEL: @a_costly_tile_is_kept_by_its_first_user
// CHECK:       %[[KEPT:.+]] = ttc.alloc 64
// CHECK:       ttc.nest [64]
// CHECK:         %[[E:.+]] = math.exp
// CHECK:         ttc.accumulate %[[E]]
// CHECK:         %[[CELL:.+]] = tt.addptr %[[KEPT]]
// CHECK:         tt.store %[[CELL]], %[[E]]
// CHECK:       ttc.nest [64]
// CHECK-NOT:     math.exp
// CHECK:         arith.divf
tt.func @a_costly_tile_is_kept_by_its_first_user(%x: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %at = tt.addptr %xs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %v = tt.load %at : tensor<64x!tt.ptr<f32>>
  %e = math.exp %v : tensor<64xf32>
  %sum = "tt.reduce"(%e) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<64xf32>) -> f32
  %sums = tt.splat %sum : f32 -> tensor<64xf32>
  %r = arith.divf %e, %sums : tensor<64xf32>
  tt.store %at, %r : tensor<64x!tt.ptr<f32>>
  tt.return
}

// CHECK-LABEL: @a_load_does_not_pass_a_store
// CHECK:       ttc.alloc 64
// CHECK:       ttc.nest [64]
// CHECK:       tt.store %x,
// CHECK:       ttc.nest [64]
tt.func @a_load_does_not_pass_a_store(%x: !tt.ptr<i32>, %out: !tt.ptr<i32>) {
  %seven = arith.constant 7 : i32
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
  %outs = tt.splat %out : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
  %from = tt.addptr %xs, %i : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
  %to = tt.addptr %outs, %i : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
  %v = tt.load %from : tensor<64x!tt.ptr<i32>>
  tt.store %x, %seven : !tt.ptr<i32>
  %between = tt.load %x {isVolatile = true} : !tt.ptr<i32>
  tt.store %to, %v : tensor<64x!tt.ptr<i32>>
  tt.return
}

// CHECK-LABEL: @tensor_parameters_and_a_table
// CHECK:       ttc.table [3, 1, 4, 1]
// CHECK:       ttc.generate
tt.func @tensor_parameters_and_a_table(%x: tensor<4xi32>) -> tensor<4xi32> {
  %digits = arith.constant dense<[3, 1, 4, 1]> : tensor<4xi32>
  %r = arith.muli %x, %digits : tensor<4xi32>
  tt.return %r : tensor<4xi32>
}

// CHECK-LABEL: @launches_do_not_overlap
// CHECK-NEXT:  tt.return
tt.func @launches_do_not_overlap() {
  tt.grid_dependency_wait
  tt.grid_dependency_launch_dependents
  tt.return
}
