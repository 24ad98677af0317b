// RUN: tt-opt %s --expand-gluon-ops | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 64], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
!tile = tensor<128x64xf32, #rows>
!column = tensor<128xf32, #ttg.slice<{dim = 1, parent = #rows}>>
!tmem = !ttg.memdesc<128x64xf32, #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1>, #ttng.tensor_memory>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:100"} {

// CHECK-LABEL: @reduction
// CHECK-NEXT:  %x = ttng.tmem_load %t :
// CHECK-NEXT:  math.absf %x
// CHECK-NEXT:  "tt.reduce"{{.*}}axis = 1
// CHECK:       arith.minimumf
tt.func @reduction(%t: !tmem) -> !column {
  %x, %m = ttng.tmem_load %t {NaN = true, abs = true, redOp = #ttng.redOp<min>} : !tmem -> !tile, !column
  tt.return %m : !column
}

// CHECK-LABEL: @mixed_types
// CHECK-NEXT:  [[WIDE:%.*]] = arith.extf %a
// CHECK-NEXT:  arith.subf [[WIDE]], %b
tt.func @mixed_types(%a: tensor<128x64xbf16, #rows>, %b: !tile) -> !tile {
  %c = ttng.packed_arith sub %a, %b : (tensor<128x64xbf16, #rows>, !tile) -> !tile
  tt.return %c : !tile
}

// CHECK-LABEL: @a_plain_load_stays
// CHECK-NEXT:  ttng.tmem_load
// CHECK-NEXT:  tt.return
tt.func @a_plain_load_stays(%t: !tmem) -> !tile {
  %x = ttng.tmem_load %t : !tmem -> !tile
  tt.return %x : !tile
}
}
