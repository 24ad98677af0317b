// out[b, t, :] = words[ids[b, t], :] + places[first + t, :], less its mean. Grid: (length, batch).
// The sum of each row's squares goes to the first column of `squares`, for the first norm.
// A tile's sizes are powers of two, so the row is padded with zeros up to SPAN.
#import "formulas.mlir" as formulas with context
!ids = partition_view<tile=(1x1), tensor_view<?x?xi32, strides=[?,1]>>
!table = tensor_view<?x${WIDTH}x${T}, strides=[${WIDTH},1]>
!rows = partition_view<tile=(1x${SPAN}), padding_value = zero, !table>
!squares = tensor_view<?x1xf32, strides=[?,1]>
!stored = tile<1x${SPAN}x${T}>
!row = tile<1x${SPAN}xf32>
!pointer = tile<ptr<${T}>>
entry @embedding(%ids: tile<ptr<i32>>, %first: tile<ptr<i32>>, %words: !pointer, %places: !pointer, %squares: tile<ptr<f32>>, %out: !pointer, %vocabulary: tile<i32>, %parts: tile<i32>)
    optimization_hints=<default = {num_worker_warps_per_cta = 1}> {
  %t, %b, %z = get_tile_block_id : tile<i32>
  %length, %batch, %depth = get_num_tile_blocks : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %words16 = assume div_by<16>, %words : !pointer
  %places16 = assume div_by<16>, %places : !pointer
  %out16 = assume div_by<16>, %out : !pointer
  %count = muli %batch, %length : tile<i32>
  %start, %t3 = load_ptr_tko weak %first : tile<ptr<i32>> -> tile<i32>, token
  %at = addi %start, %t : tile<i32>
  %end = addi %start, %length : tile<i32>
  %id_view = make_tensor_view %ids, shape = [%batch, %length], strides = [%length, 1] : tile<i32> -> tensor_view<?x?xi32, strides=[?,1]>
  %word_view = make_tensor_view %words16, shape = [%vocabulary, ${WIDTH}], strides = [${WIDTH}, 1] : tile<i32> -> !table
  %place_view = make_tensor_view %places16, shape = [%end, ${WIDTH}], strides = [${WIDTH}, 1] : tile<i32> -> !table
  %square_view = make_tensor_view %squares, shape = [%count, 1], strides = [%parts, 1] : tile<i32> -> !squares
  %out_view = make_tensor_view %out16, shape = [%count, ${WIDTH}], strides = [${WIDTH}, 1] : tile<i32> -> !table
  %id_tiles = make_partition_view %id_view : !ids
  %word_tiles = make_partition_view %word_view : !rows
  %place_tiles = make_partition_view %place_view : !rows
  %square_tiles = make_partition_view %square_view : partition_view<tile=(1x1), !squares>
  %out_tiles = make_partition_view %out_view : !rows

  %id_tile, %t0 = load_view_tko weak %id_tiles[%b, %t] : !ids, tile<i32> -> tile<1x1xi32>, token
  %id = reshape %id_tile : tile<1x1xi32> -> tile<i32>
  %word, %t1 = load_view_tko weak %word_tiles[%id, %zero] : !rows, tile<i32> -> !stored, token
  %place, %t2 = load_view_tko weak %place_tiles[%at, %zero] : !rows, tile<i32> -> !stored, token
  %wide_word = ftof %word : !stored -> !row
  %wide_place = ftof %place : !stored -> !row
  %values = addf %wide_word, %wide_place : !row
${formulas.reduce("%sum", "%values", 1, "!row", "tile<1xf32>")}
  %share = constant <f32: ${1 / WIDTH}> : tile<1xf32>
  %mean = mulf %sum, %share : tile<1xf32>
  %mean_tile = reshape %mean : tile<1xf32> -> tile<1x1xf32>
  %means = broadcast %mean_tile : tile<1x1xf32> -> !row
  %centred = subf %values, %means : !row

  // The padding is not zero in `centred`, but it is in `values`, and the two products have the same sum.
  %squared = mulf %centred, %values : !row
${formulas.reduce("%total", "%squared", 1, "!row", "tile<1xf32>")}
  %total_tile = reshape %total : tile<1xf32> -> tile<1x1xf32>
  %rounded = ftof %centred : !row -> !stored
  %before = muli %b, %length : tile<i32>
  %position = addi %before, %t : tile<i32>
  store_view_tko weak %total_tile, %square_tiles[%position, %zero] : tile<1x1xf32>, partition_view<tile=(1x1), !squares>, tile<i32> -> token
  store_view_tko weak %rounded, %out_tiles[%position, %zero] : !stored, !rows, tile<i32> -> token
}
