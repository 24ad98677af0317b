"""One plan stands behind every launcher: Python and a C library make the same calls, and the simulator follows too."""

import ctypes
import json
import struct
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from support.corpus_cases import case
from support.kernel_builder import Kernel
from support.loop_kernels import experts, routed, ttir
from support.simulated_driver import STREAM, Driver, Launch, in_own_process, load_library

import tt_opt
from tt_opt import ptxsim
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia.launch_plan import GRID, LaunchPlan, op
from tt_opt.runtime import cuda, cuda_driver, sim

ROOT = Path(__file__).parents[2]
OVERLAPPING = {6: 1}
REFUSED = "refused"

MARK_PROGRAMS = """
tt.func @mark(%out: !tt.ptr<i32>, %n: i32) {
  %x = tt.get_program_id x : i32
  %p = tt.addptr %out, %x : !tt.ptr<i32>, i32
  tt.store %p, %n : !tt.ptr<i32>
  tt.return
}"""


@pytest.fixture(autouse=True)
def one_ptxas(monkeypatch):
    """A library is otherwise assembled once more, for older drivers."""
    monkeypatch.setattr("tt_opt.codegen.nvidia.library._cubins", lambda kernel: {12: kernel.asm["cubin"]})


def compiled(program, arch="sm_90", **options):
    kernel = tt_opt.compile(program, arch=arch, **options)
    return Artifacts(kernel.asm, kernel.metadata)


def one_cta_for_each_program(**options):
    return compiled(MARK_PROGRAMS, keep_config=True, **options)


def with_versions(kernel, *changes):
    """Each version is the kernel's first, with some fields changed."""
    plan = LaunchPlan.from_metadata(kernel.metadata)
    versions = tuple(replace(plan.versions[0], **change) for change in changes)
    return Artifacts(kernel.asm, replace(plan, versions=versions).to_metadata())


def same_launches(folder, kernel, launches, **settings):
    """Makes each (grid, arguments) from Python, from C and by Python's native code. Returns what the driver launched
    for each, or `REFUSED`.
    """
    driver = Driver(folder, int(kernel.metadata["arch"][3:]), [kernel], [], simulates=False, **settings)
    from_c, from_python, outcomes = load_library(folder, [kernel]), cuda.Launcher(kernel, STREAM), []
    for grid, args in launches:
        cuda_driver.encode.cache_clear()  # Only Python remembers tensor maps.
        addresses = [ctypes.c_void_p(x.ctypes.data) if isinstance(x, np.ndarray) else x for x in args]
        try:
            from_python(grid, addresses)
            status = 0
        except tt_opt.ArgumentError:
            status = 1
        wanted, driver.requests = driver.requests, []
        assert from_c(grid, args) == status
        assert driver.requests == wanted and not driver.errors
        launched = [meaning for _, meaning in wanted if isinstance(meaning, Launch)]
        outcomes += [REFUSED] if status else launched
        driver.requests = []
        from_python._go_native(0, STREAM, addresses)
        is_usual = bool(launched) and "scratch" not in launched[0].parameters
        assert from_python.direct(*grid, STREAM, addresses) == is_usual and not driver.errors
        assert not is_usual or driver.requests == wanted[-len(driver.requests) :]
        if launched and not is_usual:
            driver.requests = []
            with patch.object(from_python, "_from_torch", as_if_from_torch):
                from_python._go_native(0, STREAM, addresses)
            assert from_python.direct(*grid, STREAM, addresses) and not driver.errors
            without_free = [request for request in wanted if request[0] != "cuMemFreeAsync"][-len(driver.requests) :]
            assert sorted(driver.requests, key=itemgetter(0)) == sorted(without_free, key=itemgetter(0))
        driver.requests, from_python.direct = [], lambda *_: False
    return outcomes


def as_if_from_torch(size, stream):
    return Tensor(cuda_driver.allocate(size, stream))


@pytest.mark.parametrize(
    "name, arch, options",
    [
        ("adamw_step", "sm_80", {"launch_cooperative_grid": True, "launch_pdl": True}),
        ("matmul_f16_two_ctas", "sm_90", {}),
        ("matmul_f16_large_tile", "sm_90", {"enable": ["multicast-loads"]}),
        ("descriptor_host_3d", "sm_100", {}),
        ("descriptor_device_ragged", "sm_90", {"disable": ["host-descriptors"]}),
    ],
)
@in_own_process
def test_both_launchers_make_the_same_calls(name, arch, options, tmp_path):
    recorded = case(name)
    kernel, args = compiled(recorded.ttir, arch, **recorded.options, **options), recorded.arguments()
    grids = [(1, 1, 1), (7, 3, 2), (0, 1, 1), (2049, 1, 1)]
    outcomes = same_launches(tmp_path, kernel, [(grid, args) for grid in grids], sets_bit_85=True)
    assert len(outcomes) == 3 and all(launch.stream == STREAM for launch in outcomes)


@in_own_process
def test_both_launchers_zero_the_counter_of_drawn_programs(tmp_path):
    signature = "*fp16:16 *fp16:16 *fp16:16 *fp32:16 *i32:16 *i32:16 *i32:16 i32 i32:16 i32:16"
    kernel = compiled(ttir(experts, signature, BM=128, BN=256, SCALED=False), num_warps=8)
    args, _ = routed(128, [0], used=1, depth=1024, columns=256)
    outcomes = same_launches(tmp_path, kernel, [((programs, 1, 1), args) for programs in (1, 1000)])
    assert len(outcomes) == 2 and all("scratch" in launch.parameters for launch in outcomes)


@in_own_process
def test_both_launchers_pack_programs(tmp_path):
    launches = [((size, 2, 1), [np.zeros(1, "i4"), 1]) for size in (1, 128, 129)]
    ctas = [launch.ctas for launch in same_launches(tmp_path, compiled(MARK_PROGRAMS), launches)]
    assert ctas == [(1, 2, 1), (1, 2, 1), (2, 2, 1)]


@in_own_process
def test_small_grids_overlap_the_launch_before(tmp_path):
    grids = [(2048, 1, 1), (1025, 2, 1), (1, 65536, 1), (2**31, 1, 1)]
    small, large, *rest = same_launches(tmp_path, one_cta_for_each_program(), [(grid, [None, -1]) for grid in grids])
    assert (small.attributes, large.attributes, rest) == (OVERLAPPING, {}, [REFUSED, REFUSED])


@in_own_process
def test_one_wave_overlaps_with_more_shared_memory(tmp_path):
    kernel = with_versions(
        one_cta_for_each_program(), {"shared": 64, "shared_to_overlap": 4096, "overlaps_up_to_ctas": 0}
    )
    launches = same_launches(tmp_path, kernel, [((x, 1, 1), [None, 0]) for x in (2, 3)])
    assert [(launch.shared_bytes, launch.attributes) for launch in launches] == [(4096, OVERLAPPING), (64, {})]


@in_own_process
def test_a_persistent_kernel_overlaps_with_memory_for_its_share_of_ctas(tmp_path):
    padded = {"shared": 2500, "shared_to_overlap": 4500, "overlaps_up_to_ctas": 0, "persistent": True}
    kernel = with_versions(one_cta_for_each_program(), padded)
    launches = same_launches(tmp_path, kernel, [((x, 1, 1), [None, 0]) for x in (2, 3, 5)], ctas=3)
    assert [launch.shared_bytes for launch in launches] == [4500, 3000, 2500]
    assert all(launch.attributes == OVERLAPPING for launch in launches)


@in_own_process
def test_guards_and_persistence(tmp_path):
    kernel, (a, b, c) = compiled(ROOT / "examples/matmul.ttir"), (ptxsim.allocate(16) for _ in range(3))
    sizes = [((1, 1, 1), 144), ((3, 3, 1), 144), ((3, 3, 1), 0)]  # A tensor map cannot be empty.
    launches = same_launches(tmp_path, kernel, [(grid, [a, b, c, 144, 144, depth]) for grid, depth in sizes])
    fast, plain = kernel.metadata["symbol"], kernel.metadata["fallback"]["symbol"]
    assert [launch[:2] for launch in launches] == [(fast, (1, 1, 1)), (fast, (2, 1, 1)), (plain, (3, 3, 1))]


@in_own_process
def test_both_refuse_the_same_descriptors(tmp_path):
    k, x = Kernel("*i32 i32 i64"), ptxsim.allocate(16)
    rows, pitch = ("parameter", 1), ("parameter", 2)
    described = {"base": ["parameter", 0], "shape": [["div", 32, 64, rows], 16], "strides": [pitch, 1], "box": [8, 16]}
    described |= {"padding": "zero", "element_bytes": 4, "data_type": 3, "swizzle_bytes": 0}
    kernel = compiled(k.text)
    kernel = Artifacts(kernel.asm, json.loads(json.dumps(kernel.metadata | {"tensor_maps": [described]})))
    bad = [(0, 16), (65, 16), (1, 17), (1, -16), (1, 2**62)]
    good, *rest = same_launches(tmp_path, kernel, [((1, 1, 1), [x, *pair]) for pair in [(1, 16), *bad]])
    assert good != REFUSED and rest == [REFUSED] * len(bad)


FOUR_IN_ONE = {"guards": (op("ge", GRID[0], 8),), "ctas": (op("ceildiv", GRID[0], 4), *GRID[1:])}
SPLIT = {"ctas": (op("mul", GRID[0], ("parameter", 1)), *GRID[1:])}


@in_own_process
def test_each_version_has_its_own_ctas_and_warps(tmp_path):
    kernel = with_versions(one_cta_for_each_program(), FOUR_IN_ONE | {"threads": 256}, SPLIT | {"threads": 32})
    given = [((9, 2, 1), 5), ((7, 1, 1), 2), ((7, 1, 1), 3), ((9, 2, 1), 6), ((7, 1, 1), 0)]
    *launches, empty = same_launches(tmp_path, kernel, [(grid, [None, n]) for grid, n in given])
    assert [launch[1:3] for launch in launches] == [
        ((3, 2, 1), 256),
        ((14, 1, 1), 32),
        ((21, 1, 1), 32),
        ((3, 2, 1), 256),
    ]
    assert empty == REFUSED


@pytest.mark.parametrize("programs, ctas", [(9, 3), (3, 6)])
def test_the_simulator_starts_the_ctas_of_the_version(programs, ctas):
    out = np.zeros(16, "i4")
    sim.Launcher(with_versions(one_cta_for_each_program(device="sim"), FOUR_IN_ONE, SPLIT))((programs, 1, 1), [out, 2])
    assert np.flatnonzero(out).tolist() == list(range(ctas))


@in_own_process
def test_what_is_remembered_holds_no_argument(tmp_path):
    kernel, size = one_cta_for_each_program(), np.array(2)
    driver, launch = Driver(tmp_path, 90, [kernel], [], simulates=False), cuda.Launcher(kernel, STREAM)

    class Size:  # Like a tensor in a grid: it is hashed by identity, and may change.
        def __index__(self):
            return int(size)

    grid = (Size(), 1, 1)
    for n, size[()] in [(1, 2), (2, 2), (2, 3)]:
        launch(grid, [None, n])
        assert driver.requests[-1][1].ctas == (size, 1, 1)
    for n in (4, 5):
        launch((3, 1, 1), [None, n])
        assert driver.requests[-1][1].parameters[1] == n.to_bytes(4, "little")


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/*/*.json")), ids=lambda path: path.name)
def test_a_plan_keeps_all_that_stored_metadata_says(path):
    stored = json.loads(path.read_text())
    plan = LaunchPlan.from_metadata(stored)
    written = plan.to_metadata()
    assert LaunchPlan.from_metadata(written) == plan and hash(plan)
    for old, new in [*zip(stored["parameters"], written["parameters"]), (stored["fallback"], written["fallback"])]:
        assert new == new | old
    assert all(written[key] == stored[key] for key in stored.keys() - {"parameters", "fallback"})


@pytest.mark.parametrize(
    "change",
    [
        {"guards": [["pow", 32, 1, 1]]},
        {"guards": [["eq", 1, 1]]},
        {"guards": [["grid", "0"]]},
        {"guards": [["grid", 3]]},
        {"guards": [["parameter", 2]]},
        {"ctas": [1]},
        {"fallback": {"symbol": "mark"}},
    ],
    ids=str,
)
def test_damaged_metadata_is_an_error(change):
    kernel = one_cta_for_each_program(device="sim")
    with pytest.raises(tt_opt.LaunchError, match="the metadata is not as"):
        sim.Launcher(Artifacts(kernel.asm, kernel.metadata | change))((1, 1, 1), [np.zeros(1, "i4"), 0])


def test_many_guards():
    kernel = one_cta_for_each_program(device="sim")
    launch = sim.Launcher(with_versions(kernel, {"guards": tuple(op("ne", ("parameter", 1), -n) for n in range(1500))}))
    launch((1, 1, 1), [np.zeros(1, "i4"), -1500])
    with pytest.raises(tt_opt.ArgumentError, match="do not meet the conditions"):
        launch((1, 1, 1), [np.zeros(1, "i4"), -1499])


def test_amd_assembly_cannot_be_simulated():
    kernel = compiled(MARK_PROGRAMS, "gfx942")
    with pytest.raises(tt_opt.LaunchError, match="not its assembly"):
        sim.Launcher(Artifacts({"amdgcn": kernel.asm["amdgcn"]}, kernel.metadata))((1, 1, 1), [None, 0])


class Tensor:
    """What a launch asks of PyTorch's."""

    is_cuda, is_cpu = True, False

    def __init__(self, address, dtype="int32", gpu=0):
        self.data_ptr, self.dtype, self.get_device = lambda: address, dtype, lambda: gpu
        self.device = SimpleNamespace(type="cuda", index=gpu)


@in_own_process
def test_a_kernel_that_is_launched_often_goes_native_and_keeps_its_checks(tmp_path):
    kernel = one_cta_for_each_program()
    driver, launch = Driver(tmp_path, 90, [kernel], [], simulates=False), cuda.Launcher(kernel, STREAM)
    for step in range(1, 40):
        launch((step, 1, 1), [Tensor(16 * step), -step])
        assert driver.requests[-1][1].parameters == [struct.pack("Q", 16 * step), struct.pack("i", -step)]
    assert launch.direct(1, 1, 1, STREAM, [Tensor(4), 2**32 - 1])
    count = len(driver.launched)
    for args in (
        [Tensor(2), 0],
        [Tensor(4, "float32"), 0],
        [Tensor(4, gpu=1), 0],
        [Tensor(4), 2**32],
        [Tensor(4), 1.5],
        [4],
    ):
        with pytest.raises(tt_opt.ArgumentError):
            launch((1, 1, 1), args)
    launch((0, 1, 1), [Tensor(4), 0])
    assert len(driver.launched) == count
