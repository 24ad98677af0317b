// RUN: tt-opt %s --gather-tiles --explain 2>&1 | FileCheck %s
// RUN: tt-opt %s --hopper-warpspec | FileCheck %s --check-prefix=PRODUCER

// CHECK: remark: no producer gathers this tile: a store, a barrier or a wait comes before it

// CHECK-LABEL: tt.func public @listed_rows(
// CHECK: tt.load %pointers{{.*}}tt_opt.gathered = 8

// The consumers load nothing. Four warps load the row numbers, and all their threads arrive.
// PRODUCER: ttng.init_barrier %{{.+}}, 128
// PRODUCER: ttg.warp_specialize
// PRODUCER-NOT: tt.load
// PRODUCER: ttng.wait_barrier
// PRODUCER-NEXT: ttng.fence_async_shared {{.*}}tt_opt.own_fence
// PRODUCER: ttng.warp_group_dot
// PRODUCER: partition0({{.*}}num_warps(4)
// PRODUCER: tt.load
// PRODUCER: ttng.wait_barrier
// PRODUCER: ttg.async_copy_global_to_local
// PRODUCER-NEXT: ttng.async_copy_mbarrier_arrive
tt.func public @listed_rows(%a: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %table: !tt.ptr<i32>, %c: !tt.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %stride = arith.constant dense<64> : tensor<64x64xi32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %columns = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %across = tt.broadcast %columns : tensor<1x64xi32> -> tensor<64x64xi32>
  %base = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %out = tt.splat %c : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %cells = tt.addptr %out, %across : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  %sum = scf.for %at = %c0 to %n step %c64 iter_args(%so_far = %zeros) -> (tensor<64x64xf32>) : i32 {
    %first = tt.addptr %table, %at : !tt.ptr<i32>, i32
    %firsts = tt.splat %first : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
    %entries = tt.addptr %firsts, %range : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
    %numbers = tt.load %entries : tensor<64x!tt.ptr<i32>>
    %rows = tt.expand_dims %numbers {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %down = tt.broadcast %rows : tensor<64x1xi32> -> tensor<64x64xi32>
    %starts = arith.muli %down, %stride : tensor<64x64xi32>
    %offsets = arith.addi %starts, %across : tensor<64x64xi32>
    %pointers = tt.addptr %base, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    %tile = tt.load %pointers : tensor<64x64x!tt.ptr<f16>>
    %more = tt.dot %tile, %tile, %so_far : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %more : tensor<64x64xf32>
  }
  tt.store %cells, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}

// The store may write the rows.
// CHECK-LABEL: tt.func public @after_a_store(
// CHECK-NOT: tt_opt.gathered
tt.func public @after_a_store(%a: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %table: !tt.ptr<i32>, %c: !tt.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %stride = arith.constant dense<64> : tensor<64x64xi32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %columns = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %across = tt.broadcast %columns : tensor<1x64xi32> -> tensor<64x64xi32>
  %base = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %out = tt.splat %c : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %cells = tt.addptr %out, %across : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  tt.store %cells, %zeros : tensor<64x64x!tt.ptr<f32>>
  %sum = scf.for %at = %c0 to %n step %c64 iter_args(%so_far = %zeros) -> (tensor<64x64xf32>) : i32 {
    %first = tt.addptr %table, %at : !tt.ptr<i32>, i32
    %firsts = tt.splat %first : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
    %entries = tt.addptr %firsts, %range : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
    %numbers = tt.load %entries : tensor<64x!tt.ptr<i32>>
    %rows = tt.expand_dims %numbers {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %down = tt.broadcast %rows : tensor<64x1xi32> -> tensor<64x64xi32>
    %starts = arith.muli %down, %stride : tensor<64x64xi32>
    %offsets = arith.addi %starts, %across : tensor<64x64xi32>
    %pointers = tt.addptr %base, %offsets : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    %tile = tt.load %pointers : tensor<64x64x!tt.ptr<f16>>
    %more = tt.dot %tile, %tile, %so_far : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %more : tensor<64x64xf32>
  }
  tt.store %cells, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
