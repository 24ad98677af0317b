// RUN: tt-opt %s --num-warps 8 --store-by-warps | FileCheck %s --check-prefix=STORE
// RUN: tt-opt %s --num-warps 8 --pair-programs | FileCheck %s --check-prefix=PAIR
// RUN: tt-opt %s --num-warps 8 --pair-programs --draw-padded-programs | FileCheck %s --check-prefix=DRAW
// RUN: tt-opt %s --num-warps 8 --draw-padded-programs | FileCheck %s --check-prefix=DEAL
// RUN: tt-opt %s --num-warps 8 --pair-programs --merge-dots | FileCheck %s --check-prefix=MERGE
// RUN: tt-opt %s --num-warps 8 --make-ttgir --skip-padded-rows --explain 2>&1 | FileCheck %s --check-prefix=SKIP
// RUN: tt-opt %s --num-warps 8 --make-ttgir --make-lowerable -o %t
// RUN: FileCheck %s --check-prefix=DEFER < %t
// RUN: tt-opt %t --make-lowerable | FileCheck %s --check-prefix=DEFER
// RUN: tt-opt %s --num-warps 8 --make-ttgir --defer-stores --explain 2>&1 | FileCheck %s --check-prefix=ALONE

// The warps keep their rows, and a thread gets eight neighbouring columns.
// STORE: #[[OWN:.+]] = #ttg.linear<{register = {{\[}}[0, 1], [0, 2], [0, 4], {{.*}} warp = {{\[}}[16, 0], [32, 0], [64, 0]]
// STORE: tt.store {{.*}}#[[OWN]]>

// The partner is 4 further on. A pair gathers its rows once; a program without a partner runs as before.
// PAIR: arith.select %{{.+}}, %c4_i32{{.*}}, %c0_i32
// PAIR: scf.for
// PAIR: tt_opt.gathered
// PAIR-NOT: tt_opt.gathered
// PAIR-COUNT-2: ttng.warp_group_dot
// PAIR-COUNT-2: tt.store
// PAIR: } else {
// PAIR: tt_opt.gathered

// DRAW: arith.andi {{.*}}tt_opt.goes_on
// DRAW: tt.atomic_rmw {{.*}}tt_opt.tickets
// Without pairs the tiles are too small.
// DEAL-NOT: tt_opt.tickets

// MERGE: ttg.local_alloc {{.*}}x64x256xf16
// MERGE: ttng.warp_group_dot {{.*}} -> tensor<128x256xf32
// MERGE: tt.split
// MERGE: ttng.warp_group_dot {{.*}} -> tensor<128x128xf32

// SKIP: remark: a warp group skips these dots if none of its rows will be stored
// SKIP: %[[STORED:.+]] = ttng.any_in_warp
// SKIP: scf.if %[[STORED]]
// SKIP: ttng.warp_group_dot
// SKIP: } else {
// SKIP: ttng.wait_barrier
// SKIP-NOT: ttng.warp_group_dot
// SKIP: ttng.arrive_barrier

// ALONE: remark: these results stay in registers, and are stored during the next program
// ALONE: tt_opt.held_back

// Each half of a pair leaves in two pieces. Only those that the loop has left over take a barrier.
// DEFER: ub.poison : tensor<128x128xf16
// DEFER: ttng.warp_group_dot {{.*}} -> tensor<128x256xf32
// DEFER-NOT: ttg.{{local_barrier|barrier local}}
// DEFER-COUNT-4: tt.store {{.*}}tt_opt.held_back{{.*}}tensor<128x64x
// DEFER-NOT: ttg.{{local_barrier|barrier local}}
// DEFER: ttng.warp_group_dot_wait {{.*}}pendings = 0
// DEFER-COUNT-4: tt.store {{.*}}tt_opt.held_back
// DEFER: ttg.{{local_barrier|barrier local}}
// DEFER-COUNT-2: tt.store {{.*}}tt_opt.held_back
// DEFER: ttg.{{local_barrier|barrier local}}
// DEFER-COUNT-2: tt.store {{.*}}tt_opt.held_back
// DEFER-NOT: ttg.{{local_barrier|barrier local}}
// DEFER-COUNT-2: arith.truncf
// DEFER-NOT: tt.store
// DEFER: scf.yield
tt.func public @routed(
    %a: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %table: !tt.ptr<i32>, %c: !tt.ptr<f16> {tt.divisibility = 16 : i32},
    %b: !tt.tensordesc<tensor<64x128xf16>>, %b_rows: i32, %b_columns: i32, %b_stride: i64, %b_one: i64) {
  %c0 = arith.constant 0 : i32
  %c4 = arith.constant 4 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %c1024 = arith.constant 1024 : i32
  %zeros = arith.constant dense<0.0> : tensor<128x128xf32>
  %none = arith.constant dense<0> : tensor<128x1xi32>
  %stride = arith.constant dense<1024> : tensor<128x1xi32>
  %program = tt.get_program_id x : i32
  %block = arith.remsi %program, %c4 : i32
  %part = arith.divsi %program, %c4 : i32
  %first = arith.muli %block, %c128 : i32
  %column = arith.muli %part, %c128 : i32
  %wide = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %deep = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %list = tt.addptr %table, %first : !tt.ptr<i32>, i32
  %lists = tt.splat %list : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
  %entries = tt.addptr %lists, %wide : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  %numbers = tt.load %entries : tensor<128x!tt.ptr<i32>>
  %rows = tt.expand_dims %numbers {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
  %is_token = arith.cmpi sgt, %rows, %none : tensor<128x1xi32>
  %starts = arith.muli %rows, %stride : tensor<128x1xi32>
  %down = tt.broadcast %starts : tensor<128x1xi32> -> tensor<128x64xi32>
  %inner = tt.expand_dims %deep {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %across = tt.broadcast %inner : tensor<1x64xi32> -> tensor<128x64xi32>
  %offsets = arith.addi %down, %across : tensor<128x64xi32>
  %sum = scf.for %at = %c0 to %c1024 step %c64 iter_args(%so_far = %zeros) -> (tensor<128x128xf32>) : i32 {
    %base = tt.addptr %a, %at : !tt.ptr<f16>, i32
    %bases = tt.splat %base : !tt.ptr<f16> -> tensor<128x64x!tt.ptr<f16>>
    %pointers = tt.addptr %bases, %offsets : tensor<128x64x!tt.ptr<f16>>, tensor<128x64xi32>
    %left = tt.load %pointers : tensor<128x64x!tt.ptr<f16>>
    %right = tt.descriptor_load %b[%at, %column] : !tt.tensordesc<tensor<64x128xf16>> -> tensor<64x128xf16>
    %more = tt.dot %left, %right, %so_far : tensor<128x64xf16> * tensor<64x128xf16> -> tensor<128x128xf32>
    scf.yield %more : tensor<128x128xf32>
  }
  %result = arith.truncf %sum : tensor<128x128xf32> to tensor<128x128xf16>
  %columns = tt.expand_dims %wide {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
  %all_columns = tt.broadcast %columns : tensor<1x128xi32> -> tensor<128x128xi32>
  %all_starts = tt.broadcast %starts : tensor<128x1xi32> -> tensor<128x128xi32>
  %places = arith.addi %all_starts, %all_columns : tensor<128x128xi32>
  %corner = tt.addptr %c, %column : !tt.ptr<f16>, i32
  %corners = tt.splat %corner : !tt.ptr<f16> -> tensor<128x128x!tt.ptr<f16>>
  %cells = tt.addptr %corners, %places : tensor<128x128x!tt.ptr<f16>>, tensor<128x128xi32>
  %mask = tt.broadcast %is_token : tensor<128x1xi1> -> tensor<128x128xi1>
  tt.store %cells, %result, %mask : tensor<128x128x!tt.ptr<f16>>
  tt.return
}
