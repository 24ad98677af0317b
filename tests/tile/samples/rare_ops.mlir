// The ops that no exported kernel has.
cuda_tile.module @rare {
  entry @rare(%x: tile<ptr<f32>>, %out: tile<ptr<f32>>, %flag: tile<ptr<i32>>) {
    %zero = constant <i32: 0> : tile<i32>
    %one = constant <i32: 1> : tile<i32>
    %two = constant <i32: 2> : tile<i32>
    %three = constant <i32: 3> : tile<i32>
    %address = ptr_to_int %x : tile<ptr<f32>> -> tile<i64>
    %bytes = int_to_ptr %address : tile<i64> -> tile<ptr<i8>>
    %again = ptr_to_ptr %bytes : tile<ptr<i8>> -> tile<ptr<f32>>
    %in_view = make_tensor_view %again, shape = [8], strides = [1] : tensor_view<8xf32, strides=[1]>
    %out_view = make_tensor_view %out, shape = [32], strides = [1] : tensor_view<32xf32, strides=[1]>
    %size = get_tensor_shape %in_view : tensor_view<8xf32, strides=[1]> -> tile<i32>
    %ins = make_partition_view %in_view : partition_view<tile=(8), tensor_view<8xf32, strides=[1]>>
    %outs = make_partition_view %out_view : partition_view<tile=(8), tensor_view<32xf32, strides=[1]>>
    %a, %t = load_view_tko weak %ins[%zero] inbounds = [true] : partition_view<tile=(8), tensor_view<8xf32, strides=[1]>>, tile<i32> -> tile<8xf32>, token

    %erf = erf %a : tile<8xf32>
    %erfc = erfc %a : tile<8xf32>
    %lanes = iota : tile<8xi32>
    %powers = fpowi %a, %lanes : tile<8xf32>, tile<8xi32>
    %mixed = fma %erf, %erfc, %powers flush_to_zero : tile<8xf32>
    store_view_tko weak %mixed, %outs[%zero] : tile<8xf32>, partition_view<tile=(8), tensor_view<32xf32, strides=[1]>>, tile<i32> -> token

    %large = constant <f32: [1.0e9, -1.0e9, 0x7FC00000, 3.9, -3.9, 127.0, -128.0, 0.0]> : tile<8xf32>
    %clamped = ftoi %large signed saturating : tile<8xf32> -> tile<8xi8>
    %high = mulhii %clamped, %clamped : tile<8xi8>
    %both = xori %clamped, %high : tile<8xi8>
    %floats = itof %both signed : tile<8xi8> -> tile<8xf32>
    store_view_tko weak %floats, %outs[%one] : tile<8xf32>, partition_view<tile=(8), tensor_view<32xf32, strides=[1]>>, tile<i32> -> token

    %packed = constant <i8: [0x10, 0x32, 0x7D, 0xF8]> : tile<4xi8>
    %fp4 = unpack %packed : tile<4xi8> -> tile<8xf4E2M1FN>
    %from_fp4 = ftof %fp4 : tile<8xf4E2M1FN> -> tile<8xf32>
    store_view_tko weak %from_fp4, %outs[%two] : tile<8xf32>, partition_view<tile=(8), tensor_view<32xf32, strides=[1]>>, tile<i32> -> token
    %int4 = unpack %packed : tile<4xi8> -> tile<8xi4>
    %from_int4 = itof %int4 signed : tile<8xi4> -> tile<8xf32>
    store_view_tko weak %from_int4, %outs[%three] : tile<8xf32>, partition_view<tile=(8), tensor_view<32xf32, strides=[1]>>, tile<i32> -> token

    %seen, %read = load_ptr_tko acquire device %flag : tile<ptr<i32>> -> tile<i32>, token
    %sum = addi %seen, %size : tile<i32>
    store_ptr_tko release device %flag, %sum token=%read : tile<ptr<i32>>, tile<i32> -> token
    return
  }
}
