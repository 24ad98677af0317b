// RUN: tt-opt %s | FileCheck %s --check-prefix=NEW
// RUN: tt-opt %s --syntax 3.6 | FileCheck %s --check-prefix=OLD
// RUN: tt-opt %s --syntax 3.6 | tt-opt --syntax 3.9 | FileCheck %s --check-prefix=NEW

// NEW: !tt.tensordesc<8x8xf32>
// NEW: tt.load %p {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>} :
// NEW: ttg.barrier all
// OLD: !tt.tensordesc<tensor<8x8xf32>>
// OLD: tt.load %p cacheModifier = cg evictionPolicy = evict_last :
// OLD: gpu.barrier
tt.func @f(%d: !tt.tensordesc<8x8xf32>, %p: !tt.ptr<f32>) {
  %0 = tt.load %p {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>} : !tt.ptr<f32>
  ttg.barrier all
  tt.return
}
