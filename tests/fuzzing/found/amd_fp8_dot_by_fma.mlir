// fuzz: {"target": "sim:gfx942", "grid": [1, 1, 1], "num_warps": 4, "num_stages": 1, "num_ctas": 1, "first_passes": [], "disabled": ["accelerate-matmul"], "last_passes": [], "enabled": [], "layout_seed": 0}
module {
  tt.func public @kernel(%small7_570_20: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
    %cst = arith.constant dense<1.000000e+00> : tensor<2x1x2xf8E4M3FN>
    %cst_0 = arith.constant dense<1.000000e+00> : tensor<2x2x128xf8E4M3FN>
    %cst_49 = arith.constant dense<0.000000e+00> : tensor<2x1x128xf32>
    %0 = tt.dot %cst, %cst_0, %cst_49, inputPrecision = tf32 : tensor<2x1x2xf8E4M3FN> * tensor<2x2x128xf8E4M3FN> -> tensor<2x1x128xf32>
    %1 = tt.splat %small7_570_20 : !tt.ptr<f32> -> tensor<2x1x128x!tt.ptr<f32>>
    %cst_1 = arith.constant dense<true> : tensor<2x1x128xi1>
    %2 = tt.atomic_rmw fadd, relaxed, gpu, %1, %0, %cst_1 : (tensor<2x1x128x!tt.ptr<f32>>, tensor<2x1x128xf32>, tensor<2x1x128xi1>) -> tensor<2x1x128xf32>
    tt.return
  }
}
