"""tt_opt.compile, and what a launch accepts."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tt_opt

EXAMPLES = Path(__file__).parents[2] / "examples"
SCALARS = """
tt.func @k(%out: !tt.ptr<bf16>, %half: bf16, %flag: i1, %count: i8 {tt.divisibility = 4 : i32}) {
  %number = arith.sitofp %count : i8 to bf16
  %chosen = arith.select %flag, %half, %number : bf16
  tt.store %out, %chosen : !tt.ptr<bf16>
  tt.return
}
"""


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture(scope="module", params=["cpu", "sim"])
def add(request):
    return tt_opt.compile(EXAMPLES / "add.ttir", device=request.param)


def test_every_public_name_exists():
    assert all(getattr(tt_opt, name) for name in tt_opt.__all__)


def test_a_program_is_text_a_path_or_a_module_which_stays_as_it_was():
    path = EXAMPLES / "add.ttir"
    module = tt_opt.parse(path.read_text())
    before = tt_opt.print_module(module)
    kernels = [tt_opt.compile(program, arch="sm_80") for program in (path, str(path), path.read_text(), module)]
    assert len({kernel.asm["ptx"] for kernel in kernels}) == 1
    assert list(kernels[0].asm) == ["ttir", "ttgir", "llir", "ptx", "cubin"]
    assert tt_opt.print_module(module) == before


@pytest.mark.parametrize("kind", ["numpy", "torch", "dlpack"])
def test_buffers_of_each_kind_are_changed_in_place(add, kind):
    wrap = {"numpy": np.asarray, "dlpack": OnlyDLPack}.get(kind) or pytest.importorskip("torch").from_numpy
    x, out = np.arange(1500, dtype=np.float32), np.zeros(1500, np.float32)
    add[2,](wrap(x), wrap(x), n=np.int64(1400), out_ptr=wrap(out))
    assert out.tolist() == [*range(0, 2800, 2), *[0] * 100]


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda add, x: add[1](x, x, x), r"add\(x_ptr: \*fp32, .*\) takes 4 arguments, not 3"),
        (lambda add, x: add[1](x, x.astype(float), x, 1), r"argument 1 \(y_ptr: \*fp32\) holds float64"),
        (lambda add, x: add[1](x, x.astype(">f4"), x, 1), "byte-swapped"),
        (lambda add, x: add[1](x, x, x[1:], 1), "argument 2 .* multiple of 16"),
        (lambda add, x: add[1](x, x, [1.0], 1), "must be an array or a tensor, not a list"),
        (lambda add, x: add[1](x, x, x, 1.5), "must be an integer, not 1.5"),
        (lambda add, x: add[1](x, x, x, 1 << 32), "does not fit 32 bits"),
        (lambda add, x: add[1](x, x, x, size=1), "no parameter 'size'"),
        (lambda add, x: add[1](x, x, n=1), "was not given: out_ptr"),
        (lambda add, x: add[1, 1, 1, 1], "a grid is one to three integers"),
        (lambda add, x: add[-1], "a grid is one to three integers"),
        (lambda add, x: add[1.0], "a grid is one to three integers"),
        (lambda add, x: add(x, x, x, 1), "a launch needs a grid"),
    ],
)
def test_wrong_arguments(add, launch, message):
    with pytest.raises(tt_opt.ArgumentError, match=message):
        launch(add, np.zeros(8, np.float32))


def test_a_tensor_on_another_device_is_refused(add):
    torch = pytest.importorskip("torch")
    x = torch.zeros(8)
    add[1](x, x, x, 8)
    with pytest.raises(tt_opt.ArgumentError, match="is on the device 'meta'"):
        add[1](x, x, x.to("meta"), 8)


def test_scalars_take_the_parameters_types():
    kernel, out = tt_opt.compile(SCALARS), np.zeros(1, ml_dtypes.bfloat16)
    kernel[1](out, 1.004, True, 0)
    assert out[0] == 1.0078125
    kernel[1](out, 1, False, -8)
    assert out[0] == -8
    with pytest.raises(tt_opt.ArgumentError, match="compiled for a multiple of 4"):
        kernel[1](out, 1.0, True, 3)


@pytest.mark.parametrize("wrong", [{"arch": "sm_1"}, {"num_warps": 3}, {"device": "tpu"}, {"disable": ["nothing"]}])
def test_wrong_options(wrong):
    with pytest.raises(ValueError):
        tt_opt.compile(SCALARS, **wrong)


def test_bad_input_raises_with_its_place():
    with pytest.raises(tt_opt.CompileError, match=r"<input>:4:\d+: error:"):
        tt_opt.compile(SCALARS.replace("%flag, %half", "%flag, %count"))


def test_a_kernel_loads_in_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    store = "%c = arith.constant 7 : i32  tt.store %p, %c : !tt.ptr<i32>"
    out = np.zeros(1, np.int32)
    tt_opt.compile(f"tt.func @loaded_only_here(%p: !tt.ptr<i32>) {{ {store}  tt.return }}")[1](out)
    assert out[0] == 7
