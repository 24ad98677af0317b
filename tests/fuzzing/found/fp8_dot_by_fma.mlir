// An fp8 dot that is not put on tensor cores is done by FMA.
// fuzz: {"target": "sim:sm_90", "grid": [1, 1, 1], "num_warps": 4, "num_stages": 1, "disabled": ["accelerate-matmul"]}
module {
  tt.func public @kernel(%n_64: i32, %small2_2048_1: !tt.ptr<f8E4M3FN> {tt.divisibility = 16 : i32}, %small1_2048_2: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
    %c0 = arith.constant 0 : i32
    %c32 = arith.constant 32 : i32
    %pitch = arith.constant 32 : i64
    %unit = arith.constant 1 : i64
    %zeros = arith.constant dense<0.0> : tensor<64x32xf32>
    %ones = arith.constant dense<1.0> : tensor<64x32xf8E4M3FN>
    %in = tt.make_tensor_descriptor %small2_2048_1, [%n_64, %c32], [%pitch, %unit] : <f8E4M3FN>, <tensor<32x32xf8E4M3FN>>
    %out = tt.make_tensor_descriptor %small1_2048_2, [%n_64, %c32], [%pitch, %unit] : <f32>, <tensor<64x32xf32>>
    %sum = scf.for %k = %c0 to %n_64 step %c32 iter_args(%partial = %zeros) -> (tensor<64x32xf32>) : i32 {
      %b = tt.descriptor_load %in[%k, %c0] : !tt.tensordesc<tensor<32x32xf8E4M3FN>> -> tensor<32x32xf8E4M3FN>
      %next = tt.dot %ones, %b, %partial : tensor<64x32xf8E4M3FN> * tensor<32x32xf8E4M3FN> -> tensor<64x32xf32>
      scf.yield %next : tensor<64x32xf32>
    }
    tt.descriptor_store %out[%c0, %c0], %sum : !tt.tensordesc<tensor<64x32xf32>>, tensor<64x32xf32>
    tt.return
  }
}
