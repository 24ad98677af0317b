// A layout conversion after a masked load was emitted later than its barriers had been planned for.
// fuzz: {"target": "sim:sm_100", "grid": [1, 1, 1], "num_warps": 2, "num_stages": 1, "num_ctas": 1, "first_passes": [], "disabled": ["remove-layout-conversions", "accelerate-matmul"], "last_passes": [], "enabled": [], "layout_seed": 0}
module {
  tt.func public @kernel(%small3_2541_0: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %small3_512_5: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %small1_4608_35: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
    %cst = arith.constant dense<1> : tensor<512xi32>
    %cst_0 = arith.constant dense<1.000000e+00> : tensor<32x32xf32>
    %0 = tt.make_range {end = 512 : i32, start = 0 : i32} : tensor<512xi32>
    %1 = tt.splat %small3_2541_0 : !tt.ptr<i32> -> tensor<512x!tt.ptr<i32>>
    %2 = tt.addptr %1, %0 : tensor<512x!tt.ptr<i32>>, tensor<512xi32>
    %3 = arith.cmpi slt, %0, %cst : tensor<512xi32>
    %4 = tt.load %2, %3, %cst : tensor<512x!tt.ptr<i32>>
    %5 = arith.cmpi sgt, %4, %cst : tensor<512xi32>
    %6 = tt.splat %small3_512_5 : !tt.ptr<f64> -> tensor<512x!tt.ptr<f64>>
    %7 = tt.addptr %6, %0 : tensor<512x!tt.ptr<f64>>, tensor<512xi32>
    %8 = tt.load %7 : tensor<512x!tt.ptr<f64>>
    %9 = arith.cmpf oeq, %8, %8 : tensor<512xf64>
    %10 = arith.andi %5, %9 : tensor<512xi1>
    %11 = "tt.reduce"(%10) <{axis = 0 : i32}> ({
    ^bb0(%arg3: i1, %arg4: i1):
      tt.reduce.return %arg3 : i1
    }) : (tensor<512xi1>) -> i1
    cf.cond_br %11, ^bb1, ^bb2
  ^bb1:  // pred: ^bb0
    tt.return
  ^bb2:  // pred: ^bb0
    %12 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
    %13 = tt.expand_dims %12 {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
    %14 = tt.broadcast %13 : tensor<32x1xi32> -> tensor<32x32xi32>
    %15 = tt.splat %small1_4608_35 : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
    %16 = tt.addptr %15, %14 : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
    tt.store %16, %cst_0 : tensor<32x32x!tt.ptr<f32>>
    tt.return
  }
}
