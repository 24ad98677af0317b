// out = (x - mean) / sqrt(variance + 1e-5) * gain + bias, along each row. Grid: (rows / ROWS).
// A tile's sizes are powers of two, so the row is padded with zeros up to SPAN.
#import "formulas.mlir" as formulas with context
!matrix = tensor_view<?x${WIDTH}x${T}, strides=[${WIDTH},1]>
!rows = partition_view<tile=(${ROWS}x${SPAN}), padding_value = zero, !matrix>
!vector = tensor_view<1x${WIDTH}xf32, strides=[${WIDTH},1]>
!whole = partition_view<tile=(1x${SPAN}), padding_value = zero, !vector>
!stored = tile<${ROWS}x${SPAN}x${T}>
!block = tile<${ROWS}x${SPAN}xf32>
!each = tile<${ROWS}xf32>
!pointer = tile<ptr<${T}>>
entry @layernorm(%x: !pointer, %gain: tile<ptr<f32>>, %bias: tile<ptr<f32>>, %out: !pointer, %rows: tile<i32>) {
  %i, %y, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %x16 = assume div_by<16>, %x : !pointer
  %gain16 = assume div_by<16>, %gain : tile<ptr<f32>>
  %bias16 = assume div_by<16>, %bias : tile<ptr<f32>>
  %out16 = assume div_by<16>, %out : !pointer
  %x_view = make_tensor_view %x16, shape = [%rows, ${WIDTH}], strides = [${WIDTH}, 1] : tile<i32> -> !matrix
  %out_view = make_tensor_view %out16, shape = [%rows, ${WIDTH}], strides = [${WIDTH}, 1] : tile<i32> -> !matrix
  %gain_view = make_tensor_view %gain16, shape = [1, ${WIDTH}], strides = [${WIDTH}, 1] : !vector
  %bias_view = make_tensor_view %bias16, shape = [1, ${WIDTH}], strides = [${WIDTH}, 1] : !vector
  %x_tiles = make_partition_view %x_view : !rows
  %out_tiles = make_partition_view %out_view : !rows
  %gain_tiles = make_partition_view %gain_view : !whole
  %bias_tiles = make_partition_view %bias_view : !whole

  %loaded, %t0 = load_view_tko weak %x_tiles[%i, %zero] : !rows, tile<i32> -> !stored, token
  %gain_row, %t1 = load_view_tko weak %gain_tiles[%zero, %zero] : !whole, tile<i32> -> tile<1x${SPAN}xf32>, token
  %bias_row, %t2 = load_view_tko weak %bias_tiles[%zero, %zero] : !whole, tile<i32> -> tile<1x${SPAN}xf32>, token
  %values = ftof %loaded : !stored -> !block
  %width = constant <f32: ${WIDTH}.0> : !each
${formulas.reduce("%sum", "%values", 1, "!block", "!each")}
  %mean = divf %sum, %width rounding<full> : !each
  %mean_column = reshape %mean : !each -> tile<${ROWS}x1xf32>
  %means = broadcast %mean_column : tile<${ROWS}x1xf32> -> !block
  %centred = subf %values, %means : !block

  %columns = iota : tile<${SPAN}xi32>
  %limit = constant <i32: ${WIDTH}> : tile<${SPAN}xi32>
  %is_real = cmpi less_than %columns, %limit, signed : tile<${SPAN}xi32> -> tile<${SPAN}xi1>
  %is_real_row = reshape %is_real : tile<${SPAN}xi1> -> tile<1x${SPAN}xi1>
  %mask = broadcast %is_real_row : tile<1x${SPAN}xi1> -> tile<${ROWS}x${SPAN}xi1>
  %nothing = constant <f32: 0.0> : !block
  %real = select %mask, %centred, %nothing : tile<${ROWS}x${SPAN}xi1>, !block
  %squares = mulf %real, %real : !block
${formulas.reduce("%spread", "%squares", 1, "!block", "!each")}
  %variance = divf %spread, %width rounding<full> : !each
  %epsilon = constant <f32: 1.0e-5> : !each
  %positive = addf %variance, %epsilon : !each
  %scale = rsqrt %positive : !each
  %scale_column = reshape %scale : !each -> tile<${ROWS}x1xf32>
  %scales = broadcast %scale_column : tile<${ROWS}x1xf32> -> !block
  %normal = mulf %centred, %scales : !block

  %gains = broadcast %gain_row : tile<1x${SPAN}xf32> -> !block
  %biases = broadcast %bias_row : tile<1x${SPAN}xf32> -> !block
  %result = fma %normal, %gains, %biases : !block
  %rounded = ftof %result : !block -> !stored
  store_view_tko weak %rounded, %out_tiles[%i, %zero] : !stored, !rows, tile<i32> -> token
}
