// out[b, t, :] = words[ids[b, t], :] + places[t, :]. Grid: (length, batch, width / 256).
!ids = partition_view<tile=(1x1), tensor_view<?x?xi32, strides=[?,1]>>
!table = tensor_view<?x${WIDTH}x$T, strides=[$WIDTH,1]>
!rows = partition_view<tile=(1x256), !table>
!row = tile<1x256x$T>
!pointer = tile<ptr<$T>>
entry @embedding(%ids: tile<ptr<i32>>, %words: !pointer, %places: !pointer, %out: !pointer, %vocabulary: tile<i32>) {
  %t, %b, %part = get_tile_block_id : tile<i32>
  %length, %batch, %parts = get_num_tile_blocks : tile<i32>
  %words16 = assume div_by<16>, %words : !pointer
  %places16 = assume div_by<16>, %places : !pointer
  %out16 = assume div_by<16>, %out : !pointer
  %count = muli %batch, %length : tile<i32>
  %id_view = make_tensor_view %ids, shape = [%batch, %length], strides = [%length, 1] : tile<i32> -> tensor_view<?x?xi32, strides=[?,1]>
  %word_view = make_tensor_view %words16, shape = [%vocabulary, $WIDTH], strides = [$WIDTH, 1] : tile<i32> -> !table
  %place_view = make_tensor_view %places16, shape = [%length, $WIDTH], strides = [$WIDTH, 1] : tile<i32> -> !table
  %out_view = make_tensor_view %out16, shape = [%count, $WIDTH], strides = [$WIDTH, 1] : tile<i32> -> !table
  %id_tiles = make_partition_view %id_view : !ids
  %word_tiles = make_partition_view %word_view : !rows
  %place_tiles = make_partition_view %place_view : !rows
  %out_tiles = make_partition_view %out_view : !rows

  %id_tile, %t0 = load_view_tko weak %id_tiles[%b, %t] : !ids, tile<i32> -> tile<1x1xi32>, token
  %id = reshape %id_tile : tile<1x1xi32> -> tile<i32>
  %word, %t1 = load_view_tko weak %word_tiles[%id, %part] : !rows, tile<i32> -> !row, token
  %place, %t2 = load_view_tko weak %place_tiles[%t, %part] : !rows, tile<i32> -> !row, token
  %sum = addf %word, %place : !row
  %first = muli %b, %length : tile<i32>
  %position = addi %first, %t : tile<i32>
  store_view_tko weak %sum, %out_tiles[%position, %part] : !row, !rows, tile<i32> -> token
}
