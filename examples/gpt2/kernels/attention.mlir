// Causal attention with an online softmax. Grid: (length / BM, heads, batch).
// qkv is [batch, length, 3 * heads, 64] and out is [batch, length, heads, 64]: views pick the heads out, and transpose
// the keys, with no copy.
#import "formulas.mlir" as formulas with context
!qkv = tensor_view<?x?x${ALL_HEADS}x64x${T}, strides=[?,${ALL_WIDTH},64,1]>
!out = tensor_view<?x?x${HEADS}x64x${T}, strides=[?,${WIDTH},64,1]>
!query_tiles = partition_view<tile=(1x${BM}x1x64), padding_value = zero, !qkv>
!key_tiles = partition_view<tile=(1x1x64x${BN}), padding_value = zero, !qkv, dim_map=[0, 2, 3, 1]>
!value_tiles = partition_view<tile=(1x${BN}x1x64), padding_value = zero, !qkv>
!out_tiles = partition_view<tile=(1x${BM}x1x64), !out>
!scores = tile<${BM}x${BN}xf32>
!places = tile<${BM}x${BN}xi32>
!mix = tile<${BM}x64xf32>
!each = tile<${BM}xf32>
!column = tile<${BM}x1xf32>
!pointer = tile<ptr<${T}>>
entry @attention(%qkv: !pointer, %out: !pointer, %length: tile<i32>)
    optimization_hints=<default = {num_worker_warps_per_cta = ${WARPS}}> {
  %block, %head, %b = get_tile_block_id : tile<i32>
  %blocks, %heads, %batch = get_num_tile_blocks : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %key_head = addi %head, %heads : tile<i32>
  %value_head = addi %key_head, %heads : tile<i32>
  %qkv16 = assume div_by<16>, %qkv : !pointer
  %out16 = assume div_by<16>, %out : !pointer
  %all_width = constant <i32: ${ALL_WIDTH}> : tile<i32>
  %width = constant <i32: ${WIDTH}> : tile<i32>
  %qkv_pitch = muli %length, %all_width : tile<i32>
  %out_pitch = muli %length, %width : tile<i32>
  %qkv_view = make_tensor_view %qkv16, shape = [%batch, %length, ${ALL_HEADS}, 64], strides = [%qkv_pitch, ${ALL_WIDTH}, 64, 1] : tile<i32> -> !qkv
  %out_view = make_tensor_view %out16, shape = [%batch, %length, ${HEADS}, 64], strides = [%out_pitch, ${WIDTH}, 64, 1] : tile<i32> -> !out
  %query_tiles = make_partition_view %qkv_view : !query_tiles
  %key_tiles = make_partition_view %qkv_view : !key_tiles
  %value_tiles = make_partition_view %qkv_view : !value_tiles
  %out_tiles = make_partition_view %out_view : !out_tiles
  %query_tile, %t0 = load_view_tko weak %query_tiles[%b, %block, %head, %zero] : !query_tiles, tile<i32> -> tile<1x${BM}x1x64x${T}>, token
  %queries = reshape %query_tile : tile<1x${BM}x1x64x${T}> -> tile<${BM}x64x${T}>

  %bm = constant <i32: ${BM}> : tile<i32>
  %bn = constant <i32: ${BN}> : tile<i32>
  %first_query = muli %block, %bm : tile<i32>
  %first_query_1 = reshape %first_query : tile<i32> -> tile<1xi32>
  %first_queries = broadcast %first_query_1 : tile<1xi32> -> tile<${BM}xi32>
  %query_lanes = iota : tile<${BM}xi32>
  %query_row = addi %first_queries, %query_lanes : tile<${BM}xi32>
  %query_column = reshape %query_row : tile<${BM}xi32> -> tile<${BM}x1xi32>
  %query_places = broadcast %query_column : tile<${BM}x1xi32> -> !places
  %end = addi %first_query, %bm : tile<i32>
  %seen = mini %end, %length signed : tile<i32>
  %steps = divi %seen, %bn signed rounding<positive_inf> : tile<i32>

  %key_lanes = iota : tile<${BN}xi32>
  %scale = constant <f32: 0.18033688011112042> : !scores  // log2(e) / sqrt(64)
  %no_scores = constant <f32: 0.0> : !scores
  %hidden = constant <f32: 0xFF800000> : !scores
  %no_peak = constant <f32: 0xFF800000> : !each
  %no_norm = constant <f32: 0.0> : !each
  %no_mix = constant <f32: 0.0> : !mix
  %last:3 = for %j in (%zero to %steps, step %one) : tile<i32>
      iter_values(%peak = %no_peak, %norm = %no_norm, %mix = %no_mix) -> (!each, !each, !mix) {
    %key_tile, %t1 = load_view_tko weak %key_tiles[%b, %key_head, %zero, %j] : !key_tiles, tile<i32> -> tile<1x1x64x${BN}x${T}>, token
    %keys = reshape %key_tile : tile<1x1x64x${BN}x${T}> -> tile<64x${BN}x${T}>
    %dots = mmaf %queries, %keys, %no_scores : tile<${BM}x64x${T}>, tile<64x${BN}x${T}>, !scores
    %scaled = mulf %dots, %scale : !scores
    %first_key = muli %j, %bn : tile<i32>
    %first_key_1 = reshape %first_key : tile<i32> -> tile<1xi32>
    %first_keys = broadcast %first_key_1 : tile<1xi32> -> tile<${BN}xi32>
    %key_row = addi %first_keys, %key_lanes : tile<${BN}xi32>
    %key_row_1 = reshape %key_row : tile<${BN}xi32> -> tile<1x${BN}xi32>
    %key_places = broadcast %key_row_1 : tile<1x${BN}xi32> -> !places
    %is_visible = cmpi less_than_or_equal %key_places, %query_places, signed : !places -> tile<${BM}x${BN}xi1>
    %scores = select %is_visible, %scaled, %hidden : tile<${BM}x${BN}xi1>, !scores

${formulas.reduce("%step_peak", "%scores", 1, "!scores", "!each", "maxf", "0xFF800000")}
    %new_peak = maxf %peak, %step_peak : !each
    %peak_column = reshape %new_peak : !each -> !column
    %peaks = broadcast %peak_column : !column -> !scores
    %shifted = subf %scores, %peaks : !scores
    %weights = exp2 %shifted : !scores
${formulas.reduce("%step_norm", "%weights", 1, "!scores", "!each")}
    %drop = subf %peak, %new_peak : !each
    %decay = exp2 %drop : !each
    %kept_norm = mulf %norm, %decay : !each
    %new_norm = addf %kept_norm, %step_norm : !each

    %decay_column = reshape %decay : !each -> !column
    %decays = broadcast %decay_column : !column -> !mix
    %kept_mix = mulf %mix, %decays : !mix
    %value_tile, %t2 = load_view_tko weak %value_tiles[%b, %j, %value_head, %zero] : !value_tiles, tile<i32> -> tile<1x${BN}x1x64x${T}>, token
    %values = reshape %value_tile : tile<1x${BN}x1x64x${T}> -> tile<${BN}x64x${T}>
    %narrow_weights = ftof %weights : !scores -> tile<${BM}x${BN}x${T}>
    %new_mix = mmaf %narrow_weights, %values, %kept_mix : tile<${BM}x${BN}x${T}>, tile<${BN}x64x${T}>, !mix
    continue %new_peak, %new_norm, %new_mix : !each, !each, !mix
  }
  %norm_column = reshape %last#1 : !each -> !column
  %norms = broadcast %norm_column : !column -> !mix
  %mean = divf %last#2, %norms rounding<full> : !mix
  %rounded = ftof %mean : !mix -> tile<${BM}x64x${T}>
  %out_tile = reshape %rounded : tile<${BM}x64x${T}> -> tile<1x${BM}x1x64x${T}>
  store_view_tko weak %out_tile, %out_tiles[%b, %block, %head, %zero] : tile<1x${BM}x1x64x${T}>, !out_tiles, tile<i32> -> token
}
