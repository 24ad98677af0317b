#b = #ttg.blocked<{sizePerThread = [1, 64], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#r = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#s = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#st = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 16}>
#s8 = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 8}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#tm = #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, unpacked = true>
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
tt.func @f(%x: !x, %acc: !acc, %a: !a, %w: !w, %bar: !bar, %t: !t, %ps: !ps, %is: !is, %i: i32, %l: i64, %b: i1, %p: !tt.ptr<i8>, %half: !ttg.memdesc<128x64xf16, #tm, #ttng.tensor_memory>, %split: tensor<64xf32, #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], CTAsPerCGA = [2], CTASplitNum = [2], CTAOrder = [0]}>>) {
%d = tt.reinterpret_tensor_descriptor %p : !tt.ptr<i8> to !tt.tensordesc<tensor<128x64xf16>>
ttng.tensor_desc_to_tma_ptr %d : !tt.tensordesc<tensor<128x64xf16>> to !tt.ptr<i8>
tt.experimental_descriptor_load %d[%i, %i] : !tt.tensordesc<tensor<128x64xf16>> -> !x
tt.experimental_tensormap_fenceproxy_acquire %p : !tt.ptr<i8>
ttng.tc_gen5_mma %a, %w, %t, %b, %b, %bar : (!a, !w, !t, i1, i1, !bar) -> ()
tt.return
}
}
