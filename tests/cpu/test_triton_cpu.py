"""IR in the forms that triton-cpu gives it, against NumPy, in the interpreter, as native code and with checks."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import tt_opt
from tt_opt import interp
from tt_opt.cli import run
from tt_opt.compiler import run_passes
from tt_opt.dialects import find_op, op_names
from tt_opt.ir import CompileError
from tt_opt.ir.traits import IMPORTED
from tt_opt.syntax import parse, print_module

LIT_TESTS = Path(__file__).parents[2] / "lit_tests" / "triton_cpu"
BF16 = ml_dtypes.bfloat16
TYPES = {"float32": "f32", "bfloat16": "bf16", "int32": "i32", "int16": "i16", "int8": "i8", "float16": "f16"}
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 3, 4, 8, 16))


def kernel(body, **arguments):
    """Each array `x` is a parameter `%x_ptr`, and a memref `%x` of its shape."""
    parameters, memrefs = [], ""
    for name, array in arguments.items():
        if isinstance(array, int):
            parameters.append(f"%{name}: i32")
            continue
        element, sizes = TYPES[array.dtype.name], "".join(f"{size}x" for size in array.shape)
        parameters.append(f"%{name}_ptr: !tt.ptr<{element}>")
        memrefs += f"%{name} = triton_cpu.ptr_to_memref %{name}_ptr : <{element}> -> memref<{sizes}{element}>\n"
    return f"tt.func public @k({', '.join(parameters)}) {{\n{CONSTANTS}{memrefs}{body}\ntt.return\n}}"


@pytest.fixture(params=["interp", "cpu", pytest.param("check", marks=pytest.mark.sweep)])
def launch(request):
    def launch(body, **arguments):
        text, values = kernel(body, **arguments), list(arguments.values())
        if request.param == "interp":
            module = parse(text)
            run_passes(module, ["import-triton-cpu"])
            interp.run(parse(print_module(module)), (1, 1, 1), values)
        else:
            tt_opt.compile(text, device=request.param)[(1,)](*values)

    return launch


def numbers(*shape, dtype=np.float32):
    """Small whole numbers, so that every sum and product is exact."""
    return np.random.default_rng(sum(shape)).integers(-8, 9, shape).astype(dtype)


def packed(matrix):
    """With neighbours along K side by side, as many as fill 32 bits."""
    count = 4 // matrix.itemsize
    return matrix.reshape(-1, count, matrix.shape[1]).transpose(0, 2, 1).reshape(-1, count * matrix.shape[1]).copy()


def test_rows_through_vectors_of_addresses(launch):
    x, y, z = numbers(2, 10), np.zeros(8, np.float32), np.zeros((2, 8), np.float32)
    body = """
    %bytes = arith.constant dense<[[0, 4], [40, 44]]> : vector<2x2xi64>
    %range = arith.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : vector<8xi32>
    %other = arith.constant dense<-1.0> : vector<8xf32>
    %start = tt.ptr_to_int %x_ptr : !tt.ptr<f32> -> i64
    %starts = vector.broadcast %start : i64 to vector<2x2xi64>
    %addresses = arith.addi %starts, %bytes : vector<2x2xi64>
    %ns = vector.splat %n : vector<8xi32>
    %mask = arith.cmpi slt, %range, %ns : vector<8xi32>
    %address = vector.extract %addresses[1, %c1] : i64 from vector<2x2xi64>
    %pointer = tt.int_to_ptr %address : i64 -> !tt.ptr<f32>
    %row = triton_cpu.ptr_to_memref %pointer : <f32> -> memref<8xf32>
    %a = vector.maskedload %row[%c0], %mask, %other : memref<8xf32>, vector<8xi1>, vector<8xf32> into vector<8xf32>
    %b = vector.load %x[%c0, %c2] : memref<2x10xf32>, vector<8xf32>
    %none = ub.poison : vector<2x8xf32>
    %one = vector.insert %a, %none [0] : vector<8xf32> into vector<2x8xf32>
    %both = vector.insert %b, %one [1] : vector<8xf32> into vector<2x8xf32>
    %as:8 = vector.to_elements %a : vector<8xf32>
    %later = vector.insert %as#2, %both [1, 7] : f32 into vector<2x8xf32>
    vector.store %later, %z[%c0, %c0] : memref<2x8xf32>, vector<2x8xf32>
    %kept = vector.extract %both[1] : vector<8xf32> from vector<2x8xf32>
    vector.maskedstore %y[%c0], %mask, %kept : memref<8xf32>, vector<8xi1>, vector<8xf32>
    """
    launch(body, x=x, y=y, z=z, n=5)
    assert z.tolist() == [[*x[1, 1:6], -1, -1, -1], [*x[0, 2:9], x[1, 3]]]
    assert y.tolist() == [*x[0, 2:7], 0, 0, 0]


def test_gather_scatter_and_a_scalar_loop_through_a_buffer(launch):
    x, y = numbers(16), np.zeros(16, np.float32)
    body = """
    %from = arith.constant dense<[5, -2, 9, 0]> : vector<4xi32>
    %to = arith.constant dense<[12, 8, 4, 0]> : vector<4xi32>
    %other = arith.constant dense<7.0> : vector<4xf32>
    %zero = arith.constant 0.0 : f32
    %some = vector.constant_mask [3] : vector<4xi1>
    %all = vector.create_mask %c8 : vector<4xi1>
    %buffer = memref.alloca() {alignment = 64 : i64} : memref<4xf32>
    %v = vector.gather %x[%c2] [%from], %some, %other
      : memref<16xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    vector.transfer_write %v, %buffer[%c0] : vector<4xf32>, memref<4xf32>
    %before = vector.transfer_read %buffer[%c1], %zero : memref<4xf32>, vector<4xf32>
    scf.for %i = %c1 to %c4 step %c1 {
      %j = affine.apply affine_map<(d0)[s0] -> ((d0 * 2 - s0) floordiv 2 + d0 mod 1 + (-d0) ceildiv 4)>(%i)[%c1]
      %p = memref.load %buffer[%j] : memref<4xf32>
      %q = memref.load %buffer[%i] : memref<4xf32>
      %sum = arith.addf %p, %q : f32
      memref.store %sum, %buffer[%i] : memref<4xf32>
    }
    %sums = vector.load %buffer[%c0] : memref<4xf32>, vector<4xf32>
    %base = triton_cpu.ptr_to_memref %y_ptr : <f32> -> memref<f32>
    vector.scatter %base[] [%to], %all, %sums : memref<f32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
    vector.scatter %y[%c1] [%to], %all, %before : memref<16xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
    """
    launch(body, x=x, y=y)
    gathered = [x[7], x[0], x[11], 7]
    assert y[12::-4].tolist() == np.cumsum(gathered).tolist()
    assert y[13::-4].tolist() == [*gathered[1:], 0]


DESCRIPTOR = """
    %source = tt.make_tensor_descriptor %x_ptr, [%rows, %columns], [%stride, %one] : <f32>, <tensor<4x8xf32>>
    %array = triton_cpu.extract_memref %source : <tensor<4x8xf32>> -> memref<?x?xf32, strided<[?, 1]>>
    %i = arith.index_cast %four : i32 to index
    %j = arith.index_castui %four : i32 to index
"""
BLOCK_POINTER = """
    %height = arith.extsi %rows : i32 to i64
    %width = arith.extsi %columns : i32 to i64
    %first = tt.make_tensor_ptr %x_ptr, [%height, %width], [%stride, %one], [%nought, %four]
      {order = array<i32: 1, 0>} : <tensor<4x8xf32>>
    %source = scf.for %k = %c0 to %c1 step %c1 iter_args(%block = %first) -> (!tt.ptr<tensor<4x8xf32>>) {
      %next = tt.advance %block, [%four, %nought] : <tensor<4x8xf32>>
      scf.yield %next : !tt.ptr<tensor<4x8xf32>>
    }
    %array = triton_cpu.extract_memref %source : <tensor<4x8xf32>> -> memref<?x?xf32, strided<[?, 1]>>
    %i, %j = triton_cpu.extract_indices %source : <tensor<4x8xf32>> -> index, index
"""


@pytest.mark.parametrize("source", [DESCRIPTOR, BLOCK_POINTER], ids=["descriptor", "block pointer"])
def test_transfers_stop_at_the_ends_of_an_array(launch, source):
    x, y = numbers(7, 12), np.zeros((8, 4), np.float32)
    block = np.full((4, 8), 9, np.float32)
    block[:3, :6] = x[4:, 4:10]
    after = x.copy()
    after[4:, 4:10] *= -1
    body = f"""
    %stride = arith.constant 12 : i64
    %one = arith.constant 1 : i64
    %nought = arith.constant 0 : i32
    %four = arith.constant 4 : i32
    %padding = arith.constant 9.0 : f32
    {source}
    %v = vector.transfer_read %array[%i, %j], %padding : memref<?x?xf32, strided<[?, 1]>>, vector<4x8xf32>
    %negated = arith.negf %v : vector<4x8xf32>
    vector.transfer_write %negated, %array[%i, %j] : vector<4x8xf32>, memref<?x?xf32, strided<[?, 1]>>
    vector.transfer_write %v, %y[%c0, %c0] {{in_bounds = [true, true], permutation_map = affine_map<(a, b) -> (b, a)>}}
      : vector<4x8xf32>, memref<8x4xf32>
    """
    launch(body, x=x, y=y, rows=7, columns=10)
    assert np.array_equal(y, block.T) and np.array_equal(x, after)


def test_views_and_a_transfer_with_a_map_and_a_mask(launch):
    x, y, facts = numbers(4, 6, 8), np.zeros((4, 2, 2), np.float32), np.zeros(4, np.int32)
    body = """
    %zero = arith.constant 0.0 : f32
    %plane = memref.subview %x[%c2, 1, 0] [1, 2, 8] [1, 2, 1]
      : memref<4x6x8xf32> to memref<2x8xf32, strided<[16, 1], offset: ?>>
    %pairs = memref.expand_shape %plane [[0], [1, 2]] output_shape [2, 4, 2]
      : memref<2x8xf32, strided<[16, 1], offset: ?>> into memref<2x4x2xf32, strided<[16, 2, 1], offset: ?>>
    %mask = vector.constant_mask [2, 3] : vector<2x4xi1>
    %v = vector.transfer_read %pairs[%c0, %c0, %c1], %zero, %mask
      {in_bounds = [true, true, true], permutation_map = affine_map<(d0, d1, d2) -> (d1, 0, d0)>}
      : memref<2x4x2xf32, strided<[16, 2, 1], offset: ?>>, vector<4x2x2xf32>
    %flat = memref.collapse_shape %y [[0], [1, 2]] : memref<4x2x2xf32> into memref<4x4xf32>
    %w = vector.shape_cast %v : vector<4x2x2xf32> to vector<4x4xf32>
    memref.prefetch %flat[%c0, %c0], write, locality<3>, data : memref<4x4xf32>
    vector.store %w, %flat[%c0, %c0] : memref<4x4xf32>, vector<4x4xf32>
    %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %plane
      : memref<2x8xf32, strided<[16, 1], offset: ?>> -> memref<f32>, index, index, index, index, index
    %numbers = vector.from_elements %offset, %sizes#1, %strides#0, %strides#1 : vector<4xindex>
    %narrow = arith.index_cast %numbers : vector<4xindex> to vector<4xi32>
    vector.store %narrow, %facts[%c0] : memref<4xi32>, vector<4xi32>
    """
    launch(body, x=x, y=y, facts=facts)
    picked = x[2, 1:4:2, 1::2] * [1, 1, 1, 0]
    assert np.array_equal(y, np.broadcast_to(picked.T[:, None], y.shape)) and facts.tolist() == [104, 8, 16, 1]


def test_rearrangements(launch):
    x, y = numbers(4, 4, dtype=np.int16) * 257, np.zeros((7, 16), np.int16)
    stores = "".join(
        f"""%flat{row} = vector.shape_cast %r{row} : vector<{shape}xi16> to vector<16xi16>
        %at{row} = arith.constant {row} : index
        vector.store %flat{row}, %y[%at{row}, %c0] : memref<7x16xi16>, vector<16xi16>
        """
        for row, shape in enumerate(["4x4", "4x4", "4x4", "4x4", "4x4", "2x8", "2x2x4"])
    )
    body = """
    %v = vector.load %x[%c0, %c0] : memref<4x4xi16>, vector<4x4xi16>
    %r0 = vector.transpose %v, [1, 0] : vector<4x4xi16> to vector<4x4xi16>
    %even, %odd = vector.deinterleave %v : vector<4x4xi16> -> vector<4x2xi16>
    %r1 = vector.interleave %odd, %even : vector<4x2xi16> -> vector<4x4xi16>
    %r2 = vector.shuffle %v, %r0 [7, 0, 4, 4] : vector<4x4xi16>, vector<4x4xi16>
    %part = vector.extract_strided_slice %v {offsets = [1, 2], sizes = [2, 2], strides = [1, 1]}
      : vector<4x4xi16> to vector<2x2xi16>
    %r3 = vector.insert_strided_slice %part, %r0 {offsets = [2, 1], strides = [1, 1]}
      : vector<2x2xi16> into vector<4x4xi16>
    %words = vector.bitcast %v : vector<4x4xi16> to vector<4x2xi32>
    %eight = arith.constant dense<8> : vector<4x2xi32>
    %shifted = arith.shrui %words, %eight : vector<4x2xi32>
    %r4 = vector.bitcast %shifted : vector<4x2xi32> to vector<4x4xi16>
    %row = vector.load %x[%c3, %c0] : memref<4x4xi16>, vector<4xi16>
    %last = vector.extractelement %row[%c3 : index] : vector<4xi16>
    %changed = vector.insertelement %last, %row[%c1 : index] : vector<4xi16>
    %e:4 = vector.to_elements %changed : vector<4xi16>
    %made = vector.from_elements %e#2, %last, %e#0, %e#1, %e#2, %e#3, %e#0, %e#1 : vector<8xi16>
    %r5 = vector.broadcast %made : vector<8xi16> to vector<2x8xi16>
    %step = vector.step : vector<4xindex>
    %counts = arith.index_cast %step : vector<4xindex> to vector<4xi16>
    %r6 = vector.broadcast %counts : vector<4xi16> to vector<2x2x4xi16>
    """
    launch(body + stores, x=x, y=y)
    patched = x.T.copy()
    patched[2:, 1:3] = x[1:3, 2:]
    rows = [
        x.T,
        x[:, [1, 0, 3, 2]],
        np.vstack([x, x.T])[[7, 0, 4, 4]],
        patched,
        (x.view(np.uint32) >> 8).view(np.int16),
    ]
    rows += [np.tile(x[3, [2, 3, 0, 3, 2, 3, 0, 3]], 2), np.tile(np.arange(4), 4)]
    assert y.tolist() == [row.ravel().tolist() for row in rows]


def test_the_first_part_of_a_costly_vector_and_then_the_rest(launch):
    x, y = numbers(2, 8), np.zeros((2, 8), np.float32)
    body = """
    %v = vector.load %x[%c0, %c0] : memref<2x8xf32>, vector<8xf32>
    %w = vector.load %x[%c1, %c0] : memref<2x8xf32>, vector<8xf32>
    %r = arith.remf %v, %w : vector<8xf32>
    %first = vector.extract_strided_slice %r {offsets = [0], sizes = [4], strides = [1]}
      : vector<8xf32> to vector<4xf32>
    vector.store %first, %y[%c0, %c0] : memref<2x8xf32>, vector<4xf32>
    vector.store %r, %y[%c1, %c0] : memref<2x8xf32>, vector<8xf32>
    """
    x[1] = 3
    launch(body, x=x, y=y)
    assert y.tolist() == [[*np.fmod(x[0, :4], 3), 0, 0, 0, 0], np.fmod(x[0], 3).tolist()]


def test_reductions(launch):
    x, y = numbers(2, 4, 8, dtype=np.int32), np.zeros(12, np.int32)
    kinds = ["add", "mul", "minsi", "maxsi", "minui", "maxui", "and", "xor"]
    body = """
    %v = vector.load %x[%c0, %c0, %c0] : memref<2x4x8xi32>, vector<2x4x8xi32>
    %start = arith.constant dense<100> : vector<4xi32>
    %sums = vector.multi_reduction <add>, %v, %start [0, 2] : vector<2x4x8xi32> to vector<4xi32>
    vector.store %sums, %y[%c8] : memref<12xi32>, vector<4xi32>
    %row = vector.extract %v[1, 2] : vector<8xi32> from vector<2x4x8xi32>
    """
    for place, kind in enumerate(kinds):
        body += f"""%{kind} = vector.reduction <{kind}>, %row, %n : vector<8xi32> into i32
        %at{place} = arith.constant {place} : index
        memref.store %{kind}, %y[%at{place}] : memref<12xi32>
        """
    launch(body, x=x, y=y, n=3)
    row = np.append(x[1, 2], 3).astype(np.int32)
    unsigned = row.view(np.uint32)
    wanted = [row.sum(), row.prod(), row.min(), row.max(), row[unsigned.argmin()], row[unsigned.argmax()]]
    assert y.tolist() == [*wanted, np.bitwise_and.reduce(row), np.bitwise_xor.reduce(row), *(x.sum((0, 2)) + 100)]


def test_math_and_rounding(launch):
    x, y, halves = numbers(8) / 7 + 0.01, np.zeros((3, 8), np.float32), np.zeros(8, np.float16)
    high = numbers(8, dtype=np.int32)
    products = high.view(np.uint32).astype(np.uint64) ** 2
    body = """
    %v = vector.load %x[%c0] : memref<8xf32>, vector<8xf32>
    %a = math.sinh %v : vector<8xf32>
    %b = triton_cpu.extern_elementwise %a, %v {pure = true, symbol = "Sleef_fmodf%(numel)"}
      : (vector<8xf32>, vector<8xf32>) -> vector<8xf32>
    %c = vector.fma %v, %v, %a : vector<8xf32>
    vector.store %a, %y[%c0, %c0] : memref<3x8xf32>, vector<8xf32>
    vector.store %b, %y[%c1, %c0] : memref<3x8xf32>, vector<8xf32>
    vector.store %c, %y[%c2, %c0] : memref<3x8xf32>, vector<8xf32>
    %h = arith.truncf %v toward_zero : vector<8xf32> to vector<8xf16>
    vector.store %h, %halves[%c0] : memref<8xf16>, vector<8xf16>
    %i = vector.load %high[%c0] : memref<8xi32>, vector<8xi32>
    %lower, %upper = arith.mului_extended %i, %i : vector<8xi32>
    vector.store %upper, %high[%c0] : memref<8xi32>, vector<8xi32>
    """
    launch(body, x=x, y=y, halves=halves, high=high)
    np.testing.assert_allclose(y, [np.sinh(x), np.fmod(y[0], x), x * x + np.sinh(x)], rtol=1e-5)
    assert np.array_equal(halves, (x.view(np.uint32) & 0xFFFFE000).view(np.float32))
    assert np.array_equal(high.view(np.uint32), products >> np.uint64(32))


def operands(*types):
    """Loads `%a`, `%b` and `%c`, which have these shapes and elements, as `%va`, `%vb` and `%vc`."""
    return "".join(
        f"%v{name} = vector.load %{name}[{', '.join(['%c0'] * type.count('x'))}] : memref<{type}>, vector<{type}>\n"
        for name, type in zip("abc", types)
    )


def test_dot_and_contractions(launch):
    a, b, c = numbers(8, 4, dtype=BF16), numbers(4, 16, dtype=BF16), numbers(8, 16)
    wanted = c + 2 * (a.astype(np.float32) @ b.astype(np.float32))
    body = """
    %once = triton_cpu.dot %va, %vb, %vc, inputPrecision = tf32
      : vector<8x4xbf16> * vector<4x16xbf16> -> vector<8x16xf32>
    %pairs = vector.shape_cast %va : vector<8x4xbf16> to vector<8x2x2xbf16>
    %rows = vector.shape_cast %vb : vector<4x16xbf16> to vector<2x2x16xbf16>
    %words = vector.transpose %rows, [0, 2, 1] : vector<2x2x16xbf16> to vector<2x16x2xbf16>
    %turned = vector.transpose %once, [1, 0] : vector<8x16xf32> to vector<16x8xf32>
    %twice = vector.contract {
      indexing_maps = [affine_map<(m, n, k, p) -> (m, k, p)>, affine_map<(m, n, k, p) -> (k, n, p)>,
                       affine_map<(m, n, k, p) -> (n, m)>],
      iterator_types = ["parallel", "parallel", "reduction", "reduction"], kind = #vector.kind<add>}
      %pairs, %words, %turned : vector<8x2x2xbf16>, vector<2x16x2xbf16> into vector<16x8xf32>
    %back = vector.transpose %twice, [1, 0] : vector<16x8xf32> to vector<8x16xf32>
    vector.store %back, %c[%c0, %c0] : memref<8x16xf32>, vector<8x16xf32>
    """
    launch(operands("8x4xbf16", "4x16xbf16", "8x16xf32") + body, a=a, b=b, c=c)
    assert np.array_equal(c, wanted)


@pytest.mark.parametrize(
    ("dialect", "dtype", "product"), [("x86.amx", BF16, "mulf %ta"), ("amx", np.int8, "muli %ta zext")], ids=["f", "i"]
)
def test_amx_tiles(launch, dialect, dtype, product):
    depth, sums = 64 // np.dtype(dtype).itemsize, np.float32 if dtype is BF16 else np.int32
    a, b, c = numbers(16, 2 * depth, dtype=dtype), numbers(2 * depth, 16, dtype=dtype), np.zeros((16, 20), sums)
    element, wide = TYPES[a.dtype.name], TYPES[c.dtype.name]
    tile, acc = f"!{dialect}.tile<16x{depth}x{element}>", f"!{dialect}.tile<16x16x{wide}>"
    body = f"""
    %zero = {dialect}.tile_zero : {acc}
    %total = scf.for %k = %c0 to %c2 step %c1 iter_args(%sum = %zero) -> ({acc}) {{
      %column = affine.apply affine_map<(d0) -> (d0 * {depth})>(%k)
      %row = arith.muli %k, %c16 : index
      %ta = {dialect}.tile_load %a[%c0, %column] : memref<16x{2 * depth}x{element}> into {tile}
      %tb = {dialect}.tile_load %b[%row, %c0] : memref<32x{depth}x{element}> into {tile}
      %next = {dialect}.tile_{product}, %tb, %sum : {tile}, {tile}, {acc}
      scf.yield %next : {acc}
    }}
    {dialect}.tile_store %c[%c0, %c4], %total : memref<16x20x{wide}>, {acc}
    """
    launch(body, a=a, b=packed(b), c=c)
    left = a.view(np.uint8) if "zext" in product else a
    assert np.array_equal(c[:, 4:], left.astype(sums) @ b.astype(sums)) and not c[:, :4].any()


def test_avx_dots_and_conversions(launch):
    a, b, c = numbers(16, dtype=BF16), numbers(16, dtype=BF16)[::-1].copy(), numbers(8)
    x, y = a.astype(np.float32), b.astype(np.float32)
    wanted = c + (x * y).reshape(8, 2).sum(1) + x[0] * y[::2] + y[1::2]
    body = """
    %dot = x86.avx512.dot %vc, %va, %vb : vector<16xbf16> -> vector<8xf32>
    %first = x86.avx.bcst_to_f32.packed %a : memref<16xbf16> -> vector<8xf32>
    %even = x86.avx.cvt.packed.even.indexed_to_f32 %b : memref<16xbf16> -> vector<8xf32>
    %odd = x86.avx.cvt.packed.odd.indexed_to_f32 %b : memref<16xbf16> -> vector<8xf32>
    %more = vector.fma %first, %even, %dot : vector<8xf32>
    %total = arith.addf %more, %odd : vector<8xf32>
    vector.store %total, %c[%c0] : memref<8xf32>, vector<8xf32>
    """
    launch(operands("16xbf16", "16xbf16", "8xf32") + body, a=a, b=b, c=c)
    assert np.array_equal(c, wanted)


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_library_of_products(launch, is_packed):
    a, b, c = numbers(4, 24, dtype=BF16), numbers(24, 8, dtype=BF16), numbers(4, 8)
    wanted = c + a.astype(np.float32) @ b.astype(np.float32)
    given, (rows, columns) = (packed(b), (4, 16)) if is_packed else (b, (8, 8))
    block = f"memref<{rows}x{columns}xbf16, strided<[{columns}, 1]>>"
    body = f"""
    %m = arith.constant 4 : i64
    %n = arith.constant 8 : i64
    %lda = arith.constant 24 : index
    %step = arith.constant 128 : index
    %skips = arith.constant {str(is_packed).lower()}
    %first = memref.subview %b[0, 0] [{rows}, {columns}] [1, 1] : memref<{3 * rows}x{columns}xbf16> to {block}
    %handle = "triton_cpu.brgemm_create"(%m, %n, %n, %c3, %lda, %c{columns}, %c8, %c16, %step, %skips)
      <{{dtypeA = vector<4x8xbf16>, dtypeB = vector<8x8xbf16>, dtypeC = f32}}>
      : (i64, i64, i64, index, index, index, index, index, index, i1) -> index
    "triton_cpu.brgemm_execute"(%handle, %a, %first, %c, %c16, %step, %step, %c3, %skips)
      : (index, memref<4x24xbf16>, {block}, memref<4x8xf32>, index, index, index, index, i1) -> ()
    """
    launch(body, a=a, b=given, c=c)
    assert np.array_equal(c, wanted)


def test_tensors_between_passes_and_printing(launch, capfd):
    x = np.array([4, 5, 6, 7], np.int32)
    body = """
    %range = tt.make_range {start = 0 : i32, end = 4 : i32} : tensor<4xi32>
    %base = tt.splat %x_ptr : !tt.ptr<i32> -> tensor<4x!tt.ptr<i32>>
    %pointers = tt.addptr %base, %range : tensor<4x!tt.ptr<i32>>, tensor<4xi32>
    %table = memref.alloca() : memref<4xi64>
    triton_cpu.store %pointers, %table : tensor<4x!tt.ptr<i32>>, memref<4xi64>
    %addresses = triton_cpu.load %table : memref<4xi64> -> tensor<4xi64>
    %as_vector = builtin.unrealized_conversion_cast %addresses : tensor<4xi64> to vector<4xi64>
    %reversed = vector.shuffle %as_vector, %as_vector [3, 2, 1, 0] : vector<4xi64>, vector<4xi64>
    %again = builtin.unrealized_conversion_cast %reversed : vector<4xi64> to tensor<4x!tt.ptr<i32>>
    %loaded = tt.load %again : tensor<4x!tt.ptr<i32>>
    %buffer = memref.alloc() : memref<4xi32>
    triton_cpu.store %loaded, %buffer : tensor<4xi32>, memref<4xi32>
    %any = memref.cast %buffer : memref<4xi32> to memref<*xi32>
    triton_cpu.print " x: " {hex = false, isSigned = array<i32: 1>} : %any : memref<*xi32>
    memref.dealloc %buffer : memref<4xi32>
    """
    launch(body, x=x)
    assert capfd.readouterr().out.splitlines() == [f"pid (0, 0, 0) idx ({i}) x: {7 - i}" for i in range(4)]


@pytest.mark.parametrize("device", ["interp", "check"])
def test_a_stray_access_is_reported_at_its_line(device, tmp_path):
    x = numbers(8)
    body = """%v = vector.load %x[%c0] : memref<8xf32>, vector<8xf32>
    vector.store %v, %x[%c1] : memref<8xf32>, vector<8xf32>"""
    (tmp_path / "k.ttcir").write_text(kernel(body, x=x))
    np.save(tmp_path / "x.npy", x)
    arguments = [str(tmp_path / "k.ttcir"), "--grid=1", f"--device={device}", f"--arg={tmp_path / 'x.npy'}"]
    result = CliRunner().invoke(run.main, arguments)
    assert result.exit_code == 1 and "k.ttcir:11:5: error" in result.output


def test_it_compiles_only_for_cpus():
    with pytest.raises(CompileError, match="only code for a CPU"):
        tt_opt.compile(kernel("", x=numbers(4)), arch="sm_90")


def test_every_op_is_in_the_test_of_the_syntax():
    module = parse((LIT_TESTS / "syntax.mlir").read_text())
    imported = {name for name in op_names() if find_op(name).traits & IMPORTED}
    assert imported - {op.name for op in module.walk()} == set()
    assert print_module(parse(print_module(module, generic=True))) == print_module(module)
