#b = #ttg.blocked<{sizePerThread = [1, 64], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#r = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#s = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#st = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 16}>
#s8 = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 8}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#tm = #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1>
#sm = #ttg.shared_memory
!x = tensor<128x64xf16, #b>
!acc = tensor<128x64xf32, #mma>
!a = !ttg.memdesc<128x64xf16, #s, #sm, mutable>
!w = !ttg.memdesc<64x64xf16, #s, #sm, mutable>
!bar = !ttg.memdesc<1xi64, #flat, #sm, mutable>
!t = !ttg.memdesc<128x64xf32, #tm, #ttng.tensor_memory, mutable>
!scales = !ttg.memdesc<128x2xi8, #ttng.tensor_memory_scales_encoding<>, #ttng.tensor_memory, mutable>
!ps = tensor<128x64x!tt.ptr<f16>, #b>
!is = tensor<128x64xi32, #b>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:100", "ttg.threads-per-warp" = 32 : i32} {
tt.func @f(%x: !x, %acc: !acc, %a: !a, %w: !w, %bar: !bar, %t: !t, %ps: !ps, %is: !is, %i: i32, %l: i64, %b: i1, %p: !tt.ptr<i8>, %resp: !ttg.memdesc<2xi64, #flat, #sm, mutable>, %f: tensor<128x64xf32, #b>, %d: !tt.tensordesc<128x64xf16, #s>, %c: !tt.ptr<i32, "constant">, %n: !tt.ptr<i32>, %s: f32, %im: !ttng.tensordesc_im2col<128x64xf16, #s>, %h: i16) {
tt.approx_divf %s, %s : f32
arith.extui %i nneg : i32 to i64
arith.divsi %i, %i exact : i32
tt.grid_dependency_wait
tt.grid_dependency_launch_dependents
tt.atomic_load acquire, gpu, %n, %b : (!tt.ptr<i32>, i1) -> i32
tt.atomic_store release, gpu, %n, %i : !tt.ptr<i32>
tt.atomic_poll acquire, gpu, %n, %i timeout %l : !tt.ptr<i32>, i32 -> i1
tt.load %n {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>} : !tt.ptr<i32>
tt.load %n {cachePolicy = #ttng.cache_policy<l1 = no_allocate>} : !tt.ptr<i32>
ttg.barrier all
ttg.barrier local
ttg.barrier local|global_read
ttg.warp_id
ttg.inline_asm "mov.b32 $0, $1;" {constraints = "=r,r", pure = true} %i : (i32) -> i32
ttg.local_gather %a[%is] {axis = 0 : i32} : !a, !is -> !x
ttg.local_scatter %a[%is], %x {axis = 0 : i32} : !a, !is, !x
ttg.local_atomic_scatter_rmw fadd, %a[%is], %x {axis = 0 : i32} : (!a, !x, !is) -> !x
ttg.warp_specialize(%i) default { ttg.warp_yield } partition0(%j: i32) num_warps(1) { ttg.warp_return } : (i32) -> ()
ttng.packed_arith add %f, %f : (tensor<128x64xf32, #b>, tensor<128x64xf32, #b>) -> tensor<128x64xf32, #b>
ttng.clc_try_cancel %resp, %bar : !ttg.memdesc<2xi64, #flat, #sm, mutable>, !bar
ttng.clc_try_cancel_sync : tensor<2xi64, #r>
%answer = ttng.clc_load_result %resp : !ttg.memdesc<2xi64, #flat, #sm, mutable> -> i128
ttng.clc_is_canceled %answer : i128 -> i1
ttng.clc_get_program_id %answer, x : i128 -> i32
ttng.async_tma_copy_global_to_local %d[%i, %i] %a, %bar, %b : !tt.tensordesc<128x64xf16, #s>, !bar -> !a
ttng.async_tma_copy_global_to_local %im[%i, %i, %i] offsets = [%h] %a, %bar, %b : !ttng.tensordesc_im2col<128x64xf16, #s>, !bar -> !a
ttng.tc_gen5_commit %bar descs %a : !bar, !a
ttng.tmem_wait load
%open = tt.make_range {end = 512 : i32, start = 0 : i32} : tensor<512xi32, #gluon.auto_encoding>
gluon.set_auto_layout %open : tensor<512xi32, #gluon.auto_encoding> -> tensor<512xi32, #r>
ttng.tmem_subslice %t {offset = 0 : i32} : !t -> !t
ttng.tmem_load %t[] {redOp = #ttng.redOp<max>} : !t -> tensor<128x64xf32, #b>, tensor<128xf32, #ttg.slice<{dim = 1, parent = #b}>>
tt.return
}
}
