// fuzz: {"target": "sim:gfx942", "grid": [1, 1, 1], "num_warps": 16, "num_stages": 1, "num_ctas": 1, "first_passes": [], "disabled": [], "last_passes": [], "enabled": [], "layout_seed": 0}
module {
  tt.func public @kernel(%any_49_0: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %any_2_2: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %small1_16_4: !tt.ptr<i8>) {
    %0 = tt.splat %any_49_0 : !tt.ptr<i64> -> tensor<1x1x!tt.ptr<i64>>
    %1 = tt.load %0 : tensor<1x1x!tt.ptr<i64>>
    %2 = tt.splat %any_2_2 : !tt.ptr<f64> -> tensor<1x1x!tt.ptr<f64>>
    %3 = tt.load %2 : tensor<1x1x!tt.ptr<f64>>
    %4 = tt.bitcast %3 : tensor<1x1xf64> -> tensor<1x1xi64>
    %5 = tt.mulhiui %1, %4 : tensor<1x1xi64>
    %cst = arith.constant dense<1> : tensor<1x1xi64>
    %6 = arith.cmpi uge, %5, %cst : tensor<1x1xi64>
    %cst_0 = arith.constant dense<1> : tensor<1x1xi8>
    %cst_5 = arith.constant dense<16> : tensor<1x1xi8>
    %7 = arith.select %6, %cst_0, %cst_5 : tensor<1x1xi1>, tensor<1x1xi8>
    %8 = tt.splat %small1_16_4 : !tt.ptr<i8> -> tensor<1x1x!tt.ptr<i8>>
    tt.store %8, %7 : tensor<1x1x!tt.ptr<i8>>
    tt.return
  }
}
