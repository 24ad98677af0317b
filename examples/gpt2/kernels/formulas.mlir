// What several kernels compute. Each macro defines the value `result`, and names others after it.
#macro reduce(result, source, dim, type, result_type, op="addf", identity="0.0")
  ${result} = reduce ${source} dim=${dim} identities=[${identity} : f32] : ${type} -> ${result_type} (%lhs: tile<f32>, %rhs: tile<f32>) {
    %both = ${op} %lhs, %rhs : tile<f32>
    yield %both : tile<f32>
  }
#endmacro

// x * (1 + tanh(u)) / 2 is x / (1 + exp(-2u)), where u = sqrt(2 / pi) * (x + 0.044715 * x^3).
#macro gelu(result, x, type)
  ${result}_linear = constant <f32: -2.3022081981443252> : ${type}
  ${result}_cubic = constant <f32: -0.1029432395800235> : ${type}
  ${result}_one = constant <f32: 1.0> : ${type}
  ${result}_square = mulf ${x}, ${x} : ${type}
  ${result}_factor = fma ${result}_square, ${result}_cubic, ${result}_linear : ${type}
  ${result}_exponent = mulf ${result}_factor, ${x} : ${type}
  ${result}_power = exp2 ${result}_exponent : ${type}
  ${result}_divisor = addf ${result}_power, ${result}_one : ${type}
  ${result} = divf ${x}, ${result}_divisor rounding<approx> : ${type}
#endmacro

// What a norm multiplies a row by, from the sum of its squares.
#macro scale(result, total, type)
  ${result}_share = constant <f32: ${1 / WIDTH}> : ${type}
  ${result}_epsilon = constant <f32: 1.0e-5> : ${type}
  ${result}_variance = fma ${total}, ${result}_share, ${result}_epsilon : ${type}
  ${result} = rsqrt ${result}_variance : ${type}
#endmacro
