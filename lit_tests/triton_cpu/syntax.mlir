// Each op of triton-cpu's IR is printed as it is written here.
// RUN: tt-opt %s | sed -e '1d;$d' -e 's/^  //' > %t
// RUN: grep -v '^//' %s | diff - %t
tt.func @every_op(%i: index, %yes: i1, %h: memref<16xbf16>, %p: !tt.ptr<f32>, %descriptor: !tt.tensordesc<tensor<4xf32>>, %block: !tt.ptr<tensor<4xf32>>) {
  %c = arith.constant dense<[1, 2, 4, 8]> : vector<4xi32>
  %buffer = memref.alloca() {alignment = 64 : i64} : memref<4x8xf32>
  %heap = memref.alloc(%i) : memref<?xf32>
  %any = memref.cast %heap : memref<?xf32> to memref<*xf32>
  %e = memref.load %buffer[%i, %i] : memref<4x8xf32>
  memref.store %e, %heap[%i] : memref<?xf32>
  memref.prefetch %buffer[%i, %i], read, locality<1>, data : memref<4x8xf32>
  memref.dealloc %heap : memref<?xf32>
  %row = memref.subview %buffer[%i, 0] [1, 8] [1, 1] : memref<4x8xf32> to memref<8xf32, strided<[1], offset: ?>>
  %pairs = memref.expand_shape %buffer [[0], [1, 2]] output_shape [4, 4, 2] : memref<4x8xf32> into memref<4x4x2xf32>
  %flat = memref.collapse_shape %buffer [[0, 1]] : memref<4x8xf32> into memref<32xf32>
  %facts:4 = memref.extract_strided_metadata %flat : memref<32xf32> -> memref<f32>, index, index, index
  %j = affine.apply affine_map<(d0)[s0] -> (d0 * 2 + s0)>(%i)[%i]
  %step = vector.step : vector<4xindex>
  %three = vector.constant_mask [3] : vector<4xi1>
  %mask = vector.create_mask %i : vector<4xi1>
  %v = vector.from_elements %e, %e, %e, %e : vector<4xf32>
  %each:4 = vector.to_elements %v : vector<4xf32>
  %m = vector.broadcast %v : vector<4xf32> to vector<4x4xf32>
  %long = vector.shape_cast %m : vector<4x4xf32> to vector<16xf32>
  %halves = vector.bitcast %long : vector<16xf32> to vector<32xbf16>
  %turned = vector.transpose %m, [1, 0] : vector<4x4xf32> to vector<4x4xf32>
  %mixed = vector.shuffle %v, %v [7, -1] : vector<4xf32>, vector<4xf32>
  %woven = vector.interleave %v, %v : vector<4xf32> -> vector<8xf32>
  %parted:2 = vector.deinterleave %woven : vector<8xf32> -> vector<4xf32>
  %one = vector.extract %m[%i, 3] : f32 from vector<4x4xf32>
  %put = vector.insert %v, %m [2] : vector<4xf32> into vector<4x4xf32>
  %slice = vector.extract_strided_slice %v {offsets = [2], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  %patched = vector.insert_strided_slice %slice, %m {offsets = [1, 2], strides = [1]} : vector<2xf32> into vector<4x4xf32>
  %fused = vector.fma %v, %v, %v : vector<4xf32>
  %sum = vector.reduction <add>, %v, %e fastmath<fast> : vector<4xf32> into f32
  %tops = vector.multi_reduction <maxnumf>, %m, %v [1] : vector<4x4xf32> to vector<4xf32>
  %inner = vector.contract {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"], kind = #vector.kind<add>} %v, %v, %e : vector<4xf32>, vector<4xf32> into f32
  %plain = vector.load %flat[%i] : memref<32xf32>, vector<4xf32>
  vector.store %v, %flat[%i] : memref<32xf32>, vector<4xf32>
  %masked = vector.maskedload %flat[%i], %mask, %v : memref<32xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %flat[%i], %mask, %v : memref<32xf32>, vector<4xi1>, vector<4xf32>
  %gathered = vector.gather %flat[%i] [%c], %mask, %v : memref<32xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %flat[%i] [%c], %mask, %v : memref<32xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %read = vector.transfer_read %buffer[%i, %i], %e, %mask {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : memref<4x8xf32>, vector<4xf32>
  vector.transfer_write %m, %buffer[%i, %i] : vector<4x4xf32>, memref<4x8xf32>
  %short = arith.truncf %v toward_zero : vector<4xf32> to vector<4xf16>
  %wide:2 = arith.mului_extended %c, %c : vector<4xi32>
  %f0 = math.acos %v : vector<4xf32>
  %f1 = math.acosh %e : f32
  %f2 = math.asin %e : f32
  %f3 = math.asinh %e : f32
  %f4 = math.atan %e : f32
  %f5 = math.atanh %e : f32
  %f6 = math.cbrt %e : f32
  %f7 = math.cosh %e : f32
  %f8 = math.sinh %e fastmath<fast> : f32
  %zero = amx.tile_zero : !amx.tile<16x16xf32>
  %tile = amx.tile_load %h[%i], %i : memref<16xbf16> into !amx.tile<16x32xbf16>
  %product = amx.tile_mulf %tile, %tile, %zero : !amx.tile<16x32xbf16>, !amx.tile<16x32xbf16>, !amx.tile<16x16xf32>
  amx.tile_store %buffer[%i, %i], %product : memref<4x8xf32>, !amx.tile<16x16xf32>
  %bytes = amx.tile_zero : !amx.tile<16x64xi8>
  %ints = amx.tile_zero : !amx.tile<16x16xi32>
  %counted = amx.tile_muli %bytes zext, %bytes, %ints : !amx.tile<16x64xi8>, !amx.tile<16x64xi8>, !amx.tile<16x16xi32>
  %lanes = x86.avx512.dot %long, %halves, %halves : vector<32xbf16> -> vector<16xf32>
  %octets = vector.bitcast %c : vector<4xi32> to vector<16xi8>
  %quads = x86.avx.dot.i8 %c, %octets, %octets : vector<16xi8> -> vector<4xi32>
  %sixteen = arith.constant dense<1> : vector<16xi32>
  %many = arith.constant dense<1> : vector<64xi8>
  %more = x86.avx10.dot.i8 %sixteen, %many, %many : vector<64xi8> -> vector<16xi32>
  %all = x86.avx.bcst_to_f32.packed %h : memref<16xbf16> -> vector<8xf32>
  %even = x86.avx.cvt.packed.even.indexed_to_f32 %h : memref<16xbf16> -> vector<8xf32>
  %odd = x86.avx.cvt.packed.odd.indexed_to_f32 %h : memref<16xbf16> -> vector<8xf32>
  %new_zero = x86.amx.tile_zero : !x86.amx.tile<16x16xf32>
  %new_tile = x86.amx.tile_load %h[%i], %i : memref<16xbf16> into !x86.amx.tile<16x32xbf16>
  %new_product = x86.amx.tile_mulf %new_tile, %new_tile, %new_zero : !x86.amx.tile<16x32xbf16>, !x86.amx.tile<16x32xbf16>, !x86.amx.tile<16x16xf32>
  x86.amx.tile_store %buffer[%i, %i], %new_product : memref<4x8xf32>, !x86.amx.tile<16x16xf32>
  %new_bytes = x86.amx.tile_zero : !x86.amx.tile<16x64xi8>
  %new_ints = x86.amx.tile_zero : !x86.amx.tile<16x16xi32>
  %new_counted = x86.amx.tile_muli %new_bytes zext, %new_bytes, %new_ints : !x86.amx.tile<16x64xi8>, !x86.amx.tile<16x64xi8>, !x86.amx.tile<16x16xi32>
  %old = vector.splat %e : vector<4xf32>
  %got = vector.extractelement %v[%i : index] : vector<4xf32>
  %set = vector.insertelement %e, %v[%i : index] : vector<4xf32>
  %memory = triton_cpu.ptr_to_memref %p : <f32> -> memref<f32>
  %array = triton_cpu.extract_memref %descriptor : <tensor<4xf32>> -> memref<?xf32, strided<[1]>>
  %whole = triton_cpu.extract_memref %block : <tensor<4xf32>> -> memref<?xf32, strided<[?]>>
  %start = triton_cpu.extract_indices %block : <tensor<4xf32>> -> index
  %tensor = triton_cpu.load %flat : memref<32xf32> -> tensor<32xf32>
  triton_cpu.store %tensor, %flat : tensor<32xf32>, memref<32xf32>
  triton_cpu.print " x: " {hex = false, isSigned = array<i32: 0>} : %any : memref<*xf32>
  triton_cpu.assert %yes, "it holds" : i1
  %dot = triton_cpu.dot %m, %m, %m, inputPrecision = tf32 : vector<4x4xf32> * vector<4x4xf32> -> vector<4x4xf32>
  %up = triton_cpu.extern_elementwise %v {pure = true, symbol = "Sleef_ceilf%(numel)"} : (vector<4xf32>) -> vector<4xf32>
  %handle = "triton_cpu.brgemm_create"(%i, %i, %i, %i, %i, %i, %i, %i, %i, %yes) <{dtypeA = f32, dtypeB = f32, dtypeC = f32}> : (index, index, index, index, index, index, index, index, index, i1) -> index
  "triton_cpu.brgemm_execute"(%handle, %flat, %flat, %flat, %i, %i, %i, %i, %yes) : (index, memref<32xf32>, memref<32xf32>, memref<32xf32>, index, index, index, index, i1) -> ()
  tt.return
}
