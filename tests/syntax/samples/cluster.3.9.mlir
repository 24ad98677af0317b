#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], CGALayout = [[1]]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0], CGALayout = [[1]]}>
!x = tensor<256xi32, #b>
!m = !ttg.memdesc<256xi32, #s, #ttg.shared_memory, mutable>
!bar = !ttg.memdesc<2xi64, #s, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:100"} {
tt.func private @layouts(
!ttg.memdesc<256x64xf32, #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1, CGALayout = [[1, 0]], twoCTAs = true>, #ttng.tensor_memory>,
!ttg.memdesc<128x64xf32, #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1, CGALayout = [[0, 0]]>, #ttng.tensor_memory>,
!ttg.memdesc<128x4xi8, #ttng.tensor_memory_scales_encoding<CGALayout = [[1, 0]], blockRepOrder = kThenMn>, #ttng.tensor_memory>,
!ttg.memdesc<4xf32, #ttg.shared_linear<{offset = [[1]], block = [[2]]}, alignment = 16>, #ttg.shared_memory>,
!ttg.memdesc<4x4xf32, #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>, #ttg.shared_memory>,
tensor<4x4xf32, #ttg.generic_linear<{register = [[0, 1], [0, 2]], lane = [[2, 0]], warp = [[1, 1]], block = []}>>)
tt.func @f(%x: !x, %m: !m, %bar: !bar) {
ttng.cluster_barrier {relaxed = true}
ttng.fence_mbarrier_init_release_cluster
ttng.async_shared_store %x, %m, %bar : !x -> !m, !bar
ttng.tmem_wait store
tt.return
}
}
