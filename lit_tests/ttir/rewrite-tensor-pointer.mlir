// RUN: tt-opt %s --rewrite-tensor-pointer --check-by-execution | FileCheck %s

// Only the offset that changes is carried, through the loop, the branch and the call.
// CHECK-LABEL: @through_control_flow
// CHECK-NOT:   tt.make_tensor_ptr
// CHECK:       scf.for {{.*}} -> (i64)
// CHECK:         tt.call @fill({{.*}}) : (!tt.ptr<f32>, i64, i64, i64) -> ()
// CHECK:       tt.func private @fill
// CHECK:         arith.cmpi sge
// CHECK:         arith.cmpi slt
// CHECK:         tt.store %{{.+}}, %{{.+}}, %{{.+}} : tensor<8x!tt.ptr<f32>>
tt.func @through_control_flow(%p: !tt.ptr<f32>, %skip: i1) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %four = arith.constant 4 : i32
  %before = arith.constant -3 : i32
  %size = arith.constant 13 : i64
  %stride = arith.constant 2 : i64
  %block = tt.make_tensor_ptr %p, [%size], [%stride], [%before] {order = array<i32: 0>} : <tensor<8xf32>>
  %end = scf.for %i = %zero to %four step %one iter_args(%at = %block) -> (!tt.ptr<tensor<8xf32>>) : i32 {
    tt.call @fill(%at) : (!tt.ptr<tensor<8xf32>>) -> ()
    %next = scf.if %skip -> (!tt.ptr<tensor<8xf32>>) {
      %moved = tt.advance %at, [%four] : <tensor<8xf32>>
      scf.yield %moved : !tt.ptr<tensor<8xf32>>
    } else {
      %moved = tt.advance %at, [%i] : <tensor<8xf32>>
      scf.yield %moved : !tt.ptr<tensor<8xf32>>
    }
    scf.yield %next : !tt.ptr<tensor<8xf32>>
  }
  tt.return
}

tt.func private @fill(%at: !tt.ptr<tensor<8xf32>>) attributes {noinline = true} {
  %value = arith.constant dense<1.5> : tensor<8xf32>
  tt.store %at, %value {boundaryCheck = array<i32: 0>} : !tt.ptr<tensor<8xf32>>
  tt.return
}
