// Tile IR: out[i] = 2 * x[i] for i < n. Grid: (ceil(n / 128)).
!vector = tensor_view<?xf32, strides=[1]>
!tiles = partition_view<tile=(128), !vector>
entry @scale(%x: tile<ptr<f32>>, %out: tile<ptr<f32>>, %n: tile<i32>) {
  %i, %j, %k = get_tile_block_id : tile<i32>
  %x_view = make_tensor_view %x, shape = [%n], strides = [1] : tile<i32> -> !vector
  %out_view = make_tensor_view %out, shape = [%n], strides = [1] : tile<i32> -> !vector
  %x_tiles = make_partition_view %x_view : !tiles
  %out_tiles = make_partition_view %out_view : !tiles
  %values, %read = load_view_tko weak %x_tiles[%i] : !tiles, tile<i32> -> tile<128xf32>, token
  %doubled = addf %values, %values : tile<128xf32>
  %written = store_view_tko weak %doubled, %out_tiles[%i] : tile<128xf32>, !tiles, tile<i32> -> token
  return
}
