// RUN: tt-opt %s --shrink-repeated-loads --check-by-execution | FileCheck %s

// The second load has a mask that may change within a run, so it stays.
// CHECK-LABEL: @packed_words_are_loaded_once
// CHECK:       scf.for
// CHECK:       %[[WORDS:.+]] = tt.load %{{.+}} : tensor<8x!tt.ptr<i32>>
// CHECK-NEXT:  tt.expand_dims %[[WORDS]]
// CHECK-NEXT:  tt.broadcast {{.+}} -> tensor<8x8xi32>
// CHECK-NEXT:  tt.reshape
// CHECK:       tt.load %{{.+}}, %{{.+}} : tensor<64x!tt.ptr<i32>>
tt.func @packed_words_are_loaded_once(%base: !tt.ptr<i32>, %n: i32) -> tensor<64xi32> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  %eight = arith.constant dense<8> : tensor<64xi32>
  %i = tt.make_range {start = 64 : i32, end = 128 : i32} : tensor<64xi32>
  %word = arith.divsi %i, %eight : tensor<64xi32>
  %p = tt.splat %base : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
  %first = tt.addptr %p, %word : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
  %ns = tt.splat %n : i32 -> tensor<64xi32>
  %mask = arith.cmpi sgt, %i, %ns : tensor<64xi32>
  %total:2 = scf.for %k = %c0 to %c3 step %c1 iter_args(%ps = %first, %sum = %i) -> (tensor<64x!tt.ptr<i32>>, tensor<64xi32>) : i32 {
    %0 = tt.load %ps : tensor<64x!tt.ptr<i32>>
    %1 = tt.load %ps, %mask : tensor<64x!tt.ptr<i32>>
    %2 = arith.xori %0, %sum : tensor<64xi32>
    %3 = arith.addi %1, %2 : tensor<64xi32>
    %next = tt.addptr %ps, %eight : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
    scf.yield %next, %3 : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
  }
  tt.return %total#1 : tensor<64xi32>
}

// The words' indices are a range again, so the small load can be a vector.
// CHECK-LABEL: @the_words_count_up
// CHECK:       %[[WORD:.+]] = tt.make_range {end = 40 : i32, start = 8 : i32}
// CHECK:       tt.addptr %{{.+}}, %[[WORD]]
// CHECK:       tt.load %{{.+}} : tensor<32x!tt.ptr<i8>>
tt.func @the_words_count_up(%base: !tt.ptr<i8>) -> tensor<64xi8> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %two = arith.constant dense<2> : tensor<64xi32>
  %zeros = arith.constant dense<0> : tensor<64xi8>
  %i = tt.make_range {start = 16 : i32, end = 80 : i32} : tensor<64xi32>
  %word = arith.divsi %i, %two : tensor<64xi32>
  %p = tt.splat %base : !tt.ptr<i8> -> tensor<64x!tt.ptr<i8>>
  %ps = tt.addptr %p, %word : tensor<64x!tt.ptr<i8>>, tensor<64xi32>
  %last = scf.for %k = %c0 to %c1 step %c1 iter_args(%old = %zeros) -> tensor<64xi8> : i32 {
    %0 = tt.load %ps : tensor<64x!tt.ptr<i8>>
    scf.yield %0 : tensor<64xi8>
  }
  tt.return %last : tensor<64xi8>
}
