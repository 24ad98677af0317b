// fuzz: {"target": "sim:sm_90", "grid": [3, 1, 1], "num_warps": 8, "num_stages": 3, "num_ctas": 1, "first_passes": [], "disabled": [], "last_passes": [], "enabled": ["multicast-loads", "gather-tiles", "pair-programs"], "layout_seed": 0}
module {
  tt.func public @kernel(%n_3: i32, %shuffled64_128_1: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %n_64: i32 {tt.divisibility = 16 : i32}, %index128_1_3: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %index2_1_4: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %n_256: i32 {tt.divisibility = 16 : i32}, %small2_20480_6: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n_80: i32 {tt.divisibility = 16 : i32}, %small2_294912_8: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n_1152: i32 {tt.divisibility = 16 : i32}, %small1_147456_10: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
    %0 = tt.get_program_id x : i32
    %1 = tt.get_program_id y : i32
    %2 = tt.get_program_id z : i32
    %c1_i32 = arith.constant 1 : i32
    %3 = arith.divsi %0, %c1_i32 : i32
    %4 = arith.remsi %0, %c1_i32 : i32
    %5 = arith.divsi %3, %n_3 : i32
    %c1_i32_0 = arith.constant 1 : i32
    %6 = arith.muli %5, %c1_i32_0 : i32
    %7 = arith.remsi %3, %n_3 : i32
    %c1_i32_1 = arith.constant 1 : i32
    %8 = arith.remsi %7, %c1_i32_1 : i32
    %9 = arith.addi %6, %8 : i32
    %10 = arith.remsi %3, %n_3 : i32
    %c1_i32_2 = arith.constant 1 : i32
    %11 = arith.divsi %10, %c1_i32_2 : i32
    %12 = tt.make_range {end = 128 : i32, start = 0 : i32} : tensor<128xi32>
    %c128_i32 = arith.constant 128 : i32
    %13 = arith.muli %9, %c128_i32 : i32
    %14 = tt.splat %13 : i32 -> tensor<128xi32>
    %15 = arith.addi %12, %14 : tensor<128xi32>
    %16 = tt.splat %shuffled64_128_1 : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
    %17 = tt.addptr %16, %15 : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
    %18 = tt.load %17 : tensor<128x!tt.ptr<i32>>
    %19 = tt.splat %n_64 : i32 -> tensor<128xi32>
    %20 = arith.cmpi slt, %18, %19 : tensor<128xi32>
    %21 = tt.make_range {end = 128 : i32, start = 0 : i32} : tensor<128xi32>
    %22 = tt.addptr %index128_1_3, %9 : !tt.ptr<i32>, i32
    %23 = tt.load %22 : !tt.ptr<i32>
    %24 = tt.splat %23 : i32 -> tensor<128xi32>
    %25 = arith.cmpi slt, %21, %24 : tensor<128xi32>
    %26 = arith.andi %20, %25 : tensor<128xi1>
    %27 = tt.addptr %index2_1_4, %9 : !tt.ptr<i32>, i32
    %28 = tt.load %27 : !tt.ptr<i32>
    %cst = arith.constant dense<0.000000e+00> : tensor<128x128xf32>
    %c0_i32 = arith.constant 0 : i32
    %c1_i32_3 = arith.constant 1 : i32
    %29 = arith.addi %3, %c1_i32_3 : i32
    %c64_i32 = arith.constant 64 : i32
    %30 = arith.muli %29, %c64_i32 : i32
    %31 = arith.minsi %30, %n_256 : i32
    %32:2 = scf.while (%arg11 = %c0_i32, %arg12 = %cst) : (i32, tensor<128x128xf32>) -> (i32, tensor<128x128xf32>) {
      %53 = arith.cmpi slt, %arg11, %31 : i32
      scf.condition(%53) %arg11, %arg12 : i32, tensor<128x128xf32>
    } do {
    ^bb0(%arg11: i32, %arg12: tensor<128x128xf32>):
      %53 = tt.expand_dims %18 {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
      %c256_i32 = arith.constant 256 : i32
      %54 = tt.splat %c256_i32 : i32 -> tensor<128x1xi32>
      %55 = arith.muli %53, %54 : tensor<128x1xi32>
      %56 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
      %57 = tt.splat %arg11 : i32 -> tensor<64xi32>
      %58 = arith.addi %56, %57 : tensor<64xi32>
      %59 = tt.expand_dims %58 {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
      %c1_i32_7 = arith.constant 1 : i32
      %60 = tt.broadcast %55 : tensor<128x1xi32> -> tensor<128x64xi32>
      %61 = tt.broadcast %59 : tensor<1x64xi32> -> tensor<128x64xi32>
      %62 = arith.addi %60, %61 : tensor<128x64xi32>
      %63 = tt.splat %small2_20480_6 : !tt.ptr<f16> -> tensor<128x64x!tt.ptr<f16>>
      %64 = tt.addptr %63, %62 : tensor<128x64x!tt.ptr<f16>>, tensor<128x64xi32>
      %65 = tt.expand_dims %26 {axis = 1 : i32} : tensor<128xi1> -> tensor<128x1xi1>
      %66 = tt.expand_dims %18 {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
      %67 = tt.splat %n_80 : i32 -> tensor<128x1xi32>
      %68 = arith.cmpi slt, %66, %67 : tensor<128x1xi32>
      %69 = arith.andi %65, %68 : tensor<128x1xi1>
      %cst_8 = arith.constant 0.000000e+00 : f16
      %70 = tt.broadcast %69 : tensor<128x1xi1> -> tensor<128x64xi1>
      %71 = tt.splat %cst_8 : f16 -> tensor<128x64xf16>
      %72 = tt.load %64, %70, %71 : tensor<128x64x!tt.ptr<f16>>
      %c256_i32_9 = arith.constant 256 : i32
      %73 = arith.muli %28, %c256_i32_9 : i32
      %74 = arith.addi %arg11, %73 : i32
      %75 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
      %76 = tt.splat %74 : i32 -> tensor<64xi32>
      %77 = arith.addi %75, %76 : tensor<64xi32>
      %78 = tt.expand_dims %77 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
      %c1_i32_10 = arith.constant 1 : i32
      %c128_i32_11 = arith.constant 128 : i32
      %79 = arith.muli %11, %c128_i32_11 : i32
      %c384_i32_12 = arith.constant 384 : i32
      %80 = arith.muli %4, %c384_i32_12 : i32
      %81 = arith.addi %79, %80 : i32
      %82 = tt.make_range {end = 128 : i32, start = 0 : i32} : tensor<128xi32>
      %83 = tt.splat %81 : i32 -> tensor<128xi32>
      %84 = arith.addi %82, %83 : tensor<128xi32>
      %85 = tt.expand_dims %84 {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
      %c768_i32 = arith.constant 768 : i32
      %86 = tt.splat %c768_i32 : i32 -> tensor<1x128xi32>
      %87 = arith.muli %85, %86 : tensor<1x128xi32>
      %88 = tt.broadcast %78 : tensor<64x1xi32> -> tensor<64x128xi32>
      %89 = tt.broadcast %87 : tensor<1x128xi32> -> tensor<64x128xi32>
      %90 = arith.addi %88, %89 : tensor<64x128xi32>
      %91 = tt.splat %small2_294912_8 : !tt.ptr<f16> -> tensor<64x128x!tt.ptr<f16>>
      %92 = tt.addptr %91, %90 : tensor<64x128x!tt.ptr<f16>>, tensor<64x128xi32>
      %93 = tt.load %92 : tensor<64x128x!tt.ptr<f16>>
      %94 = tt.dot %72, %93, %arg12, inputPrecision = tf32 : tensor<128x64xf16> * tensor<64x128xf16> -> tensor<128x128xf32>
      %c64_i32_13 = arith.constant 64 : i32
      %95 = arith.addi %arg11, %c64_i32_13 : i32
      scf.yield %95, %94 : i32, tensor<128x128xf32>
    }
    %33 = arith.truncf %32#1 : tensor<128x128xf32> to tensor<128x128xf16>
    %34 = tt.expand_dims %18 {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
    %35 = tt.splat %n_1152 : i32 -> tensor<128x1xi32>
    %36 = arith.muli %34, %35 : tensor<128x1xi32>
    %c128_i32_4 = arith.constant 128 : i32
    %37 = arith.muli %11, %c128_i32_4 : i32
    %c384_i32 = arith.constant 384 : i32
    %38 = arith.muli %4, %c384_i32 : i32
    %c384_i32_5 = arith.constant 384 : i32
    %39 = arith.muli %3, %c384_i32_5 : i32
    %40 = arith.addi %37, %38 : i32
    %41 = arith.addi %40, %39 : i32
    %42 = tt.make_range {end = 128 : i32, start = 0 : i32} : tensor<128xi32>
    %43 = tt.splat %41 : i32 -> tensor<128xi32>
    %44 = arith.addi %42, %43 : tensor<128xi32>
    %45 = tt.expand_dims %44 {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
    %c1_i32_6 = arith.constant 1 : i32
    %46 = tt.broadcast %36 : tensor<128x1xi32> -> tensor<128x128xi32>
    %47 = tt.broadcast %45 : tensor<1x128xi32> -> tensor<128x128xi32>
    %48 = arith.addi %46, %47 : tensor<128x128xi32>
    %49 = tt.splat %small1_147456_10 : !tt.ptr<f16> -> tensor<128x128x!tt.ptr<f16>>
    %50 = tt.addptr %49, %48 : tensor<128x128x!tt.ptr<f16>>, tensor<128x128xi32>
    %51 = tt.expand_dims %26 {axis = 1 : i32} : tensor<128xi1> -> tensor<128x1xi1>
    %52 = tt.broadcast %51 : tensor<128x1xi1> -> tensor<128x128xi1>
    tt.store %50, %33, %52 : tensor<128x128x!tt.ptr<f16>>
    tt.return
  }
}
