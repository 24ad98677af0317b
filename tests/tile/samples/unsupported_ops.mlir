// The ops that are read and printed, but have no counterpart in Triton IR.
cuda_tile.module @unsupported {
  global @table alignment=16 <f32: [1.0, 2.0]> : tile<2xf32>
  entry @unsupported(%i: tile<i32>) {
    %p = get_global @table : tile<ptr<f32>>
    %scratch = alloca num_elem=4, alignment=16 global : tile<ptr<f32>>
    %t0 = gdc_wait_tko -> token
    %t1 = gdc_launch_dependents_tko token=%t0 -> token
    %t2 = memory_fence_alias_tko token=%t1 -> token
    %view = make_tensor_view %p, shape = [2], strides = [1] : tensor_view<2xf32, strides=[1]>
    %tiles = make_partition_view %view : partition_view<tile=(2), tensor_view<2xf32, strides=[1]>>
    %sum, %t3 = multimem_load_reduce_view_tko weak %tiles[%i] add : partition_view<tile=(2), tensor_view<2xf32, strides=[1]>>, tile<i32> -> tile<2xf32>, token
    multimem_reduce_view_tko relaxed sys %tiles, %sum[%i] add : tile<2xf32>, tile<i32> -> token
    multimem_store_view_tko weak %tiles, %sum[%i] : tile<2xf32>, tile<i32> -> token
  }
}
