#s = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#sm = #ttg.shared_memory
!ring = !ttg.memdesc<2x64x64xf16, #s, #sm, mutable>
!slot = !ttg.memdesc<64x64xf16, #s, #sm, mutable, 1x64x64>
!aref = !nvws.aref<[!ring]>
!desc = !tt.tensordesc<tensor<64x64xf16, #s>>
!rows = !tt.tensordesc<tensor<1x64xf16, #s>>
!tokens = tensor<2x!nvws.token>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:100"} {
tt.func @arefs(%ring: !ring, %desc: !desc, %rows: !rows, %at: tensor<64xi32>, %i: i32) {
%aref = nvws.aref.create %ring : !aref
nvws.warp_group
partition0 num_warps(4) {
%full, %reading = nvws.aref.get.enter %aref : !aref -> !slot, !ttg.async.token
%again = nvws.aref.buffer %aref[%i], %reading : !aref, !ttg.async.token -> !slot
nvws.aref.get.exit %aref, %reading [#nvws.async_op<none>] : !aref, !ttg.async.token
nvws.warp_group.yield
}
partition1 num_warps(1) {
%empty, %writing = nvws.aref.put.enter %aref[%i, %i] : !aref -> !slot, !ttg.async.token
nvws.descriptor_load %desc[%i, %i] 8192 %empty : !desc, i32, i32, !slot
nvws.descriptor_gather %rows[%at, %i] 8192 %empty : !rows, tensor<64xi32>, i32, !slot
nvws.aref.put.exit %aref[%i], %writing [#nvws.async_op<tma_load>] : !aref, !ttg.async.token
nvws.warp_group.return
}
tt.return
}
tt.func @tokens(%i: i32, %phase: i1) {
%tokens = nvws.create_token {loadType = 1 : i32, numBuffers = 2 : i32} : !tokens
nvws.producer_acquire %tokens, %i, %phase : !tokens, i32, i1
nvws.producer_commit %tokens, %i : !tokens, i32
nvws.consumer_wait %tokens, %i, %phase : !tokens, i32, i1
nvws.consumer_release %tokens, %i : !tokens, i32
tt.return
}
tt.func @branches(%again: i1) {
ttg.warp_specialize(%again)
default {
cf.br ^end
^end:
ttg.warp_yield
}
partition0(%more: i1) num_warps(1) {
cf.br ^loop
^loop:
cf.cond_br %more, ^loop, ^end
^end:
ttg.warp_return
} : (i1) -> ()
tt.return
}
}
