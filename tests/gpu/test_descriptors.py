"""Tensor descriptors keep their meaning, stay within their rows, and complete their stores."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import descriptor_kernels as kernels
from support.gpu_running import DEVICES, compiled, launcher

import tt_opt
from tt_opt import interp, ptxsim
from tt_opt.compiler.inputs import Source, load_module
from tt_opt.passes.tma import tma_lowering
from tt_opt.runtime.arguments import ArgumentError
from tt_opt.runtime.sim import SimulationError
from tt_opt.syntax import parse, print_module
from tt_opt.targets.options import Options

pytestmark = pytest.mark.filterwarnings("error")
on_each_device = pytest.mark.parametrize("device", DEVICES)
FLOATS = "*fp32:16,*fp32:16"
TYPES = {"fp16": "f2", "bf16": ml_dtypes.bfloat16, "fp32": "f4", "fp64": "f8", "i8": "i1", "i32": "i4", "u32": "u4"}


def ttir(kernel, signature, **constants):
    signature = ",".join([signature, *(f"{name}={value!r}" for name, value in constants.items())])
    with open(kernels.__file__) as file:
        source = Source(kernels.__file__, file.read())
    return print_module(load_module(source, Options(kernel=kernel.__name__), signature))


def aligned(values, dtype="f4"):
    values = np.asarray(values).astype(dtype)
    array = ptxsim.allocate(values.nbytes).view(dtype).reshape(values.shape)
    array[...] = values
    return array


def numbers(*shape, dtype="f4"):
    return aligned(np.random.default_rng(sum(shape)).integers(-4, 5, shape), dtype)


def tiles(*values):
    return aligned(np.repeat(values, 256).reshape(-1, 8, 32))


def host(array, *shape):
    return [array, *shape, *(stride // array.itemsize for stride in array.strides)]


def with_nan_padding(text):
    module = parse(text, "kernel.mlir")
    kernel = module.kernel(None)
    kernel.arg_attrs = ({"tt_opt.padding": "nan"}, *map(kernel.param_attrs, range(1, len(kernel.params))))
    return print_module(module)


@on_each_device
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (kernels.keep_one, [2, 1, 22, 23, 24]),
        (kernels.lag_by_two, [0, 0, 12, 123, 234]),
        (kernels.store_behind, [1, 2, 3, 4, 0]),
        (kernels.call_twice, [123, 0, 0, 0, 0]),
        (kernels.renew, [0, 1, 1, 3, 3]),
    ],
    ids=lambda item: getattr(item, "__name__", ""),
)
def test_a_descriptor_outlives_the_next_one_made_in_its_place(kernel, expected, device):
    y = tiles(0, 0, 0, 0, 0)
    launcher(ttir(kernel, f"{FLOATS},i32"), device)(1, [tiles(0, 1, 2, 3, 4), y, 5])
    assert_array_equal(y, tiles(*expected))


def test_a_descriptor_outlives_the_next_one_in_ttgir_that_builds_its_own_maps(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tma_lowering, "separate_maps", lambda module: None)
        text = compiled(ttir(kernels.keep_one, f"{FLOATS},i32"), until="ttgir").asm["ttgir"]
    y = tiles(0, 0, 0, 0, 0)
    launcher(text, "sim")(1, [tiles(0, 1, 2, 3, 4), y, 5])
    assert_array_equal(y, tiles(2, 1, 22, 23, 24))


def test_a_descriptor_that_replaces_the_last_is_built_once():
    text = compiled(ttir(kernels.renew, f"{FLOATS},i32"), until="ttgir").asm["ttgir"]
    assert text.partition("tt.func private")[0].count("ttng.tensormap_create") == 1


@on_each_device
def test_a_kept_descriptor_may_be_the_hosts_with_its_padding(device):
    text = with_nan_padding(ttir(kernels.from_host_or_loop, f"tensordesc<fp32[8,32]>,{FLOATS},i32"))
    y, expected = tiles(0, 0, 0, 0), tiles(50, 51, 3, 4)
    expected[:2, 5:] = np.nan
    launcher(text, device)(1, [*host(tiles(50)[0], 5, 32), tiles(0, 1, 2, 3), y, 4])
    assert_array_equal(y, expected)


@pytest.mark.parametrize("target", ["interp", "native", "sm_80", "sm_90", "gfx942"])
def test_a_host_descriptor_pads_with_nan(target):
    text = with_nan_padding(ttir(kernels.from_host_or_loop, f"tensordesc<fp32[8,32]>,{FLOATS},i32"))
    y, expected = tiles(0), tiles(np.nan)
    expected[0, :5, :30] = 51
    args = [*host(tiles(50)[0], 5, 30), tiles(1), y, 1]
    if target == "interp":
        interp.run(parse(text, "kernel.mlir"), 1, args)
    else:
        tt_opt.compile(text, arch=target, device="cpu" if target == "native" else "sim")[1](*args)
    assert_array_equal(y, expected)


@on_each_device
def test_fp8_is_padded_with_nan_too(device):
    text = with_nan_padding(ttir(kernels.copy_tile, "tensordesc<fp8e5[8,32]>,*fp32:16"))
    x, y, expected = aligned(np.full((8, 32), 2), ml_dtypes.float8_e5m2), tiles(0), tiles(np.nan)
    expected[0, :5, :30] = 2
    launcher(text, device)(1, [*host(x, 5, 30), y])
    assert_array_equal(y, expected)


@on_each_device
@pytest.mark.parametrize("form", ["if", "loop", "return", "loaded"])
def test_an_invalid_descriptor_is_refused_only_if_it_is_used(form, device):
    launch = launcher(ttir(kernels.maybe_used, f"{FLOATS},i32,i32", FORM=form), device)
    x, y = tiles(7, 7), tiles(0, 0)
    for base, stride in ((x, 33), (x, -32), (None, 32)):
        y[0] = 0
        launch(1, [base, y, stride, 0])
        assert_array_equal(y, tiles(1, 0))
    y[1] = 1
    launch(1, [x, y, 32, 1])
    assert_array_equal(y, tiles(7, 1))
    if form != "loaded":
        with pytest.raises(ArgumentError, match="multiples of 16 bytes"):
            launch(1, [x, y, 33, 1])


@on_each_device
@pytest.mark.parametrize(
    ("kind", "element", "rows", "columns", "ctas"),
    [
        ("store", "fp16", 8, 256, 1),
        ("store", "i8", 1, 16, 1),
        ("store", "fp64", 4, 32, 2),
        ("add", "fp32", 8, 64, 1),
        ("add", "bf16", 2, 64, 1),
        ("min", "fp16", 8, 32, 1),
        ("min", "i32", 4, 16, 1),
        ("xor", "u32", 4, 16, 1),
    ],
)
def test_a_store_leaves_the_bytes_beyond_a_ragged_row(kind, element, rows, columns, ctas, device):
    text = ttir(kernels.ragged, f"*{element}:16,*{element}:16,i32", KIND=kind, ROWS=rows, COLUMNS=columns)
    launch, x = launcher(text, device, num_ctas=ctas), numbers(2, rows, columns, dtype=TYPES[element])
    combine = {"store": lambda old, new: new, "add": np.add, "min": np.minimum, "xor": np.bitwise_xor}[kind]
    for n in (columns + 3, columns - 1, columns):
        y = numbers(3, 6, 320, dtype=TYPES[element])
        expected, height = y.copy(), min(rows, 3)
        inside = expected[1, 2 : 2 + height, :n]
        inside[...] = combine(inside, np.tile(x[0], 2)[:height, :n])
        launch(2, [x, y, n])
        assert_array_equal(y, expected)


@on_each_device
@pytest.mark.parametrize("stage", ["ttir", "ttgir"])
def test_a_store_through_a_chosen_host_descriptor_ends_with_its_row(stage, device):
    text = ttir(kernels.ragged_on_host, "*fp16:16,tensordesc<fp16[512]>,tensordesc<fp16[512]>,i32")
    launch, x = launcher(compiled(text, until=stage).asm[stage], device), numbers(512, dtype="f2")
    one, other = (aligned(np.full(512, 77), "f2") for _ in range(2))
    for which in (0, 1):
        launch(1, [x, *host(one, 301), *host(other, 7), which])
    assert_array_equal(one, np.where(np.arange(512) < 301, x, 77))
    assert_array_equal(other, np.where(np.arange(512) < 7, x, 77))


@pytest.mark.parametrize(
    ("device", "arch"), [("sim", "sm_90"), ("sim", "sm_100"), pytest.param("cuda", "sm_90", marks=pytest.mark.gpu)]
)
def test_a_specialised_product_ends_with_its_rows(device, arch):
    signature = "tensordesc<fp16[128,32]>,tensordesc<fp16[32,128]>,tensordesc<fp16[128,128]>,i32"
    a, b, c = numbers(130, 64, dtype="f2"), numbers(64, 208, dtype="f2"), aligned(np.full((131, 208), 77), "f2")
    expected = c.copy()
    expected[:130, :203] = a @ b[:, :203]
    launch = launcher(ttir(kernels.product, signature, BLOCK=128), device, arch)
    launch((2, 2), [*host(a, 130, 64), *host(b, 64, 208), *host(c, 130, 203), 64])
    assert_array_equal(c, expected)


@on_each_device
def test_an_empty_tensor_is_neither_read_nor_written(device):
    launch = launcher(ttir(kernels.add_one_to_rows, f"{FLOATS},i32,i32"), device)
    for rows, columns in ((0, 32), (8, 0), (-1, 30), (3, 30)):
        x, y = tiles(5), tiles(0)
        is_inside = (np.arange(8)[:, None] < rows) & (np.arange(32) < columns)
        launch(1, [x, y, rows, columns])
        assert_array_equal([x[0], y[0]], [np.where(is_inside, 6, 5), np.where(is_inside, 6, 1)])


def test_the_simulator_takes_a_size_of_zero_as_the_hardware_does():
    x, text = tiles(5), ttir(kernels.add_one_to_rows, f"{FLOATS},i32,i32")
    launcher(text, "sim", disable=frozenset({"avoid-empty-maps"}))(1, [x, tiles(0), 0, 32])
    assert_array_equal(x, tiles(6))


def test_rows_that_are_known_to_be_whole_chunks_need_no_threads():
    def has_plain_stores(n):
        text = ttir(kernels.ragged, f"{FLOATS},{n}", KIND="store", ROWS=8, COLUMNS=32)
        return "st.global" in compiled(text, until="ptx").asm["ptx"]

    assert has_plain_stores("i32")
    assert not has_plain_stores("i32:16")


@pytest.mark.parametrize(
    ("device", "arch", "count", "columns"),
    [
        ("sim", "sm_90", 16, 64),
        ("sim", "sm_120", 8, 16),
        ("sim", "sm_100", 32, 64),
        ("sim", "sm_100", 4, 16),
        ("sim", "sm_100", 8, 8),
        pytest.param("cuda", "sm_90", 16, 64, marks=pytest.mark.gpu),
    ],
)
def test_gathers_and_scatters_on_every_chip(device, arch, count, columns):
    signature = f"tensordesc<fp16[1,{columns}]>,*fp16:16,*i32:16,i32"
    x, y, n = numbers(30, 64, dtype="f2"), aligned(np.full((42, 64), 77), "f2"), columns - 3
    rows = aligned(np.random.default_rng(1).permutation(42)[:count] - 2, "i4")
    expected = y.copy()
    for row in rows[rows < 38]:
        expected[row + 2, :n] = x[1, :n] + (x[row, :n] if 0 <= row < 30 else 0)
    launch = launcher(ttir(kernels.move_rows, signature, ROWS=count, COLUMNS=columns), device, arch)
    launch(1, [*host(x, 30, 64), y, rows, n])
    assert_array_equal(y, expected)


@on_each_device
def test_a_release_publishes_a_store(device):
    y = tiles(0)
    launcher(ttir(kernels.hand_over, f"{FLOATS},*i32:16"), device)(2, [tiles(0), y, aligned([0], "i4")])
    assert_array_equal(y, tiles(9))


def test_the_simulator_holds_back_a_store_that_is_only_read():
    x, y, text = tiles(0), tiles(1), ttir(kernels.hand_over, f"{FLOATS},*i32:16")
    with pytest.raises(SimulationError, match=r"overwrites global memory, read by cluster \(1, 0, 0\)"):
        launcher(text, "sim", disable=frozenset({"complete-tma-stores"}))(2, [x, y, aligned([0], "i4")])
    assert_array_equal([x, y], [tiles(9), tiles(0)])


@on_each_device
@pytest.mark.parametrize("form", ["plain", "barrier", "call", "loop", "overwrite"])
def test_a_program_sees_its_own_store(form, device):
    text = ttir(kernels.read_back, f"{FLOATS},*fp32:16,i32", FORM=form)
    x, y = tiles(0), tiles(0)
    launcher(compiled(text, until="ttgir").asm["ttgir"], device)(1, [x, x, y, 3])
    assert_array_equal([x, y], [tiles(5 if form == "overwrite" else 9)] * 2)


@on_each_device
@pytest.mark.parametrize(("element", "rows", "columns", "centres"), [("i8", 4, 16, False), ("fp32", 8, 128, True)])
def test_two_ctas_split_a_tile_into_boxes_that_tma_takes(element, rows, columns, centres, device):
    text = ttir(kernels.centre_rows, f"*{element}:16,*{element}:16", ROWS=rows, COLUMNS=columns, CENTRES=centres)
    x, y = (numbers(rows, columns, dtype=TYPES[element]) for _ in range(2))
    launcher(text, device, num_ctas=2)(1, [x, y])
    assert_array_equal(y, x - centres * x.max(1, keepdims=True) + np.arange(x.size).reshape(x.shape))


@pytest.mark.parametrize("arch", ["sm_90", "sm_120"])
def test_a_load_without_multicast_names_its_own_cta(arch):
    ptx = compiled(ttir(kernels.renew, f"{FLOATS},i32"), arch).asm["ptx"]
    assert "cp.async.bulk.tensor.2d.shared::cta.global" in ptx
    assert "shared::cluster" not in ptx


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"box": (8, 4)}, "8 bytes, not a multiple of 16"),
        ({"box": (16,)}, "needs 2 sizes"),
        ({"strides_bytes": (1 << 40,)}, "below 2"),
        ({"data_type": 14, "box": (64, 4)}, "boxes of 128"),
        ({"data_type": 14, "box": (128, 4), "address": 4112}, "multiple of 32"),
    ],
)
def test_the_simulator_refuses_the_maps_that_the_driver_does(change, complaint):
    valid = ptxsim.TensorMap(4096, (128, 4), (128,), (16, 4), data_type=0, swizzle=0)
    assert len(valid.encode()) == 128
    with pytest.raises(ptxsim.Fault, match=complaint):
        valid._replace(**change).encode()
