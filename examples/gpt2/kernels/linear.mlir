// out = x @ weight^T, with what a layer does around it. Grid: (rows / BM, N / sum(WIDTHS)).
//
//   NORM       out = (x @ weight^T) / (the root of the mean square of x's row) + bias, and then perhaps GELU
//   RESIDUAL   out = x @ weight^T + bias + residual
//
// So a norm has no kernel of its own (see weights.py). With RESIDUAL, a program leaves the sum of the squares of its part
// of each row in `squares`. With NORM, it adds up the parts of a row.
//
// A tile's sizes are powers of two, which often leaves many multiprocessors without one. So a program may take a wide
// tile and a narrow one, which share x. The wide ones cover the first columns, and the narrow ones the rest.
#import "formulas.mlir" as formulas with context
#macro each(pattern)
{% for BN in WIDTHS %}${pattern.format(BN)}${"" if loop.last else ", "}{% endfor -%}
#endmacro
!x = tensor_view<?x${K}x${T}, strides=[${K},1]>
!weight = tensor_view<${N}x${K}x${T}, strides=[${K},1]>
!bias = tensor_view<1x${N}xf32, strides=[${N},1]>
!out = tensor_view<?x${N}x${T}, strides=[${N},1]>
!squares = tensor_view<?x${PARTS}xf32, strides=[${PARTS},1]>
!x_tiles = partition_view<tile=(${BM}x${BK}), padding_value = zero, !x>
!square_tiles = partition_view<tile=(${BM}x${PARTS if NORM else 1}), padding_value = zero, !squares>
!parts = tile<${BM}x${PARTS}xf32>
!each = tile<${BM}xf32>
!column = tile<${BM}x1xf32>
!pointer = tile<ptr<${T}>>
#for BN in WIDTHS
!weight_tiles${BN} = partition_view<tile=(${BK}x${BN}), !weight, dim_map=[1, 0]>
!bias_tiles${BN} = partition_view<tile=(1x${BN}), !bias>
!out_tiles${BN} = partition_view<tile=(${BM}x${BN}), padding_value = zero, !out>
!sum${BN} = tile<${BM}x${BN}xf32>
!stored${BN} = tile<${BM}x${BN}x${T}>
#endfor
entry @linear(%x: !pointer, %weight: !pointer,
#if NORM or RESIDUAL
    %bias: tile<ptr<f32>>, %squares: tile<ptr<f32>>,
#endif
#if RESIDUAL
    %residual: !pointer,
#endif
    %out: !pointer, %rows: tile<i32>)
    optimization_hints=<default = {num_worker_warps_per_cta = ${WARPS}}> {
  %i, %j, %z = get_tile_block_id : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %one = constant <i32: 1> : tile<i32>
  %aligned_x = assume div_by<16>, %x : !pointer
  %aligned_weight = assume div_by<16>, %weight : !pointer
  %aligned_out = assume div_by<16>, %out : !pointer
  %x_view = make_tensor_view %aligned_x, shape = [%rows, ${K}], strides = [${K}, 1] : tile<i32> -> !x
  %weight_view = make_tensor_view %aligned_weight, shape = [${N}, ${K}], strides = [${K}, 1] : !weight
  %out_view = make_tensor_view %aligned_out, shape = [%rows, ${N}], strides = [${N}, 1] : tile<i32> -> !out
  %x_tiles = make_partition_view %x_view : !x_tiles
#if NORM or RESIDUAL
  %aligned_bias = assume div_by<16>, %bias : tile<ptr<f32>>
  %aligned_squares = assume div_by<16>, %squares : tile<ptr<f32>>
  %bias_view = make_tensor_view %aligned_bias, shape = [1, ${N}], strides = [${N}, 1] : !bias
  %square_view = make_tensor_view %aligned_squares, shape = [%rows, ${PARTS}], strides = [${PARTS}, 1] : tile<i32> -> !squares
  %square_tiles = make_partition_view %square_view : !square_tiles
#endif
#if RESIDUAL
  %aligned_residual = assume div_by<16>, %residual : !pointer
  %residual_view = make_tensor_view %aligned_residual, shape = [%rows, ${N}], strides = [${N}, 1] : tile<i32> -> !out
#endif

  // The sum starts as the bias, which then takes no registers. The residual arrives during the loop.
#if NORM
  %parts, %t0 = load_view_tko weak %square_tiles[%i, %zero] : !square_tiles, tile<i32> -> !parts, token
#endif
#for BN in WIDTHS
  %weight_tiles${BN} = make_partition_view %weight_view : !weight_tiles${BN}
  %out_tiles${BN} = make_partition_view %out_view : !out_tiles${BN}
  %first${BN} = constant <i32: ${N // (WIDTHS | sum) * (WIDTHS[:loop.index0] | sum) // BN}> : tile<i32>
  %j${BN} = addi %first${BN}, %j : tile<i32>
  #if NORM or RESIDUAL
  %bias_tiles${BN} = make_partition_view %bias_view : !bias_tiles${BN}
  %bias${BN}, %t1_${BN} = load_view_tko weak %bias_tiles${BN}[%zero, %j${BN}] : !bias_tiles${BN}, tile<i32> -> tile<1x${BN}xf32>, token
  #endif
#endfor
#if NORM
${formulas.reduce("%total", "%parts", 1, "!parts", "!each")}
${formulas.scale("%scale", "%total", "!each")}
  %root = mulf %scale, %scale_variance : !each
  %scale_column = reshape %scale : !each -> !column
  %root_column = reshape %root : !each -> !column
#endif
#for BN in WIDTHS
  #if NORM
  %biases${BN} = broadcast %bias${BN} : tile<1x${BN}xf32> -> !sum${BN}
  %roots${BN} = broadcast %root_column : !column -> !sum${BN}
  %start${BN} = mulf %biases${BN}, %roots${BN} : !sum${BN}
  #elif RESIDUAL
  %start${BN} = broadcast %bias${BN} : tile<1x${BN}xf32> -> !sum${BN}
  %residual_tiles${BN} = make_partition_view %residual_view : !out_tiles${BN}
  %earlier${BN}, %t2_${BN} = load_view_tko weak %residual_tiles${BN}[%i, %j${BN}] : !out_tiles${BN}, tile<i32> -> !stored${BN}, token
  #else
  %start${BN} = constant <f32: 0.0> : !sum${BN}
  #endif
#endfor

  %count:2 = get_index_space_shape %x_tiles : !x_tiles -> tile<i32>
  ${each("%product{0}")} = for %k in (%zero to %count#1, step %one) : tile<i32>
      iter_values(${each("%partial{0} = %start{0}")}) -> (${each("!sum{0}")}) {
    %left, %t3 = load_view_tko weak %x_tiles[%i, %k] optimization_hints = <default = {latency = 5}>
        : !x_tiles, tile<i32> -> tile<${BM}x${BK}x${T}>, token
#for BN in WIDTHS
    %right${BN}, %t4_${BN} = load_view_tko weak %weight_tiles${BN}[%k, %j${BN}] : !weight_tiles${BN}, tile<i32> -> tile<${BK}x${BN}x${T}>, token
#endfor
#for BN in WIDTHS
    %next${BN} = mmaf %left, %right${BN}, %partial${BN} : tile<${BM}x${BK}x${T}>, tile<${BK}x${BN}x${T}>, !sum${BN}
#endfor
    continue ${each("%next{0}")} : ${each("!sum{0}")}
  }

#for BN in WIDTHS
  #set result = "%product" ~ BN
  #if NORM
  %scales${BN} = broadcast %scale_column : !column -> !sum${BN}
  %normal${BN} = mulf ${result}, %scales${BN} : !sum${BN}
    #set result = "%normal" ~ BN
  #endif
  #if GELU
${formulas.gelu("%gelu" ~ BN, result, "!sum" ~ BN)}
    #set result = "%gelu" ~ BN
  #endif
  #if RESIDUAL
  %wide_earlier${BN} = ftof %earlier${BN} : !stored${BN} -> !sum${BN}
  %stream${BN} = addf ${result}, %wide_earlier${BN} : !sum${BN}
  %squared${BN} = mulf %stream${BN}, %stream${BN} : !sum${BN}
${formulas.reduce("%part" ~ BN, "%squared" ~ BN, 1, "!sum" ~ BN, "!each")}
    #set result = "%stream" ~ BN
  #endif
  %rounded${BN} = ftof ${result} : !sum${BN} -> !stored${BN}
  store_view_tko weak %rounded${BN}, %out_tiles${BN}[%i, %j${BN}] : !stored${BN}, !out_tiles${BN}, tile<i32> -> token
#endfor
#if RESIDUAL
  #if WIDTHS | length > 1
  %part = addf ${each("%part{0}")} : !each
  %part_column = reshape %part : !each -> !column
  #else
  %part_column = reshape ${each("%part{0}")} : !each -> !column
  #endif
  store_view_tko weak %part_column, %square_tiles[%i, %j] : !column, !square_tiles, tile<i32> -> token
#endif
}
