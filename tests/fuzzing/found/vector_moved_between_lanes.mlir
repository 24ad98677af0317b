// fuzz: {"target": "sim:gfx942", "grid": [1, 1, 1], "num_warps": 2, "num_stages": 1, "num_ctas": 1, "first_passes": [], "disabled": [], "last_passes": [], "enabled": [], "layout_seed": 0}
module {
  tt.func public @kernel(%any_5120_6: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %small1_4096_20: !tt.ptr<i64> {tt.divisibility = 16 : i32}) {
    %0 = tt.splat %any_5120_6 : !tt.ptr<i32> -> tensor<2x512x1x!tt.ptr<i32>>
    %1 = tt.load %0 : tensor<2x512x1x!tt.ptr<i32>>
    %2 = "tt.reduce"(%1) <{axis = 0 : i32}> ({
    ^bb0(%arg2: i32, %arg3: i32):
      tt.reduce.return %arg2 : i32
    }) : (tensor<2x512x1xi32>) -> tensor<512x1xi32>
    %3 = arith.sitofp %2 : tensor<512x1xi32> to tensor<512x1xbf16>
    %4 = tt.expand_dims %3 {axis = 0 : i32} : tensor<512x1xbf16> -> tensor<1x512x1xbf16>
    %5 = "tt.scan"(%4) <{axis = 1 : i32, reverse = false}> ({
    ^bb0(%arg2: bf16, %arg3: bf16):
      tt.scan.return %arg2 : bf16
    }) : (tensor<1x512x1xbf16>) -> tensor<1x512x1xbf16>
    %6 = tt.trans %5 {order = array<i32: 1, 2, 0>} : tensor<1x512x1xbf16> -> tensor<512x1x1xbf16>
    %7 = "tt.reduce"(%6) <{axis = 2 : i32}> ({
    ^bb0(%arg2: bf16, %arg3: bf16):
      tt.reduce.return %arg2 : bf16
    }) : (tensor<512x1x1xbf16>) -> tensor<512x1xbf16>
    %8 = tt.reshape %7 : tensor<512x1xbf16> -> tensor<512xbf16>
    %9 = "tt.reduce"(%8) <{axis = 0 : i32}> ({
    ^bb0(%arg2: bf16, %arg3: bf16):
      tt.reduce.return %arg2 : bf16
    }) : (tensor<512xbf16>) -> bf16
    %10 = arith.fptosi %9 : bf16 to i32
    %c1_i32 = arith.constant 1 : i32
    %11 = arith.cmpi sge, %10, %c1_i32 : i32
    scf.if %11 {
      %cst = arith.constant dense<1> : tensor<64x64xi64>
      %12 = tt.splat %small1_4096_20 : !tt.ptr<i64> -> tensor<64x64x!tt.ptr<i64>>
      tt.store %12, %cst : tensor<64x64x!tt.ptr<i64>>
    }
    tt.return
  }
}
