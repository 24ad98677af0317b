// RUN: tt-opt %s --split-input-file --copy-ahead --check-by-execution | FileCheck %s --check-prefix=COPY
// RUN: tt-opt %s --split-input-file --prefetch-tiles --check-by-execution | FileCheck %s --check-prefix=L2
// RUN: tt-opt %s --split-input-file --num-warps 2 --fill-warp-group --convert-to-ttgpuir | FileCheck %s --check-prefix=WARPS

// The second copy starts before the first dot. The third cannot pass the store, but its prefetch does.
// COPY-LABEL:   @chain
// COPY-COUNT-2: ttg.async_copy_global_to_local
// COPY:         ttg.async_wait {{.*}}num = 1
// COPY:         ttng.warp_group_dot
// COPY:         ttg.async_wait {{.*}}num = 0
// COPY:         tt.store
// COPY:         ttg.async_copy_global_to_local
// L2-LABEL:     @chain
// L2:           ttng.prefetch
// L2:           ttng.warp_group_dot
// L2:           tt.store
// WARPS:        "ttg.num-warps" = 4
tt.func public @chain(%a: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %b: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %c: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %width = arith.constant dense<64> : tensor<64x1xi32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %start = arith.muli %row, %width : tensor<64x1xi32>
  %starts = tt.broadcast %start : tensor<64x1xi32> -> tensor<64x64xi32>
  %columns = tt.broadcast %column : tensor<1x64xi32> -> tensor<64x64xi32>
  %offsets = arith.addi %starts, %columns : tensor<64x64xi32>
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %a_tile = tt.addptr %as, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %bs = tt.splat %b : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %b_tile = tt.addptr %bs, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %cs = tt.splat %c : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %c_tile = tt.addptr %cs, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %x = tt.load %a_tile : tensor<64x64x!tt.ptr<f16>>
  %first = tt.dot %x, %x, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  %y = arith.truncf %first : tensor<64x64xf32> to tensor<64x64xf16>
  %z = tt.load %b_tile : tensor<64x64x!tt.ptr<f16>>
  %second = tt.dot %y, %z, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  %w = arith.truncf %second : tensor<64x64xf32> to tensor<64x64xf16>
  tt.store %a_tile, %w : tensor<64x64x!tt.ptr<f16>>
  %v = tt.load %c_tile : tensor<64x64x!tt.ptr<f16>>
  %third = tt.dot %w, %v, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  %u = arith.truncf %third : tensor<64x64xf32> to tensor<64x64xf16>
  tt.store %b_tile, %u : tensor<64x64x!tt.ptr<f16>>
  tt.return
}

// -----

// COPY-LABEL: @one_volatile_tile
// COPY-NOT:   ttg.async_copy_global_to_local
// L2-LABEL:   @one_volatile_tile
// L2-NOT:     ttng.prefetch
// WARPS:      "ttg.num-warps" = 2
tt.func public @one_volatile_tile(%a: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %width = arith.constant dense<64> : tensor<64x1xi32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %start = arith.muli %row, %width : tensor<64x1xi32>
  %starts = tt.broadcast %start : tensor<64x1xi32> -> tensor<64x64xi32>
  %columns = tt.broadcast %column : tensor<1x64xi32> -> tensor<64x64xi32>
  %offsets = arith.addi %starts, %columns : tensor<64x64xi32>
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %a_tile = tt.addptr %as, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %x = tt.load %a_tile {isVolatile = true} : tensor<64x64x!tt.ptr<f16>>
  %square = tt.dot %x, %x, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  %y = arith.truncf %square : tensor<64x64xf32> to tensor<64x64xf16>
  tt.store %a_tile, %y : tensor<64x64x!tt.ptr<f16>>
  tt.return
}
