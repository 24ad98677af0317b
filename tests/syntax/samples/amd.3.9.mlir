#b = #ttg.blocked<{sizePerThread = [4, 4], threadsPerWarp = [8, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#l = #ttg.linear<{register = [[1, 0], [2, 0], [0, 1], [0, 2]], lane = [[0, 4], [0, 8], [0, 16], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [64, 0]], block = []}>
#mfma = #ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 2], instrShape = [32, 32, 16], isTransposed = true, tilesPerWarp = [2, 2]}>
#op = #ttg.dot_op<{opIdx = 0, parent = #mfma, kWidth = 16}>
#op2 = #ttg.dot_op<{opIdx = 0, parent = #mfma, kWidth = 32}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#sm = #ttg.shared_memory
!x = tensor<128x32xf32, #b>
!is = tensor<128x32xi32, #b>
!m = !ttg.memdesc<128x32xf32, #s, #sm, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
tt.func @f(%p: !tt.ptr<f32>, %n: !tt.ptr<i32>, %x: !x, %is: !is, %k: tensor<128x32xi1, #b>, %m: !m, %i: i32, %b: i1, %wmma: tensor<64x64xf32, #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {register = [[0, 1]], warp = [[0, 2], [1, 0]]}, instrShape = [16, 16, 32]}>>, %turned: tensor<64x64xf32, #ttg.amd_wmma<{version = 2, isTranspose = true, ctaLayout = {warp = [[1, 0], [0, 1]]}}>>) {
amdg.buffer_load %p[%is], %k, %x stride = %i {cachePolicy = #tt.cache_policy<cache_modifier = ca, eviction_policy = evict_normal>} : !tt.ptr<f32> -> !x
amdg.buffer_store %x, %p[%is], %k : !tt.ptr<f32> -> !x
amdg.buffer_load_to_local %p[%is] into %m : !tt.ptr<f32>[!is] -> !m
amdg.buffer_atomic_rmw fadd, relaxed, gpu, %x, %p[%is], %k : !tt.ptr<f32> -> !x
amdg.buffer_atomic_cas acq_rel, gpu, %is, %is, %n[%is] : !tt.ptr<i32> -> !is
rocdl.sched.barrier valu|salu
rocdl.sched.barrier non_mem_non_sideeffect
rocdl.sched.barrier all
tt.return
}
}
