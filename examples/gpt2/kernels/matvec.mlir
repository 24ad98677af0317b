// What linear.mlir does, for a single row: no tensor cores, and every load starts at once. Grid: (N / BN).
// A tile's sizes are powers of two, so the row is padded with zeros up to SPAN. With PLACED, the result goes to the row
// of `out` whose number is at `place`.
#import "formulas.mlir" as formulas with context
!x = tensor_view<1x${K}x${T}, strides=[${K},1]>
!weight = tensor_view<${N}x${K}x${T}, strides=[${K},1]>
!bias = tensor_view<${N}xf32, strides=[1]>
!out = tensor_view<${N}x${T}, strides=[1]>
!x_tiles = partition_view<tile=(1x${SPAN}), padding_value = zero, !x>
!weight_tiles = partition_view<tile=(${BN}x${SPAN}), padding_value = zero, !weight>
!bias_tiles = partition_view<tile=(${BN}), !bias>
!out_tiles = partition_view<tile=(${BN}), !out>
!row = tile<1x${SPAN}xf32>
!terms = tile<${BN}x${SPAN}xf32>
!sum = tile<${BN}xf32>
!stored = tile<${BN}x${T}>
!pointer = tile<ptr<${T}>>
entry @matvec(%x: !pointer, %weight: !pointer,
#if BIAS
    %bias: tile<ptr<f32>>,
#endif
#if RESIDUAL
    %residual: !pointer,
#endif
#if PLACED
    %place: tile<ptr<i32>>,
#endif
    %out: !pointer)
    optimization_hints=<default = {num_worker_warps_per_cta = ${WARPS}}> {
  %j, %y, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %x16 = assume div_by<16>, %x : !pointer
  %weight16 = assume div_by<16>, %weight : !pointer
  %x_view = make_tensor_view %x16, shape = [1, ${K}], strides = [${K}, 1] : !x
  %weight_view = make_tensor_view %weight16, shape = [${N}, ${K}], strides = [${K}, 1] : !weight
  %x_tiles = make_partition_view %x_view : !x_tiles
  %weight_tiles = make_partition_view %weight_view : !weight_tiles
  %right, %t0 = load_view_tko weak %weight_tiles[%j, %zero] : !weight_tiles, tile<i32> -> tile<${BN}x${SPAN}x${T}>, token
  %left, %t1 = load_view_tko weak %x_tiles[%zero, %zero] : !x_tiles, tile<i32> -> tile<1x${SPAN}x${T}>, token
#if BIAS
  %bias_view = make_tensor_view %bias, shape = [${N}], strides = [1] : !bias
  %bias_tiles = make_partition_view %bias_view : !bias_tiles
  %biases, %t2 = load_view_tko weak %bias_tiles[%j] : !bias_tiles, tile<i32> -> !sum, token
#endif
#if RESIDUAL
  %residual_view = make_tensor_view %residual, shape = [${N}], strides = [1] : !out
  %residual_tiles = make_partition_view %residual_view : !out_tiles
  %earlier, %t3 = load_view_tko weak %residual_tiles[%j] : !out_tiles, tile<i32> -> !stored, token
#endif
#if PLACED
  %row, %t4 = load_ptr_tko weak %place : tile<ptr<i32>> -> tile<i32>, token
  %pitch = constant <i32: ${N}> : tile<i32>
  %skipped = muli %row, %pitch : tile<i32>
  %out_row = offset %out, %skipped : !pointer, tile<i32> -> !pointer
#endif

  %values = ftof %left : tile<1x${SPAN}x${T}> -> !row
  %weights = ftof %right : tile<${BN}x${SPAN}x${T}> -> !terms
  %copies = broadcast %values : !row -> !terms
  %terms = mulf %copies, %weights : !terms
${formulas.reduce("%product", "%terms", 1, "!terms", "!sum")}
#set result = "%product"
#if NORM
  %squares = mulf %values, %values : !row
${formulas.reduce("%total", "%squares", 1, "!row", "tile<1xf32>")}
${formulas.scale("%scale", "%total", "tile<1xf32>")}
  %scales = broadcast %scale : tile<1xf32> -> !sum
  %normal = mulf ${result}, %scales : !sum
  #set result = "%normal"
#endif
#if BIAS
  %biased = addf ${result}, %biases : !sum
  #set result = "%biased"
#endif
#if GELU
${formulas.gelu("%gelu", result, "!sum")}
  #set result = "%gelu"
#endif
#if RESIDUAL
  %wide_earlier = ftof %earlier : !stored -> !sum
  %stream = addf ${result}, %wide_earlier : !sum
  #set result = "%stream"
#endif
  %rounded = ftof ${result} : !sum -> !stored
  %out_view = make_tensor_view ${"%out_row" if PLACED else "%out"}, shape = [${N}], strides = [1] : !out
  %out_tiles = make_partition_view %out_view : !out_tiles
  store_view_tko weak %rounded, %out_tiles[%j] : !stored, !out_tiles, tile<i32> -> token
}
