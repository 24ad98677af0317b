#b = #triton_gpu.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#s = #triton_gpu.shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0], hasLeadingOffset = true}>
#st = #triton_gpu.shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [0, 1], hasLeadingOffset = true}>
#flat = #triton_gpu.shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0], hasLeadingOffset = false}>
#op = #triton_gpu.dot_op<{opIdx = 0, parent = #triton_gpu.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8]}>, kWidth = 4}>
#sb = #triton_gpu.blocked<{sizePerThread = [1, 1], threadsPerWarp = [16, 2], warpsPerCTA = [4, 1], order = [1, 0]}>
!x = tensor<64x64xf16, #b>
!m = !tt.memdesc<64x64xf16, #s, #triton_gpu.shared_memory, mutable>
!ring = !tt.memdesc<2x64x64xf16, #s, #triton_gpu.shared_memory, mutable>
!bar = !tt.memdesc<1xi64, #flat, #triton_gpu.shared_memory, mutable>
module attributes {"triton_gpu.num-ctas" = 1 : i32, "triton_gpu.num-warps" = 4 : i32, triton_gpu.target = "cuda:90"} {
tt.func @f(%ring: !ring, %i: i32, %ps: tensor<64x64x!tt.ptr<f16>, #b>, %d: !tt.ptr<i8, 0>, %bar: !bar, %b: i1, %f8: tensor<64x64xbf16, #op>, %scale: tensor<64x2xi8, #sb>, %mfma: tensor<64x64xf32, #triton_gpu.amd_mfma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [2, 2], instrShape = [32, 32], isTransposed = false}>>) {
%zero = arith.constant 0 : i32
%m = triton_gpu.memdesc_subview %ring[%i, %zero, %zero] : !ring -> !m
triton_gpu.memdesc_subview %m[%zero, %zero] : !m -> !m
triton_gpu.memdesc_subview %m[%i, %i] : !m -> !m
tt.trans %m {order = array<i32: 1, 0>} : !m -> !tt.memdesc<64x64xf16, #st, #triton_gpu.shared_memory, mutable>
%copy = triton_gpu.async_copy_global_to_local %ps, %m : tensor<64x64x!tt.ptr<f16>, #b> -> !m
triton_gpu.async_commit_group %copy
%x = tt.experimental_descriptor_load %d[%i, %i] : !tt.ptr<i8, 0> -> !x
tt.experimental_descriptor_store %d[%i, %i], %x : !tt.ptr<i8, 0>, !x
triton_nvidia_gpu.init_barrier %bar, 1 : <1xi64, #flat, #triton_gpu.shared_memory, mutable>
triton_nvidia_gpu.async_tma_copy_global_to_local %d[%i, %i] %m, %bar, %b : <i8, 0>, !bar -> !m
triton_nvidia_gpu.wait_barrier %bar, %i : !bar
triton_gpu.upcast_mxfp %f8, %scale fp_type = e5m2 : tensor<64x64xbf16, #op>, tensor<64x2xi8, #sb> -> tensor<64x64xbf16, #op>
tt.return
}
}
