// RUN: tt-opt %s --make-ttgir --syntax 3.6 --check-by-execution | FileCheck %s
// RUN: tt-opt %s --coalesce --order-global-accesses | FileCheck %s

// Other warps load what a warp has stored, and Triton would put no barrier between.
// CHECK:      tt.store
// CHECK:      ttg.local_barrier
// CHECK-NEXT: tt.load
tt.func public @reverse(%p: !tt.ptr<i32>) {
  %up = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %last = arith.constant dense<127> : tensor<128xi32>
  %down = arith.subi %last, %up : tensor<128xi32>
  %base = tt.splat %p : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
  %forward = tt.addptr %base, %up : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  %backward = tt.addptr %base, %down : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  tt.store %forward, %up : tensor<128x!tt.ptr<i32>>
  %seen = tt.load %backward : tensor<128x!tt.ptr<i32>>
  tt.store %forward, %seen : tensor<128x!tt.ptr<i32>>
  tt.return
}
