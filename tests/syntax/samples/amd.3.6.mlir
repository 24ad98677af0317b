#b = #ttg.blocked<{sizePerThread = [4, 4], threadsPerWarp = [8, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#l = #ttg.linear<{register = [[1, 0], [2, 0], [0, 1], [0, 2]], lane = [[0, 4], [0, 8], [0, 16], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [64, 0]], block = []}>
#mfma = #ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 2], instrShape = [32, 32, 16], isTransposed = true, tilesPerWarp = [2, 2]}>
#op = #ttg.dot_op<{opIdx = 0, parent = #mfma, kWidth = 16}>
#op2 = #ttg.dot_op<{opIdx = 0, parent = #mfma, kWidth = 32}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#sm = #ttg.shared_memory
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
!x = tensor<128x32xf32, #b>
!is = tensor<128x32xi32, #b>
!m = !ttg.memdesc<128x32xf32, #s, #sm, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
tt.func @f(%p: !tt.ptr<f32>, %n: !tt.ptr<i32>, %x: !x, %is: !is, %k: tensor<128x32xi1, #b>, %m: !m, %i: i32, %b: i1, %bytes: !ttg.memdesc<64x128xi8, #columns, #sm>, %scale: tensor<128x128xbf16, #op2>, %f8: tensor<128x128xf8E5M2, #op2>, %rot: !ttg.memdesc<64x64xf16, #ttg.amd_rotating_shared<{vec = 4, perPhase = 1, maxPhase = 16, order = [0, 1]}>, #sm>, %pad: !ttg.memdesc<2x2xf16, #ttg.padded_shared<[32:+4, 64:+8] {offset = [[1, 0], [0, 1]], block = []}>, #sm>, %short: !ttg.memdesc<64x64xf16, #ttg.padded_shared<[32:+4] {order = [1, 0], shape = [64, 64]}>, #sm>, %wmma: tensor<64x64xf32, #ttg.amd_wmma<{version = 2, isTranspose = true, warpsPerCTA = [2, 2]}>>) {
amdg.buffer_load %p[%is], %k, %x cacheModifier = ca stride = %i : !x
amdg.buffer_store %x, %p[%is], %k stride = %i : !x
%copy = amdg.buffer_load_to_local %p[%is] mask = %k other = %x stride = %i into %m : <f32>[!is] !x -> !m
amdg.buffer_load_to_local %p[%is] into %m : <f32>[!is] -> !m
amdg.async_wait %copy {num_inst = 0 : i32}
amdg.buffer_atomic_rmw fadd, relaxed, gpu, %x, %p[%is], %k : !x
amdg.buffer_atomic_cas acq_rel, gpu, %is, %is, %n[%is] : !is
amdg.in_thread_transpose %x : !x -> tensor<128x32xf32, #l>
%two = amdg.concat %x, %x : !x, !x -> tensor<256x32xf32, #b>
amdg.extract_slice %two [128, 0] : tensor<256x32xf32, #b> to !x
amdg.cond_barrier %b
amdg.instruction_sched_hint {variant = #amdg.SchedHintVariant<attention>}
amdg.memory_counter_wait load(0) ds(1)
%f4 = amdg.local_load_packed_tranposed %bytes : !ttg.memdesc<64x128xi8, #columns, #sm> -> tensor<128x64xi8, #op>
amdg.scaled_upcast_fp4 %f4 scale %scale {axis = 1 : i32} : tensor<128x64xi8, #op>, tensor<128x128xbf16, #op2> -> tensor<128x128xbf16, #op2>
amdg.scaled_upcast_fp8 %f8 scale %scale : tensor<128x128xf8E5M2, #op2>, tensor<128x128xbf16, #op2> -> tensor<128x128xbf16, #op2>
rocdl.s.setprio 1
rocdl.sched.barrier 6
rocdl.s.barrier
rocdl.s.waitcnt 0
rocdl.workitem.id.x : i32
tt.return
}
}
