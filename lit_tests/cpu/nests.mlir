// RUN: tt-opt %s --arch x86-64-v3 --disable batch-atomics --merge-atomics --check-by-execution | FileCheck %s --check-prefix=ATOMICS
// RUN: tt-opt %s --arch x86-64-v3 --arrange-loops --check-by-execution | FileCheck %s --check-prefix=ARRANGE
// RUN: tt-opt %s --arch x86-64-v3 --guard-overlaps --check-by-execution | FileCheck %s --check-prefix=OVERLAPS
// RUN: tt-opt %s --arch x86-64-v3 --stream-memory --check-by-execution | FileCheck %s --check-prefix=STREAM
// RUN: tt-opt %s --arch x86-64-v3 --cut-at-wraps --check-by-execution | FileCheck %s --check-prefix=CUT
// RUN: tt-opt %s --arch x86-64-v3 --optimize-masks --check-by-execution | FileCheck %s --check-prefix=MASKS
// RUN: tt-opt %s --arch x86-64-v3 --lower-vectors --check-by-execution | FileCheck %s --check-prefix=VECTORS

// OVERLAPS-LABEL: @masked_copy
// OVERLAPS:       %[[SPARE:.+]] = ttc.alloc 128
// OVERLAPS:       arith.select %{{.+}}, %{{.+}}, %[[SPARE]]
// OVERLAPS:       ttc.nest [128] arranged independent cold
// STREAM-LABEL:   @masked_copy
// STREAM-DAG:     ttc.prefetch
// STREAM-DAG:     tt.store {{.+}}ttc.streams_from
// MASKS-LABEL:    @masked_copy
// MASKS:          ttc.split
// MASKS:          ttc.version %{{.+}} interior %true{{.*}} beyond %false
// VECTORS-LABEL:  @masked_copy
// VECTORS-NOT:    ttc.nest
// VECTORS:        ttc.load %{{.+}} -> tensor<32xf32>
tt.func @masked_copy(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %n: i32) {
  %c128 = arith.constant 128 : i32
  %id = tt.get_program_id x : i32
  %first = arith.muli %id, %c128 : i32
  %firsts = tt.splat %first : i32 -> tensor<128xi32>
  %i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
  %j = arith.addi %firsts, %i : tensor<128xi32>
  %ns = tt.splat %n : i32 -> tensor<128xi32>
  %mask = arith.cmpi slt, %j, %ns : tensor<128xi32>
  %from = tt.addptr %xs, %j : tensor<128x!tt.ptr<f32>>, tensor<128xi32>
  %to = tt.addptr %outs, %j : tensor<128x!tt.ptr<f32>>, tensor<128xi32>
  %v = tt.load %from, %mask : tensor<128x!tt.ptr<f32>>
  tt.store %to, %v, %mask : tensor<128x!tt.ptr<f32>>
  tt.return
}

// Each element is updated on its own, with no mask and no wrap.
// OVERLAPS-LABEL: @in_place
// OVERLAPS-NOT:   ttc.alloc
// OVERLAPS:       tt.return
// STREAM-LABEL:   @in_place
// STREAM-NOT:     {{ttc.prefetch|ttc.streams_from}}
// STREAM:         tt.return
// CUT-LABEL:      @in_place
// CUT-NOT:        scf.while
// CUT:            tt.return
// MASKS-LABEL:    @in_place
// MASKS-NOT:      ttc.split
// MASKS:          tt.return
// ARRANGE-LABEL:  @in_place
// ARRANGE-NEXT:   ttc.nest [128] arranged
tt.func @in_place(%x: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
  %at = tt.addptr %xs, %i : tensor<128x!tt.ptr<f32>>, tensor<128xi32>
  %v = tt.load %at : tensor<128x!tt.ptr<f32>>
  %negated = arith.negf %v : tensor<128xf32>
  tt.store %at, %negated : tensor<128x!tt.ptr<f32>>
  tt.return
}

// CUT-LABEL: @repeated_row
// CUT:       scf.while
// CUT:         ttc.nest [256]
// CUT-NOT:       arith.remsi
// CUT:         ttc.in_segments
tt.func @repeated_row(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %period = arith.constant dense<49> : tensor<256xi32>
  %i = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
  %j = arith.remsi %i, %period : tensor<256xi32>
  %from = tt.addptr %xs, %j : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
  %v = tt.load %from : tensor<256x!tt.ptr<f32>>
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
  %to = tt.addptr %outs, %i : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
  tt.store %to, %v : tensor<256x!tt.ptr<f32>>
  tt.return
}

// ARRANGE-LABEL: @columns_are_contiguous
// ARRANGE:       ttc.nest [8, 32] arranged
tt.func @columns_are_contiguous(%x: !tt.ptr<f32>) {
  %one = arith.constant dense<1.0> : tensor<32x8xf32>
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %j = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %stride = arith.constant dense<32> : tensor<8xi32>
  %starts = arith.muli %j, %stride : tensor<8xi32>
  %column = tt.expand_dims %i {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
  %row = tt.expand_dims %starts {axis = 0 : i32} : tensor<8xi32> -> tensor<1x8xi32>
  %columns = tt.broadcast %column : tensor<32x1xi32> -> tensor<32x8xi32>
  %rows = tt.broadcast %row : tensor<1x8xi32> -> tensor<32x8xi32>
  %offsets = arith.addi %columns, %rows : tensor<32x8xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<32x8x!tt.ptr<f32>>
  %to = tt.addptr %xs, %offsets : tensor<32x8x!tt.ptr<f32>>, tensor<32x8xi32>
  tt.store %to, %one : tensor<32x8x!tt.ptr<f32>>
  tt.return
}

// ATOMICS-LABEL: @neighbouring_atomics
// ATOMICS:       ttc.wide_exchange
tt.func @neighbouring_atomics(%x: !tt.ptr<f32>, %v: tensor<32xf32>) {
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
  %at = tt.addptr %xs, %i : tensor<32x!tt.ptr<f32>>, tensor<32xi32>
  %old = tt.atomic_rmw fadd, relaxed, gpu, %at, %v : (tensor<32x!tt.ptr<f32>>, tensor<32xf32>) -> tensor<32xf32>
  tt.return
}

// ATOMICS-LABEL: @atomics_whose_old_values_are_used
// ATOMICS-NOT:   ttc.wide_exchange
tt.func @atomics_whose_old_values_are_used(%x: !tt.ptr<f32>, %v: tensor<32xf32>) -> tensor<32xf32> {
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
  %at = tt.addptr %xs, %i : tensor<32x!tt.ptr<f32>>, tensor<32xi32>
  %old = tt.atomic_rmw fadd, relaxed, gpu, %at, %v : (tensor<32x!tt.ptr<f32>>, tensor<32xf32>) -> tensor<32xf32>
  tt.return %old : tensor<32xf32>
}

// VECTORS-LABEL: @scalars_stay
// VECTORS-NEXT:  %v = tt.load %x
// VECTORS-NEXT:  tt.store %out, %v
// VECTORS-NEXT:  tt.return
tt.func @scalars_stay(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %v = tt.load %x : !tt.ptr<f32>
  tt.store %out, %v : !tt.ptr<f32>
  tt.return
}
