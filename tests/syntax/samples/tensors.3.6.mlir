tt.func @f(%p: !tt.ptr<f32>, %ps: tensor<8x!tt.ptr<f32>>, %x: tensor<8xf32>, %is: tensor<8xi32>, %m: tensor<8xi1>, %i: i32, %l: i64, %q: tensor<32x32xf32>, %rows: !tt.tensordesc<tensor<1x32xf32>>, %one: tensor<1xf32>, %h: tensor<32x32xf8E5M2>, %s: tensor<32x1xi8>) {
tt.get_program_id y : i32
tt.get_num_programs z : i32
tt.int_to_ptr %l : i64 -> !tt.ptr<f32, 0>
tt.ptr_to_int %p : !tt.ptr<f32> -> i64
tt.bitcast %p : !tt.ptr<f32> -> !tt.ptr<i8>
tt.fp_to_fp %x, rounding = rtz : tensor<8xf32> -> tensor<8xf16>
tt.clampf %x, %x, %x, propagateNan = all : tensor<8xf32>
tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__nv_tanhf"} : (tensor<8xf32>) -> tensor<8xf32>
tt.elementwise_inline_asm "{ mov.b32 $0, %tid.x; }" {constraints = "=r,r", packed_element = 1 : i32, pure = false} %x : tensor<8xf32> -> tensor<8xi32>
"tt.map_elementwise"(%x) <{pack = 1 : i32}> ({ ^bb0(%e: f32): tt.map_elementwise.return %e : f32 }) : (tensor<8xf32>) -> tensor<8xf32>
tt.addptr %ps, %is : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
tt.load %ps, %m, %x cacheModifier = cg evictionPolicy = evict_last {isVolatile = true} : tensor<8x!tt.ptr<f32>>
tt.store %ps, %x, %m evictionPolicy = evict_first : tensor<8x!tt.ptr<f32>>
tt.atomic_rmw fadd, relaxed, cta, %ps, %x, %m : (tensor<8x!tt.ptr<f32>>, tensor<8xf32>, tensor<8xi1>) -> tensor<8xf32>
tt.atomic_cas acquire, sys, %ps, %x, %x : (tensor<8x!tt.ptr<f32>>, tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
%block = tt.make_tensor_ptr %p, [%l], [%l], [%i] {order = array<i32: 0>} : <tensor<8xf32>>
tt.advance %block, [%i] : <tensor<8xf32>>
tt.load %block {boundaryCheck = array<i32: 0>, padding = 2 : i32} : !tt.ptr<tensor<8xf32>>
%d = tt.make_tensor_descriptor %p, [%i, %i], [%l, %l] {padding = 2 : i32} : <f32>, <tensor<32x32xf32>>
tt.descriptor_load %d[%i, %i] : !tt.tensordesc<tensor<32x32xf32>> -> tensor<32x32xf32>
tt.descriptor_store %d[%i, %i], %q : !tt.tensordesc<tensor<32x32xf32>>, tensor<32x32xf32>
tt.descriptor_reduce max, %d[%i, %i], %q : !tt.tensordesc<tensor<32x32xf32>>, tensor<32x32xf32>
%got = tt.descriptor_gather %rows[%is, %i] : (!tt.tensordesc<tensor<1x32xf32>>, tensor<8xi32>, i32) -> tensor<8x32xf32>
tt.descriptor_scatter %rows[%is, %i], %got : !tt.tensordesc<tensor<1x32xf32>>, tensor<8xi32>, i32, tensor<8x32xf32>
tt.make_range {end = 10 : i32, start = 2 : i32} : tensor<8xi32>
tt.splat %i : i32 -> tensor<8xi32>
tt.unsplat %one : tensor<1xf32>
tt.expand_dims %x {axis = 0 : i32} : tensor<8xf32> -> tensor<1x8xf32>
tt.broadcast %one : tensor<1xf32> -> tensor<8xf32>
tt.reshape %x allow_reorder efficient_layout : tensor<8xf32> -> tensor<2x4xf32>
tt.trans %q {order = array<i32: 1, 0>} : tensor<32x32xf32> -> tensor<32x32xf32>
tt.cat %x, %x : tensor<8xf32> -> tensor<16xf32>
%pair = tt.join %x, %x : tensor<8xf32> -> tensor<8x2xf32>
%left, %right = tt.split %pair : tensor<8x2xf32> -> tensor<8xf32>
tt.dot %q, %q, %q, inputPrecision = tf32x3 : tensor<32x32xf32> * tensor<32x32xf32> -> tensor<32x32xf32>
tt.dot_scaled %h, %h scale %s, %q lhs = e5m2 rhs = e5m2 {fastMath = true} : tensor<32x32xf8E5M2> * tensor<32x32xf8E5M2>, tensor<32x1xi8> -> tensor<32x32xf32>
"tt.reduce"(%x) <{axis = 0 : i32}> ({ ^bb0(%a: f32, %b: f32): tt.reduce.return %a : f32 }) : (tensor<8xf32>) -> f32
"tt.scan"(%x) <{axis = 0 : i32, reverse = true}> ({ ^bb0(%a: f32, %b: f32): tt.scan.return %a : f32 }) : (tensor<8xf32>) -> tensor<8xf32>
tt.histogram %is, %m : tensor<8xi32> -> tensor<4xi32>
tt.gather %x[%is] {axis = 0 : i32} : (tensor<8xf32>, tensor<8xi32>) -> tensor<8xf32>
tt.return
}
