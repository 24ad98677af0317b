"""What both launchers, the one in Python and the one in a library, ask of the driver; and which ptxas serves it."""

import ctypes
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.corpus_cases import case
from support.simulated_driver import Driver, in_own_process, load_library

import tt_opt
from tt_opt import ptxsim
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia import toolkit
from tt_opt.codegen.nvidia.ptxas_faults import safe_ptx
from tt_opt.runtime import cuda

KERNELS = Path(__file__).with_name("kernels.py")
LAUNCHERS = pytest.mark.parametrize("launcher", ["python", "library"])
COOPERATIVE, OVERLAPPING = 2, 6

FIRST_ROWS = """
tt.func @rows(%d: !tt.tensordesc<tensor<8x16xi32>>, %m: i32, %n: i32, %pitch: i64, %one: i64, %out: !tt.ptr<i32>) {
  %zero = arith.constant 0 : i32
  %tile = tt.descriptor_load %d[%zero, %zero] : !tt.tensordesc<tensor<8x16xi32>> -> tensor<8x16xi32>
  %flat = tt.reshape %tile : tensor<8x16xi32> -> tensor<128xi32>
  %i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
  %p = tt.addptr %base, %i : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  tt.store %p, %flat : tensor<128x!tt.ptr<i32>>
  tt.return
}"""


def compiled(program=KERNELS, arch="sm_90", **keywords):
    source = {"kernel": "copy", "signature": "*i32,*i32"} if program is KERNELS else {}
    kernel = tt_opt.compile(program, arch=arch, **source, **keywords)
    return Artifacts(kernel.asm, kernel.metadata)


def numbers(count):
    array = ptxsim.allocate(4 * count).view("i4")
    array[:] = np.arange(count)
    return array


def one_program(launcher, kernel, folder):
    """A function that launches one program, on arrays that stand for device memory."""
    if launcher == "python":
        start = cuda.Launcher(kernel, stream=0)
        return lambda *args: start((1, 1, 1), [*map(passed, args)])
    function = load_library(folder, [kernel])

    def launch(*args):
        assert function((1, 1, 1), args) == 0

    return launch


def passed(value):
    return ctypes.c_void_p(value.ctypes.data) if isinstance(value, np.ndarray) else value


def copy_on(launcher, kernel, folder, **settings):
    x, out = numbers(16), 0 * numbers(16)
    driver = Driver(folder, 90, [kernel], [x, out], **settings)
    one_program(launcher, kernel, folder)(x, out)
    assert (out == x).all()
    return driver


@LAUNCHERS
@pytest.mark.parametrize("built_for, version, loaded", [("13", 12040, 12), ("13", 13000, 13), ("12", 12000, 12)])
@in_own_process
def test_each_driver_gets_code_that_it_takes(launcher, built_for, version, loaded, tmp_path, monkeypatch):
    monkeypatch.setenv("TT_CUDA_DRIVER", built_for)
    kernel = compiled()
    assert kernel.metadata["cuda_driver"] == int(built_for)
    assert copy_on(launcher, kernel, tmp_path, version=version).loaded_for == [loaded]


@in_own_process
def test_the_cache_follows_the_driver(tmp_path):
    driver = Driver(tmp_path, 90, [], [])
    for driver.version in (13000, 12080, 13020):
        assert compiled().metadata["cuda_driver"] == driver.version // 1000


@pytest.mark.parametrize(
    "installed, cuda, chosen",
    [("12.9 13.0 13.5", None, "13.5"), ("12.8 12.9 13.5", 12, "12.9"), ("13.0 12.9", 13, "12.9"), ("13.5", 12, None)],
)
def test_the_choice_of_ptxas(monkeypatch, installed, cuda, chosen):
    monkeypatch.setattr(toolkit, "ptxas_paths", lambda: [f"/{release}" for release in installed.split()])
    monkeypatch.setattr(toolkit, "_release_of", lambda path: tuple(map(int, path[1:].split("."))))
    ptxas = toolkit.best_ptxas(cuda)
    assert (ptxas and ptxas.path[1:]) == chosen


@pytest.mark.parametrize("name, reads_registers", [("flash_forward", True), ("matmul_f16_large_tile", False)])
def test_an_older_ptxas_sees_no_input_registers_in_flight(name, reads_registers):
    ptx = tt_opt.compile(case(name).ttir, device="sim", **case(name).options).asm["ptx"]
    partial_wait = r"wgmma\.wait_group\.sync\.aligned [1-9]"
    older, newer = safe_ptx(ptx, (12, 9)), safe_ptx(ptx, (13, 3))
    assert re.search(partial_wait, ptx) and newer.replace('.pragma "nounroll";\n{', "{") == ptx
    assert not re.search(partial_wait, older.split(".entry")[1]) if reads_registers else older == newer


@LAUNCHERS
@pytest.mark.parametrize("option, attribute", [("launch_cooperative_grid", COOPERATIVE), ("launch_pdl", OVERLAPPING)])
@in_own_process
def test_launch_attributes(launcher, option, attribute, tmp_path):
    kernel = compiled(**{option: True})
    assert "griddepcontrol" not in kernel.asm["ptx"]
    assert copy_on(launcher, kernel, tmp_path).launch_attributes == [{attribute: 1}]


@LAUNCHERS
@in_own_process
def test_sixteen_ctas(launcher, tmp_path):
    assert copy_on(launcher, compiled(num_ctas=16, num_warps=1), tmp_path).launched


@LAUNCHERS
@pytest.mark.parametrize("capability, kept", [(100, [False, True]), (120, [False, True]), (90, [True, True])])
@in_own_process
def test_the_maps_of_small_tensors_are_mended_on_blackwell(launcher, capability, kept, tmp_path):
    kernel, x, out = compiled(FIRST_ROWS, f"sm_{capability}"), numbers(1 << 16), 0 * numbers(128)
    driver = Driver(tmp_path, capability, [kernel], [x, out], sets_bit_85=True)
    launch = one_program(launcher, kernel, tmp_path)
    for rows in (1024, 1025):  # Just under 128 KiB, and just over.
        launch(x, rows, 16, 32, 1, out)
        assert (out.reshape(8, 16) == x.reshape(-1, 32)[:8, :16]).all()
    assert driver.kept_bit_85 == kept


class Exporter:
    """Passes host memory off as that of a GPU."""

    def __init__(self, array, gpu):
        self.array, self.gpu, self.streams = array, gpu, []

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
        start = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
        (ctypes.c_int32 * 2).from_address(start + 40)[:] = self.__dlpack_device__()
        return capsule


def like_torch(array, gpu):
    device = SimpleNamespace(type="cuda", index=gpu)
    methods = {"data_ptr": lambda: array.ctypes.data, "get_device": lambda: gpu}
    return SimpleNamespace(dtype="torch.int32", is_cuda=True, is_cpu=False, device=device, **methods)


@pytest.mark.parametrize("on_gpu", [Exporter, like_torch])
@in_own_process
def test_a_tensor_on_another_gpu_is_refused(on_gpu, tmp_path):
    kernel, x, out = compiled(), numbers(16), 0 * numbers(16)
    driver, launch = Driver(tmp_path, 90, [kernel], [x, out]), cuda.Launcher(kernel, stream=0)
    for driver.device in (0, 1):
        launch((1, 1, 1), [on_gpu(x, driver.device), on_gpu(out, driver.device)])
        with pytest.raises(tt_opt.ArgumentError, match=f"argument 1 .* is on the device 'cuda:{1 - driver.device}'"):
            launch((1, 1, 1), [on_gpu(x, driver.device), on_gpu(out, 1 - driver.device)])
    assert len(driver.launched) == 2 and (out == x).all()


@in_own_process
def test_an_exporter_is_told_the_stream(tmp_path):
    kernel, x, out = compiled(), Exporter(numbers(16), 0), Exporter(numbers(16), 0)
    driver, launch = Driver(tmp_path, 90, [kernel], [x.array, out.array]), cuda.Launcher(kernel, stream=0)
    x.array.flags.writeable = False
    for stream in (None, 0x5000, None):
        launch((1, 1, 1), [x, out], stream)
    assert [stream for _, _, stream in driver.launched] == [0, 0x5000, 0]
    assert x.streams == out.streams == [1, 0x5000, 1]
    with pytest.raises(tt_opt.ArgumentError, match="read-only"):
        launch((1, 1, 1), [out, x])
