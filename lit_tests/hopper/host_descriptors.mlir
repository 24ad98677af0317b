// RUN: tt-opt %s --host-descriptors --tma-lowering --check-by-execution | FileCheck %s

#blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {

// CHECK-LABEL: @only_the_common_one_moves(
// CHECK-SAME: tt_opt.fallback = "only_the_common_one_moves_plain"
// CHECK: llvm.intr.assume {{.*}}tt_opt.guard
// CHECK: tt.make_tensor_descriptor %x{{.*}}tt_opt.on_host
// CHECK: ttng.tensormap_create %{{.+}}, %own
// CHECK-LABEL: tt.func private @only_the_common_one_moves_plain
// CHECK-COUNT-2: ttng.tensormap_create
tt.func @only_the_common_one_moves(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %stride = arith.constant 64 : i64
  %program = tt.get_program_id x : i32
  %offset = arith.muli %program, %c64 : i32
  %own = tt.addptr %y, %offset : !tt.ptr<f16>, i32
  %source = tt.make_tensor_descriptor %x, [%n, %c64], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %target = tt.make_tensor_descriptor %own, [%n, %c64], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %tile = tt.descriptor_load %source[%c0, %c0] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16, #blocked>
  tt.descriptor_store %target[%c0, %c0], %tile : !tt.tensordesc<tensor<64x64xf16>>, tensor<64x64xf16, #blocked>
  tt.return
}
}
