// RUN: tt-opt %s --rewrite-tensor-descriptor --check-by-execution | FileCheck %s
// RUN: tt-opt %S/../../tests/corpus/cases/matmul_tma_host/kernel.ttir --make-ttir --arch sm_80 | FileCheck %s --check-prefix=HOST

// HOST:      %a: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %a_0: i32, %a_1: i32, %a_2: i64 {tt.divisibility = 8 : i32}
// HOST-NOT:  tensordesc

// CHECK-LABEL: @gather_then_add
// CHECK:       %[[NAN:.+]] = arith.constant dense<0x7FC00000>
// CHECK:       tt.load %{{.+}}, %{{.+}}, %[[NAN]]
// CHECK:       tt.atomic_rmw fadd
// CHECK-NOT:   tt.descriptor
tt.func @gather_then_add(%p: !tt.ptr<f32>, %q: !tt.ptr<f32>) {
  %zero = arith.constant 0 : i32
  %rows = arith.constant 5 : i32
  %columns = arith.constant 12 : i32
  %row_stride = arith.constant 16 : i64
  %unit = arith.constant 1 : i64
  %from = tt.make_tensor_descriptor %p, [%rows, %columns], [%row_stride, %unit] {padding = 2 : i32} : <f32>, <tensor<1x16xf32>>
  %to = tt.make_tensor_descriptor %q, [%rows, %columns], [%row_stride, %unit] : <f32>, <tensor<8x16xf32>>
  %which = tt.make_range {start = 2 : i32, end = 10 : i32} : tensor<8xi32>
  %tile = tt.descriptor_gather %from[%which, %zero] : (!tt.tensordesc<tensor<1x16xf32>>, tensor<8xi32>, i32) -> tensor<8x16xf32>
  tt.descriptor_reduce add, %to[%zero, %zero], %tile : !tt.tensordesc<tensor<8x16xf32>>, tensor<8x16xf32>
  tt.return
}
