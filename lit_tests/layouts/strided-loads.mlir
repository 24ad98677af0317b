// RUN: tt-opt %s --split-input-file --keep-config --remove-layout-conversions --check-by-execution | FileCheck %s

// With vectors for the tile, each of the four warps would ask for all 64 lines of the table.
// CHECK:       sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [2, 2]
// CHECK-LABEL: @a_line_for_each_element
tt.func public @a_line_for_each_element(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %table: !tt.ptr<f32>) {
  %width = arith.constant dense<64> : tensor<8x1xi32>
  %stride = arith.constant dense<32> : tensor<1x64xi32>
  %down = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %rows = tt.expand_dims %down {axis = 1 : i32} : tensor<8xi32> -> tensor<8x1xi32>
  %across = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %columns = tt.expand_dims %across {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %places = arith.muli %columns, %stride : tensor<1x64xi32>
  %tables = tt.splat %table : !tt.ptr<f32> -> tensor<1x64x!tt.ptr<f32>>
  %entries = tt.addptr %tables, %places : tensor<1x64x!tt.ptr<f32>>, tensor<1x64xi32>
  %scale = tt.load %entries : tensor<1x64x!tt.ptr<f32>>
  %scales = tt.broadcast %scale : tensor<1x64xf32> -> tensor<8x64xf32>
  %starts = arith.muli %rows, %width : tensor<8x1xi32>
  %i = tt.broadcast %starts : tensor<8x1xi32> -> tensor<8x64xi32>
  %j = tt.broadcast %columns : tensor<1x64xi32> -> tensor<8x64xi32>
  %k = arith.addi %i, %j : tensor<8x64xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<8x64x!tt.ptr<f32>>
  %p = tt.addptr %xs, %k : tensor<8x64x!tt.ptr<f32>>, tensor<8x64xi32>
  %v = tt.load %p : tensor<8x64x!tt.ptr<f32>>
  %scaled = arith.mulf %v, %scales : tensor<8x64xf32>
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<8x64x!tt.ptr<f32>>
  %q = tt.addptr %ys, %k : tensor<8x64x!tt.ptr<f32>>, tensor<8x64xi32>
  tt.store %q, %scaled : tensor<8x64x!tt.ptr<f32>>
  tt.return
}

// -----

// CHECK:       sizePerThread = [1, 4], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1]
// CHECK-LABEL: @elements_that_share_lines
// CHECK-NOT:   ttg.convert_layout
tt.func public @elements_that_share_lines(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %table: !tt.ptr<f32>) {
  %width = arith.constant dense<64> : tensor<8x1xi32>
  %stride = arith.constant dense<2> : tensor<1x64xi32>
  %down = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %rows = tt.expand_dims %down {axis = 1 : i32} : tensor<8xi32> -> tensor<8x1xi32>
  %across = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %columns = tt.expand_dims %across {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %places = arith.muli %columns, %stride : tensor<1x64xi32>
  %tables = tt.splat %table : !tt.ptr<f32> -> tensor<1x64x!tt.ptr<f32>>
  %entries = tt.addptr %tables, %places : tensor<1x64x!tt.ptr<f32>>, tensor<1x64xi32>
  %scale = tt.load %entries : tensor<1x64x!tt.ptr<f32>>
  %scales = tt.broadcast %scale : tensor<1x64xf32> -> tensor<8x64xf32>
  %starts = arith.muli %rows, %width : tensor<8x1xi32>
  %i = tt.broadcast %starts : tensor<8x1xi32> -> tensor<8x64xi32>
  %j = tt.broadcast %columns : tensor<1x64xi32> -> tensor<8x64xi32>
  %k = arith.addi %i, %j : tensor<8x64xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<8x64x!tt.ptr<f32>>
  %p = tt.addptr %xs, %k : tensor<8x64x!tt.ptr<f32>>, tensor<8x64xi32>
  %v = tt.load %p : tensor<8x64x!tt.ptr<f32>>
  %scaled = arith.mulf %v, %scales : tensor<8x64xf32>
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<8x64x!tt.ptr<f32>>
  %q = tt.addptr %ys, %k : tensor<8x64x!tt.ptr<f32>>, tensor<8x64xi32>
  tt.store %q, %scaled : tensor<8x64x!tt.ptr<f32>>
  tt.return
}
