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
tt.func @f(%x: !x, %acc: !acc, %a: !a, %w: !w, %bar: !bar, %t: !t, %ps: !ps, %is: !is, %i: i32, %l: i64, %b: i1, %p: !tt.ptr<i8>, %rows: !tt.tensordesc<tensor<1x64xf16, #s>>, %ri: tensor<128xi32, #ttg.slice<{dim = 0, parent = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [32, 1], warpsPerCTA = [1, 4], order = [1, 0]}>}>>, %sc: !scales, %a8: !ttg.memdesc<128x64xf8E5M2, #s8, #sm>, %w8: !ttg.memdesc<64x64xf8E5M2, #s8, #sm>, %flat: !ttg.memdesc<64xf16, #flat, #sm>, %packed: tensor<128x32xi8, #ttg.blocked<{sizePerThread = [1, 32], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>>, %wide: !ttg.memdesc<128x64xf32, #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32}>, #sm>) {
%f = ttg.convert_layout %acc : !acc -> tensor<128x64xf32, #b>
ttg.fp4_to_fp %packed {axis = 1 : i32} : tensor<128x32xi8, #ttg.blocked<{sizePerThread = [1, 32], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>> -> !x
%ring = ttg.local_alloc {alignment = 1024 : i32} : () -> !ttg.memdesc<2x128x64xf16, #s, #sm, mutable>
ttg.memdesc_index %ring[%i] : !ttg.memdesc<2x128x64xf16, #s, #sm, mutable> -> !a
ttg.memdesc_subslice %a[64, 0] : !a -> !ttg.memdesc<64x64xf16, #s, #sm, mutable, 128x64>
ttg.memdesc_trans %w {order = array<i32: 1, 0>} : !w -> !ttg.memdesc<64x64xf16, #st, #sm, mutable>
ttg.memdesc_reshape %a : !a -> !a
ttg.memdesc_reinterpret %a : !a -> !w
%copy = ttg.async_copy_global_to_local %ps, %a cacheModifier = cg : !ps -> !a
%group = ttg.async_commit_group tokens %copy
%done = ttg.async_wait %group {num = 0 : i32}
ttg.local_load %a token %done : !a -> !x
ttg.local_store %x, %a : !x -> !a
ttg.local_barrier
ttg.local_dealloc %ring : !ttg.memdesc<2x128x64xf16, #s, #sm, mutable>
ttg.global_scratch_alloc {alignment = 128 : i32, nbytes = 128 : i32} : !tt.ptr<i8>
ttg.predicate_stage %i, %i, %i maxStage 2 stage 1 : i32 -> i1
"ttg.mask"(%b) ({ ttg.mask.return %i : i32 }) : (i1) -> i32
ttg.warp_specialize(%i) attributes {requestedRegisters = array<i32: 24>} default { ttg.warp_yield %i : i32 } partition0(%j: i32) num_warps(1) { ttg.warp_return } : (i32) -> i32
%dot = ttng.warp_group_dot %a, %w, %acc, %b {isAsync = true} : !a * !w -> !acc
ttng.warp_group_dot_wait %dot, %a {pendings = 0 : i32} : !acc, !a
ttng.fence_async_shared {bCluster = false}
ttng.cluster_arrive {relaxed = false}
ttng.cluster_wait
ttng.init_barrier %bar, 1 : !bar
ttng.barrier_expect %bar, 16384, %b : !bar
ttng.wait_barrier %bar, %i, %b deps %a, %w : !bar, !a, !w
ttng.arrive_barrier %bar, 2, %b : !bar
ttng.async_copy_mbarrier_arrive %bar {noIncrement} : !bar
ttng.inval_barrier %bar : !bar
ttng.tensormap_create %p, %p, [%i], [%i], [], [%i] {elem_type = 0 : i32, fill_mode = 0 : i32, interleave_layout = 0 : i32, swizzle_mode = 0 : i32} : (!tt.ptr<i8>, !tt.ptr<i8>, i32, i32, i32) -> ()
ttng.tensormap_fenceproxy_acquire %p : !tt.ptr<i8>
%d = ttng.reinterpret_tensor_descriptor %p : !tt.ptr<i8> to !tt.tensordesc<tensor<128x64xf16, #s>>
ttng.async_tma_copy_global_to_local %d[%i, %i] %a, %bar, %b evictionPolicy = evict_first : !tt.tensordesc<tensor<128x64xf16, #s>>, !bar -> !a
ttng.async_tma_copy_local_to_global %d[%i, %i] %a : !tt.tensordesc<tensor<128x64xf16, #s>>, !a
ttng.async_tma_reduce add, %d[%i, %i] %a : !tt.tensordesc<tensor<128x64xf16, #s>>, !a
ttng.async_tma_gather %rows[%ri, %i] %a, %bar, %b : !tt.tensordesc<tensor<1x64xf16, #s>>, tensor<128xi32, #ttg.slice<{dim = 0, parent = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [32, 1], warpsPerCTA = [1, 4], order = [1, 0]}>}>>, i32, !bar, !a, i1
ttng.async_tma_scatter %rows[%ri, %i] %a : !tt.tensordesc<tensor<1x64xf16, #s>>, tensor<128xi32, #ttg.slice<{dim = 0, parent = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [32, 1], warpsPerCTA = [1, 4], order = [1, 0]}>}>>, i32, !a
ttng.async_tma_store_wait {pendings = 0 : i32}
%cells, %token = ttng.tmem_alloc %f : (tensor<128x64xf32, #b>) -> (!t, !ttg.async.token)
%stored = ttng.tmem_store %f, %cells[%token], %b : tensor<128x64xf32, #b> -> !t
%summed = ttng.tc_gen5_mma %a, %w, %cells[%stored], %b, %b, %bar[%b] {is_async} : !a, !w, !t, !bar
ttng.tmem_load %cells[%summed] : !t -> tensor<128x64xf32, #b>
ttng.tc_gen5_mma_scaled %a8, %w8, %t[], %sc, %sc, %b, %b lhs = e5m2 rhs = e5m2 : !ttg.memdesc<128x64xf8E5M2, #s8, #sm>, !ttg.memdesc<64x64xf8E5M2, #s8, #sm>, !t, !scales, !scales
ttng.tc_gen5_commit %bar, %b : !bar
ttng.tmem_subslice %t {N = 0 : i32} : !t -> !t
ttng.tmem_copy %wide, %t : !ttg.memdesc<128x64xf32, #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32}>, #sm>, !t
tt.return
}
}
