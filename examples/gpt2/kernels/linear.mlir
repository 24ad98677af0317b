// out = x @ weight + bias, then GELU or + residual. Grid: (rows / BM, N / BN).
// The weight is [K, N] for a layer, and [N, K] for the logits: only its view's dim_map differs.
// BIAS, GELU and RESIDUAL are constants, so the branches that they rule out are not compiled.
!x = tensor_view<?x${K}x$T, strides=[$K,1]>
!weight = tensor_view<${WEIGHT_ROWS}x${WEIGHT_COLUMNS}x$T, strides=[$WEIGHT_COLUMNS,1]>
!bias = tensor_view<1x${N}x$T, strides=[$N,1]>
!out = tensor_view<?x${N}x$T, strides=[$N,1]>
!x_tiles = partition_view<tile=(${BM}x$BK), padding_value = zero, !x>
!weight_tiles = partition_view<tile=(${BK}x$BN), !weight, dim_map=$DIM_MAP>
!bias_tiles = partition_view<tile=(1x$BN), !bias>
!out_tiles = partition_view<tile=(${BM}x$BN), !out>
!sum = tile<${BM}x${BN}xf32>
!stored = tile<${BM}x${BN}x$T>
!pointer = tile<ptr<$T>>
entry @linear(%x: !pointer, %weight: !pointer, %bias: !pointer, %residual: !pointer, %out: !pointer, %rows: tile<i32>)
    optimization_hints=<default = {num_worker_warps_per_cta = $WARPS}> {
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %x16 = assume div_by<16>, %x : !pointer
  %weight16 = assume div_by<16>, %weight : !pointer
  %bias16 = assume div_by<16>, %bias : !pointer
  %residual16 = assume div_by<16>, %residual : !pointer
  %out16 = assume div_by<16>, %out : !pointer
  %x_view = make_tensor_view %x16, shape = [%rows, $K], strides = [$K, 1] : tile<i32> -> !x
  %weight_view = make_tensor_view %weight16, shape = [$WEIGHT_ROWS, $WEIGHT_COLUMNS], strides = [$WEIGHT_COLUMNS, 1] : !weight
  %bias_view = make_tensor_view %bias16, shape = [1, $N], strides = [$N, 1] : !bias
  %residual_view = make_tensor_view %residual16, shape = [%rows, $N], strides = [$N, 1] : tile<i32> -> !out
  %out_view = make_tensor_view %out16, shape = [%rows, $N], strides = [$N, 1] : tile<i32> -> !out
  %x_tiles = make_partition_view %x_view : !x_tiles
  %weight_tiles = make_partition_view %weight_view : !weight_tiles
  %bias_tiles = make_partition_view %bias_view : !bias_tiles
  %residual_tiles = make_partition_view %residual_view : !out_tiles
  %out_tiles = make_partition_view %out_view : !out_tiles

  %count:2 = get_index_space_shape %x_tiles : !x_tiles -> tile<i32>
  %empty = constant <f32: 0.0> : !sum
  %product = for %k in (%zero to %count#1, step %one) : tile<i32> iter_values(%partial = %empty) -> (!sum) {
    %left, %t0 = load_view_tko weak %x_tiles[%i, %k] : !x_tiles, tile<i32> -> tile<${BM}x${BK}x$T>, token
    %right, %t1 = load_view_tko weak %weight_tiles[%k, %j] optimization_hints = <default = {latency = $LATENCY}>
        : !weight_tiles, tile<i32> -> tile<${BK}x${BN}x$T>, token
    %next = mmaf %left, %right, %partial : tile<${BM}x${BK}x$T>, tile<${BK}x${BN}x$T>, !sum
    continue %next : !sum
  }

  %has_bias = constant <i1: $BIAS> : tile<i1>
  %biased = if %has_bias -> (!sum) {
    %row, %t2 = load_view_tko weak %bias_tiles[%zero, %j] : !bias_tiles, tile<i32> -> tile<1x${BN}x$T>, token
    %wide_row = ftof %row : tile<1x${BN}x$T> -> tile<1x${BN}xf32>
    %biases = broadcast %wide_row : tile<1x${BN}xf32> -> !sum
    %total = addf %product, %biases : !sum
    yield %total : !sum
  } else {
    yield %product : !sum
  }

  // x * (1 + tanh(u)) / 2 is x / (1 + exp(-2u)), where u = sqrt(2 / pi) * (x + 0.044715 * x^3).
  %has_gelu = constant <i1: $GELU> : tile<i1>
  %activated = if %has_gelu -> (!sum) {
    %linear_factor = constant <f32: -2.3022081981443252> : !sum
    %cubic_factor = constant <f32: -0.1029432395800235> : !sum
    %ones = constant <f32: 1.0> : !sum
    %square = mulf %biased, %biased : !sum
    %factor = fma %square, %cubic_factor, %linear_factor : !sum
    %exponent = mulf %factor, %biased : !sum
    %power = exp2 %exponent : !sum
    %divisor = addf %power, %ones : !sum
    %gelu = divf %biased, %divisor rounding<approx> : !sum
    yield %gelu : !sum
  } else {
    yield %biased : !sum
  }

  %rounded = ftof %activated : !sum -> !stored
  %has_residual = constant <i1: $RESIDUAL> : tile<i1>
  %result = if %has_residual -> (!stored) {
    %earlier, %t3 = load_view_tko weak %residual_tiles[%i, %j] : !out_tiles, tile<i32> -> !stored, token
    %total = addf %rounded, %earlier : !stored
    yield %total : !stored
  } else {
    yield %rounded : !stored
  }
  store_view_tko weak %result, %out_tiles[%i, %j] : !stored, !out_tiles, tile<i32> -> token
}
