tt.func @f(%i: i32, %f: f32, %b: i1) {
arith.addi %i, %i : i32
arith.subi %i, %i : i32
arith.muli %i, %i : i32
arith.divsi %i, %i : i32
arith.divui %i, %i : i32
arith.ceildivsi %i, %i : i32
arith.ceildivui %i, %i : i32
arith.floordivsi %i, %i : i32
arith.remsi %i, %i : i32
arith.remui %i, %i : i32
arith.andi %i, %i : i32
arith.ori %i, %i : i32
arith.xori %i, %i : i32
arith.shli %i, %i : i32
arith.shrsi %i, %i : i32
arith.shrui %i, %i : i32
arith.minsi %i, %i : i32
arith.minui %i, %i : i32
arith.maxsi %i, %i : i32
arith.maxui %i, %i : i32
arith.addf %f, %f : f32
arith.subf %f, %f : f32
arith.mulf %f, %f : f32
arith.divf %f, %f : f32
arith.remf %f, %f : f32
arith.minimumf %f, %f : f32
arith.maximumf %f, %f : f32
arith.minnumf %f, %f : f32
arith.maxnumf %f, %f : f32
math.absi %i : i32
math.ctlz %i : i32
math.cttz %i : i32
math.ctpop %i : i32
math.absf %f : f32
math.ceil %f : f32
math.floor %f : f32
math.trunc %f : f32
math.round %f : f32
math.roundeven %f : f32
math.sqrt %f : f32
math.rsqrt %f : f32
math.exp %f : f32
math.exp2 %f : f32
math.expm1 %f : f32
math.log %f : f32
math.log2 %f : f32
math.log10 %f : f32
math.log1p %f : f32
math.sin %f : f32
math.cos %f : f32
math.tan %f : f32
math.tanh %f : f32
math.erf %f : f32
math.powf %f, %f : f32
math.copysign %f, %f : f32
math.atan2 %f, %f : f32
tt.precise_sqrt %f : f32
tt.precise_divf %f, %f : f32
tt.mulhiui %i, %i : i32
arith.negf %f : f32
math.fma %f, %f, %f : f32
arith.addi %i, %i overflow<nsw, nuw> : i32
arith.mulf %f, %f fastmath<nnan,ninf> : f32
arith.cmpi ule, %i, %i : i32
arith.cmpf uno, %f, %f : f32
arith.select %b, %f, %f : f32
arith.extsi %i : i32 to i64
arith.extui %b : i1 to i8
arith.trunci %i : i32 to i16
arith.extf %f : f32 to f64
arith.truncf %f : f32 to bf16
arith.sitofp %i : i32 to f16
arith.uitofp %i : i32 to f16
arith.fptosi %f : f32 to i8
arith.fptoui %f : f32 to i8
arith.bitcast %f : f32 to i32
arith.index_cast %i : i32 to index
arith.index_castui %i : i32 to index
arith.constant -0.0 : f16
arith.constant 0x7FC00001 : f32
arith.constant 1.0e-5 : f32
arith.constant 4294967295 : i32
arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
arith.constant dense<true> : tensor<2xi1>
arith.constant dense<448.0> : tensor<2xf8E4M3FN>
ub.poison : tensor<4xf32>
builtin.unrealized_conversion_cast %i : i32 to f32
gpu.thread_id x
tt.return
}
