// Attention for one query: that of the row of the cache whose number is at `place`. Grid: (heads).
// The cache is [context, 3 * heads, 64], and its view ends with that row.
#import "formulas.mlir" as formulas with context
!cache = tensor_view<?x${3 * WIDTH}x${T}, strides=[${3 * WIDTH},1]>
!out = tensor_view<${WIDTH}x${T}, strides=[1]>
!query_tiles = partition_view<tile=(1x64), !cache>
!tiles = partition_view<tile=(${BN}x64), padding_value = zero, !cache>
!out_tiles = partition_view<tile=(64), !out>
!stored = tile<${BN}x64x${T}>
!block = tile<${BN}x64xf32>
!scores = tile<${BN}xf32>
!places = tile<${BN}xi32>
!single = tile<1xf32>
!mix = tile<64xf32>
!pointer = tile<ptr<${T}>>
entry @recall(%cache: !pointer, %place: tile<ptr<i32>>, %out: !pointer)
    optimization_hints=<default = {num_worker_warps_per_cta = ${WARPS}}> {
  %head, %y, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %heads = constant <i32: ${WIDTH // 64}> : tile<i32>
  %key_head = addi %head, %heads : tile<i32>
  %value_head = addi %key_head, %heads : tile<i32>
  %row, %t0 = load_ptr_tko weak %place : tile<ptr<i32>> -> tile<i32>, token
  %length = addi %row, %one : tile<i32>
  %cache16 = assume div_by<16>, %cache : !pointer
  %cache_view = make_tensor_view %cache16, shape = [%length, ${3 * WIDTH}], strides = [${3 * WIDTH}, 1] : tile<i32> -> !cache
  %query_tiles = make_partition_view %cache_view : !query_tiles
  %tiles = make_partition_view %cache_view : !tiles
  %query, %t1 = load_view_tko weak %query_tiles[%row, %head] : !query_tiles, tile<i32> -> tile<1x64x${T}>, token
  %wide_query = ftof %query : tile<1x64x${T}> -> tile<1x64xf32>
  %queries = broadcast %wide_query : tile<1x64xf32> -> !block

  %steps:2 = get_index_space_shape %tiles : !tiles -> tile<i32>
  %bn = constant <i32: ${BN}> : tile<i32>
  %lanes = iota : !places
  %scale = constant <f32: 0.18033688011112042> : !scores  // log2(e) / sqrt(64)
  %hidden = constant <f32: 0xFF800000> : !scores
  %no_peak = constant <f32: 0xFF800000> : !single
  %no_norms = constant <f32: 0.0> : !scores
  %no_mixes = constant <f32: 0.0> : !block
  // The sums over the keys of a tile wait until the end.
  %last:3 = for %j in (%zero to %steps#0, step %one) : tile<i32>
      iter_values(%peak = %no_peak, %norms = %no_norms, %mixes = %no_mixes) -> (!single, !scores, !block) {
    %key_tile, %t2 = load_view_tko weak %tiles[%j, %key_head] : !tiles, tile<i32> -> !stored, token
    %value_tile, %t3 = load_view_tko weak %tiles[%j, %value_head] : !tiles, tile<i32> -> !stored, token
    %keys = ftof %key_tile : !stored -> !block
    %terms = mulf %keys, %queries : !block
${formulas.reduce("%dots", "%terms", 1, "!block", "!scores")}
    %scaled = mulf %dots, %scale : !scores
    %first_key = muli %j, %bn : tile<i32>
    %left = subi %length, %first_key : tile<i32>
    %left_1 = reshape %left : tile<i32> -> tile<1xi32>
    %limits = broadcast %left_1 : tile<1xi32> -> !places
    %is_visible = cmpi less_than %lanes, %limits, signed : !places -> tile<${BN}xi1>
    %scores = select %is_visible, %scaled, %hidden : tile<${BN}xi1>, !scores
    %score_row = reshape %scores : !scores -> tile<1x${BN}xf32>
${formulas.reduce("%step_peak", "%score_row", 1, "tile<1x%dxf32>" % BN, "!single", "maxf", "0xFF800000")}
    %new_peak = maxf %peak, %step_peak : !single
    %peaks = broadcast %new_peak : !single -> !scores
    %shifted = subf %scores, %peaks : !scores
    %weights = exp2 %shifted : !scores
    %drop = subf %peak, %new_peak : !single
    %decay = exp2 %drop : !single
    %decays = broadcast %decay : !single -> !scores
    %new_norms = fma %norms, %decays, %weights : !scores

    %decay_tile = reshape %decay : !single -> tile<1x1xf32>
    %all_decays = broadcast %decay_tile : tile<1x1xf32> -> !block
    %weight_column = reshape %weights : !scores -> tile<${BN}x1xf32>
    %all_weights = broadcast %weight_column : tile<${BN}x1xf32> -> !block
    %values = ftof %value_tile : !stored -> !block
    %weighted = mulf %values, %all_weights : !block
    %new_mixes = fma %mixes, %all_decays, %weighted : !block
    continue %new_peak, %new_norms, %new_mixes : !single, !scores, !block
  }
  %norm_row = reshape %last#1 : !scores -> tile<1x${BN}xf32>
${formulas.reduce("%norm", "%norm_row", 1, "tile<1x%dxf32>" % BN, "!single")}
${formulas.reduce("%mix", "%last#2", 0, "!block", "!mix")}
  %divisors = broadcast %norm : !single -> !mix
  %mean = divf %mix, %divisors rounding<full> : !mix
  %rounded = ftof %mean : !mix -> tile<64x${T}>
  %out_view = make_tensor_view %out, shape = [${WIDTH}], strides = [1] : !out
  %out_tiles = make_partition_view %out_view : !out_tiles
  store_view_tko weak %rounded, %out_tiles[%head] : tile<64x${T}>, !out_tiles, tile<i32> -> token
}
