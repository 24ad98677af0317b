// A loop whose only descriptor tile is too small for a ring gives a producer nothing to do.
// fuzz: {"target": "sim:sm_90", "grid": [1, 1, 1], "num_warps": 4, "num_stages": 3}
module {
  tt.func public @kernel(%n_128: i32, %small2_4096_1: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %small1_2048_2: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
    %c0 = arith.constant 0 : i32
    %c32 = arith.constant 32 : i32
    %pitch = arith.constant 32 : i64
    %unit = arith.constant 1 : i64
    %zeros = arith.constant dense<0.0> : tensor<64x32xf32>
    %tiles = tt.make_tensor_descriptor %small2_4096_1, [%n_128, %c32], [%pitch, %unit] : <f16>, <tensor<32x32xf16>>
    %rows = tt.make_tensor_descriptor %small2_4096_1, [%n_128, %c32], [%pitch, %unit] : <f16>, <tensor<1x32xf16>>
    %out = tt.make_tensor_descriptor %small1_2048_2, [%n_128, %c32], [%pitch, %unit] : <f32>, <tensor<64x32xf32>>
    %sum = scf.for %k = %c0 to %n_128 step %c32 iter_args(%partial = %zeros) -> (tensor<64x32xf32>) : i32 {
      %row = tt.descriptor_load %rows[%k, %c0] : !tt.tensordesc<tensor<1x32xf16>> -> tensor<1x32xf16>
      %a = tt.broadcast %row : tensor<1x32xf16> -> tensor<64x32xf16>
      %b = arith.constant dense<1.0> : tensor<32x32xf16>
      %next = tt.dot %a, %b, %partial : tensor<64x32xf16> * tensor<32x32xf16> -> tensor<64x32xf32>
      scf.yield %next : tensor<64x32xf32>
    }
    tt.descriptor_store %out[%c0, %c0], %sum : !tt.tensordesc<tensor<64x32xf32>>, tensor<64x32xf32>
    tt.return
  }
}
