// RUN: tt-opt %s --split-input-file --import-triton-cpu --canonicalize --cse | FileCheck %s
// RUN: tt-opt %s --split-input-file --make-target-ttcir --arch x86-64-v3 --check-by-execution 2>&1 | FileCheck %s --check-prefix=LOWERED

// LOWERED: note: --make-target-ttcir first runs --import-triton-cpu --make-ttir --make-ttcir
// LOWERED-NOT: vector<

// CHECK-LABEL: @a_masked_row_is_a_load_of_a_range
// CHECK:       %[[RANGE:.+]] = tt.make_range {end = 8 : i32, start = 0 : i32}
// CHECK:       %[[MASK:.+]] = arith.cmpi slt, %[[RANGE]]
// CHECK:       %[[ROW:.+]] = tt.load %{{.+}}, %[[MASK]], %{{.+}} : tensor<8x!tt.ptr<f32>>
// CHECK:       %[[SUM:.+]] = "tt.reduce"(%[[ROW]])
// CHECK:       tt.store %y, %[[SUM]]
tt.func @a_masked_row_is_a_load_of_a_range(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant dense<0.0> : vector<8xf32>
  %range = arith.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : vector<8xi32>
  %ns = vector.broadcast %n : i32 to vector<8xi32>
  %mask = arith.cmpi slt, %range, %ns : vector<8xi32>
  %m = triton_cpu.ptr_to_memref %x : <f32> -> memref<8xf32>
  %row = vector.maskedload %m[%c0], %mask, %zero : memref<8xf32>, vector<8xi1>, vector<8xf32> into vector<8xf32>
  %sum = vector.reduction <add>, %row : vector<8xf32> into f32
  tt.store %y, %sum : !tt.ptr<f32>
  tt.return
}

// -----

// CHECK-LABEL: @a_chain_of_insertions_has_one_buffer
// CHECK:       arith.constant dense<[1, 2, 4, 8]> : tensor<4xi32>
// CHECK:       ttc.alloc 8
// CHECK-NOT:   ttc.alloc
tt.func @a_chain_of_insertions_has_one_buffer(%y: !tt.ptr<i32>, %n: i32) {
  %c0 = arith.constant 0 : index
  %no_range = arith.constant dense<[1, 2, 4, 8]> : vector<4xi32>
  %start = vector.broadcast %n : i32 to vector<2x4xi32>
  %one = vector.insert %no_range, %start [1] : vector<4xi32> into vector<2x4xi32>
  %two = vector.insert %n, %one [1, 2] : i32 into vector<2x4xi32>
  %m = triton_cpu.ptr_to_memref %y : <i32> -> memref<2x4xi32>
  vector.store %two, %m[%c0, %c0] : memref<2x4xi32>, vector<2x4xi32>
  tt.return
}

// -----

// CHECK-LABEL: @only_what_may_be_out_of_bounds_is_masked
// CHECK:       tt.load %{{[^,]+}} : tensor<4x4x!tt.ptr<f32>>
// CHECK:       %[[DOT:.+]] = tt.dot
// CHECK:       tt.store %{{.+}}, %[[DOT]], %{{.+}} : tensor<4x4x!tt.ptr<f32>>
tt.func @only_what_may_be_out_of_bounds_is_masked(%x: !tt.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %four = arith.constant 4 : i32
  %five = arith.constant 5 : i32
  %one = arith.constant 1 : i64
  %eight = arith.constant 8 : i64
  %array = tt.make_tensor_descriptor %x, [%four, %five], [%eight, %one] : <f32>, <tensor<4x4xf32>>
  %m = triton_cpu.extract_memref %array : <tensor<4x4xf32>> -> memref<4x5xf32, strided<[8, 1]>>
  %a = vector.transfer_read %m[%c0, %c0], %zero {in_bounds = [true, true]} : memref<4x5xf32, strided<[8, 1]>>, vector<4x4xf32>
  %d = triton_cpu.dot %a, %a, %a : vector<4x4xf32> * vector<4x4xf32> -> vector<4x4xf32>
  vector.transfer_write %d, %m[%c0, %c2] : vector<4x4xf32>, memref<4x5xf32, strided<[8, 1]>>
  tt.return
}
