// RUN: tt-opt %s --split-input-file --fetch-whole-lines --check-by-execution | FileCheck %s

// CHECK-LABEL: @half_a_line
// CHECK:       tt.load %{{[^ ]+}} {tt_opt.whole_lines}
tt.func public @half_a_line(%x: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %out: !tt.ptr<i16>) {
  %width = arith.constant 32 : i32
  %pitch = arith.constant dense<1024> : tensor<8x1xi32>
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %width : i32
  %starts = tt.splat %start : i32 -> tensor<1x32xi32>
  %across = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %row = tt.expand_dims %across {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
  %columns = arith.addi %starts, %row : tensor<1x32xi32>
  %down = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %column = tt.expand_dims %down {axis = 1 : i32} : tensor<8xi32> -> tensor<8x1xi32>
  %rows = arith.muli %column, %pitch : tensor<8x1xi32>
  %i = tt.broadcast %rows : tensor<8x1xi32> -> tensor<8x32xi32>
  %j = tt.broadcast %columns : tensor<1x32xi32> -> tensor<8x32xi32>
  %k = arith.addi %i, %j : tensor<8x32xi32>
  %xs = tt.splat %x : !tt.ptr<i16> -> tensor<8x32x!tt.ptr<i16>>
  %p = tt.addptr %xs, %k : tensor<8x32x!tt.ptr<i16>>, tensor<8x32xi32>
  %v = tt.load %p evictionPolicy = evict_first : tensor<8x32x!tt.ptr<i16>>
  %outs = tt.splat %out : !tt.ptr<i16> -> tensor<8x32x!tt.ptr<i16>>
  %q = tt.addptr %outs, %k : tensor<8x32x!tt.ptr<i16>>, tensor<8x32xi32>
  tt.store %q, %v : tensor<8x32x!tt.ptr<i16>>
  tt.return
}

// -----

// CHECK-LABEL: @a_whole_line
// CHECK:       tt.load %{{[^ ]+}} evictionPolicy = evict_first :
tt.func public @a_whole_line(%x: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %out: !tt.ptr<i16>) {
  %width = arith.constant 64 : i32
  %pitch = arith.constant dense<1024> : tensor<8x1xi32>
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %width : i32
  %starts = tt.splat %start : i32 -> tensor<1x64xi32>
  %across = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %across {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %columns = arith.addi %starts, %row : tensor<1x64xi32>
  %down = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %column = tt.expand_dims %down {axis = 1 : i32} : tensor<8xi32> -> tensor<8x1xi32>
  %rows = arith.muli %column, %pitch : tensor<8x1xi32>
  %i = tt.broadcast %rows : tensor<8x1xi32> -> tensor<8x64xi32>
  %j = tt.broadcast %columns : tensor<1x64xi32> -> tensor<8x64xi32>
  %k = arith.addi %i, %j : tensor<8x64xi32>
  %xs = tt.splat %x : !tt.ptr<i16> -> tensor<8x64x!tt.ptr<i16>>
  %p = tt.addptr %xs, %k : tensor<8x64x!tt.ptr<i16>>, tensor<8x64xi32>
  %v = tt.load %p evictionPolicy = evict_first : tensor<8x64x!tt.ptr<i16>>
  %outs = tt.splat %out : !tt.ptr<i16> -> tensor<8x64x!tt.ptr<i16>>
  %q = tt.addptr %outs, %k : tensor<8x64x!tt.ptr<i16>>, tensor<8x64xi32>
  tt.store %q, %v : tensor<8x64x!tt.ptr<i16>>
  tt.return
}

// -----

// CHECK-LABEL: @nobody_reads_the_rest
// CHECK:       tt.load %{{[^ ]+}} evictionPolicy = evict_first :
tt.func public @nobody_reads_the_rest(%x: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %out: !tt.ptr<i16>) {
  %width = arith.constant 64 : i32
  %pitch = arith.constant dense<1024> : tensor<8x1xi32>
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %width : i32
  %starts = tt.splat %start : i32 -> tensor<1x32xi32>
  %across = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %row = tt.expand_dims %across {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
  %columns = arith.addi %starts, %row : tensor<1x32xi32>
  %down = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %column = tt.expand_dims %down {axis = 1 : i32} : tensor<8xi32> -> tensor<8x1xi32>
  %rows = arith.muli %column, %pitch : tensor<8x1xi32>
  %i = tt.broadcast %rows : tensor<8x1xi32> -> tensor<8x32xi32>
  %j = tt.broadcast %columns : tensor<1x32xi32> -> tensor<8x32xi32>
  %k = arith.addi %i, %j : tensor<8x32xi32>
  %xs = tt.splat %x : !tt.ptr<i16> -> tensor<8x32x!tt.ptr<i16>>
  %p = tt.addptr %xs, %k : tensor<8x32x!tt.ptr<i16>>, tensor<8x32xi32>
  %v = tt.load %p evictionPolicy = evict_first : tensor<8x32x!tt.ptr<i16>>
  %outs = tt.splat %out : !tt.ptr<i16> -> tensor<8x32x!tt.ptr<i16>>
  %q = tt.addptr %outs, %k : tensor<8x32x!tt.ptr<i16>>, tensor<8x32xi32>
  tt.store %q, %v : tensor<8x32x!tt.ptr<i16>>
  tt.return
}
