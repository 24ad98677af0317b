// fuzz: {"target": "sim:sm_90", "grid": [5, 1, 1], "num_warps": 4, "num_stages": 2, "num_ctas": 1, "first_passes": [], "disabled": ["wgmma-prefetch"], "last_passes": [], "enabled": ["gather-tiles"], "layout_seed": 0}
module {
  tt.func public @kernel(%n_160: i32 {tt.divisibility = 16 : i32}, %small2_2560_1: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %n_16: i32 {tt.divisibility = 16 : i32}, %n_290: i32, %index320_5_4: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %index2_25_5: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %n_320: i32 {tt.divisibility = 16 : i32}, %small2_46080_7: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %n_64: i32 {tt.divisibility = 16 : i32}, %small2_20480_9: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %n_144: i32 {tt.divisibility = 16 : i32}, %n_32: i32 {tt.divisibility = 16 : i32}, %small2_10240_12: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %small2_17024_13: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %n_266: i32, %small2_19456_15: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %n_304: i32 {tt.divisibility = 16 : i32}, %index5_1_17: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %small2_5120_18: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %small1_4352_19: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %n_272: i32 {tt.divisibility = 16 : i32}) {
    %0 = tt.load %index5_1_17 : !tt.ptr<i32>
    %1 = tt.get_program_id x : i32
    %2 = tt.get_program_id y : i32
    %3 = tt.get_program_id z : i32
    %c32_i32 = arith.constant 32 : i32
    %4 = arith.muli %1, %c32_i32 : i32
    %5 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
    %6 = tt.splat %4 : i32 -> tensor<32xi32>
    %7 = arith.addi %5, %6 : tensor<32xi32>
    %8 = tt.expand_dims %7 {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
    %c1_i32 = arith.constant 1 : i32
    %c64_i32 = arith.constant 64 : i32
    %9 = arith.muli %2, %c64_i32 : i32
    %10 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %11 = tt.splat %9 : i32 -> tensor<64xi32>
    %12 = arith.addi %10, %11 : tensor<64xi32>
    %13 = tt.expand_dims %12 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %14 = tt.splat %n_160 : i32 -> tensor<1x64xi32>
    %15 = arith.muli %13, %14 : tensor<1x64xi32>
    %16 = tt.splat %small2_2560_1 : !tt.ptr<bf16> -> tensor<32x1x!tt.ptr<bf16>>
    %17 = tt.addptr %16, %8 : tensor<32x1x!tt.ptr<bf16>>, tensor<32x1xi32>
    %18 = tt.broadcast %17 : tensor<32x1x!tt.ptr<bf16>> -> tensor<32x64x!tt.ptr<bf16>>
    %19 = tt.broadcast %15 : tensor<1x64xi32> -> tensor<32x64xi32>
    %20 = tt.addptr %18, %19 : tensor<32x64x!tt.ptr<bf16>>, tensor<32x64xi32>
    %c64_i32_0 = arith.constant 64 : i32
    %21 = arith.muli %2, %c64_i32_0 : i32
    %22 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %23 = tt.splat %21 : i32 -> tensor<64xi32>
    %24 = arith.addi %22, %23 : tensor<64xi32>
    %25 = tt.expand_dims %24 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %26 = tt.splat %n_16 : i32 -> tensor<1x64xi32>
    %27 = arith.cmpi slt, %25, %26 : tensor<1x64xi32>
    %cst = arith.constant 0.000000e+00 : bf16
    %28 = tt.broadcast %27 : tensor<1x64xi1> -> tensor<32x64xi1>
    %29 = tt.splat %cst : bf16 -> tensor<32x64xbf16>
    %30 = tt.load %20, %28, %29 : tensor<32x64x!tt.ptr<bf16>>
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<32x64xf32>
    %c0_i32 = arith.constant 0 : i32
    %31 = tt.addptr %index320_5_4, %1 : !tt.ptr<i32>, i32
    %32 = tt.load %31 : !tt.ptr<i32>
    %c64_i32_2 = arith.constant 64 : i32
    %33 = scf.for %arg21 = %c0_i32 to %32 step %c64_i32_2 iter_args(%arg22 = %cst_1) -> (tensor<32x64xf32>)  : i32 {
      %c64_i32_40 = arith.constant 64 : i32
      %196 = arith.divsi %arg21, %c64_i32_40 : i32
      %c1_i32_41 = arith.constant 1 : i32
      %197 = arith.muli %196, %c1_i32_41 : i32
      %c5_i32 = arith.constant 5 : i32
      %198 = arith.muli %1, %c5_i32 : i32
      %199 = tt.addptr %index2_25_5, %198 : !tt.ptr<i32>, i32
      %200 = tt.addptr %199, %197 : !tt.ptr<i32>, i32
      %201 = tt.load %200 : !tt.ptr<i32>
      %c3_i32 = arith.constant 3 : i32
      %202 = arith.remsi %201, %c3_i32 : i32
      %c1_i32_42 = arith.constant 1 : i32
      %203 = arith.cmpi sge, %202, %c1_i32_42 : i32
      %204 = scf.if %203 -> (tensor<32x64xf32>) {
        %c32_i32_43 = arith.constant 32 : i32
        %205 = arith.muli %1, %c32_i32_43 : i32
        %206 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
        %207 = tt.splat %205 : i32 -> tensor<32xi32>
        %208 = arith.addi %206, %207 : tensor<32xi32>
        %209 = tt.expand_dims %208 {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
        %210 = tt.splat %n_320 : i32 -> tensor<32x1xi32>
        %211 = arith.muli %209, %210 : tensor<32x1xi32>
        %212 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
        %213 = tt.splat %arg21 : i32 -> tensor<64xi32>
        %214 = arith.addi %212, %213 : tensor<64xi32>
        %215 = tt.expand_dims %214 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
        %c1_i32_44 = arith.constant 1 : i32
        %216 = tt.splat %small2_46080_7 : !tt.ptr<bf16> -> tensor<32x1x!tt.ptr<bf16>>
        %217 = tt.addptr %216, %211 : tensor<32x1x!tt.ptr<bf16>>, tensor<32x1xi32>
        %218 = tt.broadcast %217 : tensor<32x1x!tt.ptr<bf16>> -> tensor<32x64x!tt.ptr<bf16>>
        %219 = tt.broadcast %215 : tensor<1x64xi32> -> tensor<32x64xi32>
        %220 = tt.addptr %218, %219 : tensor<32x64x!tt.ptr<bf16>>, tensor<32x64xi32>
        %c144_i32 = arith.constant 144 : i32
        %c32_i32_45 = arith.constant 32 : i32
        %221 = arith.muli %1, %c32_i32_45 : i32
        %222 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
        %223 = tt.splat %221 : i32 -> tensor<32xi32>
        %224 = arith.addi %222, %223 : tensor<32xi32>
        %225 = tt.expand_dims %224 {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
        %226 = tt.splat %c144_i32 : i32 -> tensor<32x1xi32>
        %227 = arith.cmpi slt, %225, %226 : tensor<32x1xi32>
        %cst_46 = arith.constant 0.000000e+00 : bf16
        %228 = tt.broadcast %227 : tensor<32x1xi1> -> tensor<32x64xi1>
        %229 = tt.splat %cst_46 : bf16 -> tensor<32x64xbf16>
        %230 = tt.load %220, %228, %229 : tensor<32x64x!tt.ptr<bf16>>
        %231 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
        %232 = tt.splat %arg21 : i32 -> tensor<64xi32>
        %233 = arith.addi %231, %232 : tensor<64xi32>
        %234 = tt.expand_dims %233 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
        %235 = tt.splat %n_64 : i32 -> tensor<64x1xi32>
        %236 = arith.muli %234, %235 : tensor<64x1xi32>
        %c0_i32_47 = arith.constant 0 : i32
        %237 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
        %238 = tt.splat %c0_i32_47 : i32 -> tensor<64xi32>
        %239 = arith.addi %237, %238 : tensor<64xi32>
        %240 = tt.expand_dims %239 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
        %c1_i32_48 = arith.constant 1 : i32
        %241 = tt.splat %small2_20480_9 : !tt.ptr<bf16> -> tensor<64x1x!tt.ptr<bf16>>
        %242 = tt.addptr %241, %236 : tensor<64x1x!tt.ptr<bf16>>, tensor<64x1xi32>
        %243 = tt.broadcast %242 : tensor<64x1x!tt.ptr<bf16>> -> tensor<64x64x!tt.ptr<bf16>>
        %244 = tt.broadcast %240 : tensor<1x64xi32> -> tensor<64x64xi32>
        %245 = tt.addptr %243, %244 : tensor<64x64x!tt.ptr<bf16>>, tensor<64x64xi32>
        %246 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
        %247 = tt.expand_dims %246 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
        %248 = arith.subi %n_320, %arg21 : i32
        %249 = tt.splat %248 : i32 -> tensor<64x1xi32>
        %250 = arith.cmpi slt, %247, %249 : tensor<64x1xi32>
        %cst_49 = arith.constant 0.000000e+00 : bf16
        %251 = tt.broadcast %250 : tensor<64x1xi1> -> tensor<64x64xi1>
        %252 = tt.splat %cst_49 : bf16 -> tensor<64x64xbf16>
        %253 = tt.load %245, %251, %252 : tensor<64x64x!tt.ptr<bf16>>
        %254 = tt.dot %230, %253, %arg22, inputPrecision = tf32 : tensor<32x64xbf16> * tensor<64x64xbf16> -> tensor<32x64xf32>
        scf.yield %254 : tensor<32x64xf32>
      } else {
        %c32_i32_43 = arith.constant 32 : i32
        %205 = arith.muli %1, %c32_i32_43 : i32
        %206 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
        %207 = tt.splat %205 : i32 -> tensor<32xi32>
        %208 = arith.addi %206, %207 : tensor<32xi32>
        %209 = tt.expand_dims %208 {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
        %c320_i32 = arith.constant 320 : i32
        %210 = tt.splat %c320_i32 : i32 -> tensor<32x1xi32>
        %211 = arith.muli %209, %210 : tensor<32x1xi32>
        %212 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
        %213 = tt.splat %arg21 : i32 -> tensor<64xi32>
        %214 = arith.addi %212, %213 : tensor<64xi32>
        %215 = tt.expand_dims %214 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
        %c1_i32_44 = arith.constant 1 : i32
        %216 = tt.splat %small2_46080_7 : !tt.ptr<bf16> -> tensor<32x1x!tt.ptr<bf16>>
        %217 = tt.addptr %216, %211 : tensor<32x1x!tt.ptr<bf16>>, tensor<32x1xi32>
        %218 = tt.broadcast %217 : tensor<32x1x!tt.ptr<bf16>> -> tensor<32x64x!tt.ptr<bf16>>
        %219 = tt.broadcast %215 : tensor<1x64xi32> -> tensor<32x64xi32>
        %220 = tt.addptr %218, %219 : tensor<32x64x!tt.ptr<bf16>>, tensor<32x64xi32>
        %c32_i32_45 = arith.constant 32 : i32
        %221 = arith.muli %1, %c32_i32_45 : i32
        %222 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
        %223 = tt.splat %221 : i32 -> tensor<32xi32>
        %224 = arith.addi %222, %223 : tensor<32xi32>
        %225 = tt.expand_dims %224 {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
        %226 = tt.splat %n_144 : i32 -> tensor<32x1xi32>
        %227 = arith.cmpi slt, %225, %226 : tensor<32x1xi32>
        %cst_46 = arith.constant 0.000000e+00 : bf16
        %228 = tt.broadcast %227 : tensor<32x1xi1> -> tensor<32x64xi1>
        %229 = tt.splat %cst_46 : bf16 -> tensor<32x64xbf16>
        %230 = tt.load %220, %228, %229 : tensor<32x64x!tt.ptr<bf16>>
        %231 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
        %232 = tt.splat %arg21 : i32 -> tensor<64xi32>
        %233 = arith.addi %231, %232 : tensor<64xi32>
        %234 = tt.expand_dims %233 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
        %c64_i32_47 = arith.constant 64 : i32
        %235 = tt.splat %c64_i32_47 : i32 -> tensor<64x1xi32>
        %236 = arith.muli %234, %235 : tensor<64x1xi32>
        %c0_i32_48 = arith.constant 0 : i32
        %237 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
        %238 = tt.splat %c0_i32_48 : i32 -> tensor<64xi32>
        %239 = arith.addi %237, %238 : tensor<64xi32>
        %240 = tt.expand_dims %239 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
        %c1_i32_49 = arith.constant 1 : i32
        %241 = tt.broadcast %236 : tensor<64x1xi32> -> tensor<64x64xi32>
        %242 = tt.broadcast %240 : tensor<1x64xi32> -> tensor<64x64xi32>
        %243 = arith.addi %241, %242 : tensor<64x64xi32>
        %244 = tt.splat %small2_20480_9 : !tt.ptr<bf16> -> tensor<64x64x!tt.ptr<bf16>>
        %245 = tt.addptr %244, %243 : tensor<64x64x!tt.ptr<bf16>>, tensor<64x64xi32>
        %246 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
        %247 = tt.splat %arg21 : i32 -> tensor<64xi32>
        %248 = arith.addi %246, %247 : tensor<64xi32>
        %249 = tt.expand_dims %248 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
        %250 = tt.splat %n_320 : i32 -> tensor<64x1xi32>
        %251 = arith.cmpi slt, %249, %250 : tensor<64x1xi32>
        %cst_50 = arith.constant 0.000000e+00 : bf16
        %252 = tt.broadcast %251 : tensor<64x1xi1> -> tensor<64x64xi1>
        %253 = tt.splat %cst_50 : bf16 -> tensor<64x64xbf16>
        %254 = tt.load %245, %252, %253 : tensor<64x64x!tt.ptr<bf16>>
        %255 = tt.dot %230, %254, %arg22, inputPrecision = tf32 : tensor<32x64xbf16> * tensor<64x64xbf16> -> tensor<32x64xf32>
        scf.yield %255 : tensor<32x64xf32>
      }
      scf.yield %204 : tensor<32x64xf32>
    }
    %c64_i32_3 = arith.constant 64 : i32
    %34 = arith.muli %1, %c64_i32_3 : i32
    %35 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %36 = tt.splat %34 : i32 -> tensor<64xi32>
    %37 = arith.addi %35, %36 : tensor<64xi32>
    %38 = tt.expand_dims %37 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %39 = arith.extsi %38 : tensor<64x1xi32> to tensor<64x1xi64>
    %40 = arith.extsi %n_32 : i32 to i64
    %41 = tt.splat %40 : i64 -> tensor<64x1xi64>
    %42 = arith.muli %39, %41 : tensor<64x1xi64>
    %c32_i32_4 = arith.constant 32 : i32
    %43 = arith.muli %2, %c32_i32_4 : i32
    %44 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
    %45 = tt.splat %43 : i32 -> tensor<32xi32>
    %46 = arith.addi %44, %45 : tensor<32xi32>
    %47 = tt.expand_dims %46 {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
    %c1_i32_5 = arith.constant 1 : i32
    %48 = arith.extsi %47 : tensor<1x32xi32> to tensor<1x32xi64>
    %49 = arith.extsi %c1_i32_5 : i32 to i64
    %50 = tt.broadcast %42 : tensor<64x1xi64> -> tensor<64x32xi64>
    %51 = tt.broadcast %48 : tensor<1x32xi64> -> tensor<64x32xi64>
    %52 = arith.addi %50, %51 : tensor<64x32xi64>
    %53 = tt.splat %small2_10240_12 : !tt.ptr<bf16> -> tensor<64x32x!tt.ptr<bf16>>
    %54 = tt.addptr %53, %52 : tensor<64x32x!tt.ptr<bf16>>, tensor<64x32xi64>
    %55 = tt.load %54 : tensor<64x32x!tt.ptr<bf16>>
    %cst_6 = arith.constant dense<-3.000000e+00> : tensor<32x64xf32>
    %56 = arith.maxnumf %33, %cst_6 : tensor<32x64xf32>
    %cst_7 = arith.constant dense<3.000000e+00> : tensor<32x64xf32>
    %57 = arith.minnumf %56, %cst_7 : tensor<32x64xf32>
    %58 = arith.truncf %57 : tensor<32x64xf32> to tensor<32x64xbf16>
    %cst_8 = arith.constant dense<0.000000e+00> : tensor<64x64xf32>
    %59 = tt.dot %55, %58, %cst_8, inputPrecision = tf32 : tensor<64x32xbf16> * tensor<32x64xbf16> -> tensor<64x64xf32>
    %60 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %61 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %62 = tt.expand_dims %60 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %63 = tt.expand_dims %61 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %64 = tt.broadcast %62 : tensor<64x1xi32> -> tensor<64x64xi32>
    %65 = tt.broadcast %63 : tensor<1x64xi32> -> tensor<64x64xi32>
    %66 = arith.cmpi sge, %64, %65 : tensor<64x64xi32>
    %cst_9 = arith.constant dense<0.000000e+00> : tensor<64x64xf32>
    %67 = arith.mulf %59, %cst_9 : tensor<64x64xf32>
    %68 = arith.select %66, %59, %67 : tensor<64x64xi1>, tensor<64x64xf32>
    %69 = tt.trans %68 {order = array<i32: 1, 0>} : tensor<64x64xf32> -> tensor<64x64xf32>
    %c64_i32_10 = arith.constant 64 : i32
    %70 = arith.muli %1, %c64_i32_10 : i32
    %71 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %72 = tt.splat %70 : i32 -> tensor<64xi32>
    %73 = arith.addi %71, %72 : tensor<64xi32>
    %74 = tt.expand_dims %73 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %75 = tt.splat %n_64 : i32 -> tensor<64x1xi32>
    %76 = arith.muli %74, %75 : tensor<64x1xi32>
    %c64_i32_11 = arith.constant 64 : i32
    %77 = arith.muli %2, %c64_i32_11 : i32
    %78 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %79 = tt.splat %77 : i32 -> tensor<64xi32>
    %80 = arith.addi %78, %79 : tensor<64xi32>
    %81 = tt.expand_dims %80 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %c1_i32_12 = arith.constant 1 : i32
    %82 = tt.broadcast %76 : tensor<64x1xi32> -> tensor<64x64xi32>
    %83 = tt.broadcast %81 : tensor<1x64xi32> -> tensor<64x64xi32>
    %84 = arith.addi %82, %83 : tensor<64x64xi32>
    %85 = tt.splat %small2_17024_13 : !tt.ptr<bf16> -> tensor<64x64x!tt.ptr<bf16>>
    %86 = tt.addptr %85, %84 : tensor<64x64x!tt.ptr<bf16>>, tensor<64x64xi32>
    %c64_i32_13 = arith.constant 64 : i32
    %87 = arith.muli %1, %c64_i32_13 : i32
    %88 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %89 = tt.splat %87 : i32 -> tensor<64xi32>
    %90 = arith.addi %88, %89 : tensor<64xi32>
    %91 = tt.expand_dims %90 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %92 = tt.splat %n_266 : i32 -> tensor<64x1xi32>
    %93 = arith.cmpi slt, %91, %92 : tensor<64x1xi32>
    %cst_14 = arith.constant 0.000000e+00 : bf16
    %94 = tt.broadcast %93 : tensor<64x1xi1> -> tensor<64x64xi1>
    %95 = tt.splat %cst_14 : bf16 -> tensor<64x64xbf16>
    %96 = tt.load %86, %94, %95 : tensor<64x64x!tt.ptr<bf16>>
    %cst_15 = arith.constant dense<-3.000000e+00> : tensor<64x64xf32>
    %97 = arith.maxnumf %69, %cst_15 : tensor<64x64xf32>
    %cst_16 = arith.constant dense<3.000000e+00> : tensor<64x64xf32>
    %98 = arith.minnumf %97, %cst_16 : tensor<64x64xf32>
    %99 = arith.truncf %98 : tensor<64x64xf32> to tensor<64x64xbf16>
    %cst_17 = arith.constant dense<0.000000e+00> : tensor<64x64xf32>
    %100 = tt.dot %96, %99, %cst_17, inputPrecision = tf32 : tensor<64x64xbf16> * tensor<64x64xbf16> -> tensor<64x64xf32>
    %101 = tt.trans %100 {order = array<i32: 1, 0>} : tensor<64x64xf32> -> tensor<64x64xf32>
    %c64_i32_18 = arith.constant 64 : i32
    %c1_i32_19 = arith.constant 1 : i32
    %102 = arith.extsi %n_64 : i32 to i64
    %103 = arith.extsi %c1_i32_19 : i32 to i64
    %104 = arith.extsi %n_304 : i32 to i64
    %105 = arith.extsi %c64_i32_18 : i32 to i64
    %c64_i32_20 = arith.constant 64 : i32
    %106 = arith.muli %1, %c64_i32_20 : i32
    %c64_i32_21 = arith.constant 64 : i32
    %107 = arith.muli %2, %c64_i32_21 : i32
    %108 = tt.make_tensor_ptr %small2_19456_15, [%104, %105], [%102, %103], [%106, %107] {order = array<i32: 1, 0>} : <tensor<64x64xbf16>>
    %109 = tt.load %108 {boundaryCheck = array<i32: 0>, padding = 1 : i32} : !tt.ptr<tensor<64x64xbf16>>
    %cst_22 = arith.constant dense<-3.000000e+00> : tensor<64x64xf32>
    %110 = arith.maxnumf %101, %cst_22 : tensor<64x64xf32>
    %cst_23 = arith.constant dense<3.000000e+00> : tensor<64x64xf32>
    %111 = arith.minnumf %110, %cst_23 : tensor<64x64xf32>
    %112 = arith.truncf %111 : tensor<64x64xf32> to tensor<64x64xbf16>
    %113 = tt.dot %109, %112, %100, inputPrecision = tf32 : tensor<64x64xbf16> * tensor<64x64xbf16> -> tensor<64x64xf32>
    %114 = tt.trans %113 {order = array<i32: 1, 0>} : tensor<64x64xf32> -> tensor<64x64xf32>
    %cst_24 = arith.constant dense<-3.000000e+00> : tensor<64x64xf32>
    %115 = arith.maxnumf %114, %cst_24 : tensor<64x64xf32>
    %cst_25 = arith.constant dense<3.000000e+00> : tensor<64x64xf32>
    %116 = arith.minnumf %115, %cst_25 : tensor<64x64xf32>
    %117 = arith.truncf %116 : tensor<64x64xf32> to tensor<64x64xbf16>
    %cst_26 = arith.constant dense<-3.000000e+00> : tensor<64x64xf32>
    %118 = arith.maxnumf %100, %cst_26 : tensor<64x64xf32>
    %cst_27 = arith.constant dense<3.000000e+00> : tensor<64x64xf32>
    %119 = arith.minnumf %118, %cst_27 : tensor<64x64xf32>
    %120 = arith.truncf %119 : tensor<64x64xf32> to tensor<64x64xbf16>
    %121 = tt.dot %117, %120, %68, inputPrecision = tf32 : tensor<64x64xbf16> * tensor<64x64xbf16> -> tensor<64x64xf32>
    %c64_i32_28 = arith.constant 64 : i32
    %122 = arith.muli %1, %c64_i32_28 : i32
    %123 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %124 = tt.splat %122 : i32 -> tensor<64xi32>
    %125 = arith.addi %123, %124 : tensor<64xi32>
    %126 = tt.expand_dims %125 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %c16_i32 = arith.constant 16 : i32
    %127 = tt.splat %c16_i32 : i32 -> tensor<64x1xi32>
    %128 = arith.muli %126, %127 : tensor<64x1xi32>
    %c64_i32_29 = arith.constant 64 : i32
    %129 = arith.muli %2, %c64_i32_29 : i32
    %130 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %131 = tt.splat %129 : i32 -> tensor<64xi32>
    %132 = arith.addi %130, %131 : tensor<64xi32>
    %133 = tt.expand_dims %132 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %c1_i32_30 = arith.constant 1 : i32
    %134 = tt.broadcast %128 : tensor<64x1xi32> -> tensor<64x64xi32>
    %135 = tt.broadcast %133 : tensor<1x64xi32> -> tensor<64x64xi32>
    %136 = arith.addi %134, %135 : tensor<64x64xi32>
    %137 = tt.splat %small2_5120_18 : !tt.ptr<bf16> -> tensor<64x64x!tt.ptr<bf16>>
    %138 = tt.addptr %137, %136 : tensor<64x64x!tt.ptr<bf16>>, tensor<64x64xi32>
    %c64_i32_31 = arith.constant 64 : i32
    %139 = arith.muli %2, %c64_i32_31 : i32
    %140 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %141 = tt.splat %139 : i32 -> tensor<64xi32>
    %142 = arith.addi %140, %141 : tensor<64xi32>
    %143 = tt.expand_dims %142 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %144 = tt.splat %n_16 : i32 -> tensor<1x64xi32>
    %145 = arith.cmpi slt, %143, %144 : tensor<1x64xi32>
    %cst_32 = arith.constant 0.000000e+00 : bf16
    %146 = tt.broadcast %145 : tensor<1x64xi1> -> tensor<64x64xi1>
    %147 = tt.splat %cst_32 : bf16 -> tensor<64x64xbf16>
    %148 = tt.load %138, %146, %147 : tensor<64x64x!tt.ptr<bf16>>
    %cst_33 = arith.constant dense<-3.000000e+00> : tensor<64x64xf32>
    %149 = arith.maxnumf %121, %cst_33 : tensor<64x64xf32>
    %cst_34 = arith.constant dense<3.000000e+00> : tensor<64x64xf32>
    %150 = arith.minnumf %149, %cst_34 : tensor<64x64xf32>
    %151 = arith.truncf %150 : tensor<64x64xf32> to tensor<64x64xbf16>
    %152 = tt.dot %148, %151, %113, inputPrecision = tf32 : tensor<64x64xbf16> * tensor<64x64xbf16> -> tensor<64x64xf32>
    %153 = arith.truncf %152 : tensor<64x64xf32> to tensor<64x64xbf16>
    %154 = tt.get_program_id x {fuzz.ptx} : i32
    %c64_i32_35 = arith.constant 64 : i32
    %155 = arith.muli %154, %c64_i32_35 : i32
    %156 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %157 = tt.splat %155 : i32 -> tensor<64xi32>
    %158 = arith.addi %156, %157 : tensor<64xi32>
    %159 = tt.expand_dims %158 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %160 = arith.extsi %159 : tensor<64x1xi32> to tensor<64x1xi64>
    %161 = arith.extsi %n_16 : i32 to i64
    %162 = tt.splat %161 : i64 -> tensor<64x1xi64>
    %163 = arith.muli %160, %162 : tensor<64x1xi64>
    %164 = tt.get_program_id y {fuzz.ptx} : i32
    %c64_i32_36 = arith.constant 64 : i32
    %165 = arith.muli %164, %c64_i32_36 : i32
    %166 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %167 = tt.splat %165 : i32 -> tensor<64xi32>
    %168 = arith.addi %166, %167 : tensor<64xi32>
    %169 = tt.expand_dims %168 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %c1_i32_37 = arith.constant 1 : i32
    %170 = arith.extsi %169 : tensor<1x64xi32> to tensor<1x64xi64>
    %171 = arith.extsi %c1_i32_37 : i32 to i64
    %172 = tt.splat %small1_4352_19 : !tt.ptr<bf16> -> tensor<64x1x!tt.ptr<bf16>>
    %173 = tt.addptr %172, %163 : tensor<64x1x!tt.ptr<bf16>>, tensor<64x1xi64>
    %174 = tt.broadcast %173 : tensor<64x1x!tt.ptr<bf16>> -> tensor<64x64x!tt.ptr<bf16>>
    %175 = tt.broadcast %170 : tensor<1x64xi64> -> tensor<64x64xi64>
    %176 = tt.addptr %174, %175 : tensor<64x64x!tt.ptr<bf16>>, tensor<64x64xi64>
    %177 = tt.get_program_id x {fuzz.ptx} : i32
    %c64_i32_38 = arith.constant 64 : i32
    %178 = arith.muli %177, %c64_i32_38 : i32
    %179 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %180 = tt.splat %178 : i32 -> tensor<64xi32>
    %181 = arith.addi %179, %180 : tensor<64xi32>
    %182 = tt.expand_dims %181 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %183 = tt.splat %n_272 : i32 -> tensor<64x1xi32>
    %184 = arith.cmpi slt, %182, %183 : tensor<64x1xi32>
    %185 = tt.get_program_id y {fuzz.ptx} : i32
    %c64_i32_39 = arith.constant 64 : i32
    %186 = arith.muli %185, %c64_i32_39 : i32
    %187 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %188 = tt.splat %186 : i32 -> tensor<64xi32>
    %189 = arith.addi %187, %188 : tensor<64xi32>
    %190 = tt.expand_dims %189 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %191 = tt.splat %n_16 : i32 -> tensor<1x64xi32>
    %192 = arith.cmpi slt, %190, %191 : tensor<1x64xi32>
    %193 = tt.broadcast %184 : tensor<64x1xi1> -> tensor<64x64xi1>
    %194 = tt.broadcast %192 : tensor<1x64xi1> -> tensor<64x64xi1>
    %195 = arith.andi %193, %194 : tensor<64x64xi1>
    tt.store %176, %153, %195 : tensor<64x64x!tt.ptr<bf16>>
    tt.return
  }
}
