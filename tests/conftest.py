"""The markers for hardware and sweeps, a private compile cache, and the rule that in CI nothing else may skip."""

import os
import zlib
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def has_amx():
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "amx_bf16" in cpuinfo.read_text()


HARDWARE = {"gpu": ("an NVIDIA GPU", Path("/dev/nvidiactl").exists()), "amx": ("a CPU with AMX", has_amx())}
# Their cases start many processes, or compile many kernels each.
SLOW_FILES = (
    "test_plugin.py",
    "test_tt_python.py",
    "test_gpt2.py",
    "test_decoding.py",
    "test_lit_suite.py",
    "test_tuning.py",
    "test_drivers.py",
    "test_attempts.py",
    "test_calibration.py",
    "test_interchange.py",
    "test_export.py",
    "test_logs.py",
    "test_assumptions.py",
    "test_report.py",
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that skips, unless it is marked gpu or amx")
    parser.addoption("--all", action="store_true", help="run every case of a test marked sweep, not one in four")
    parser.addoption("--quick", action="store_true", help="run one case in sixteen of each test, and no slow file")


def pytest_configure(config):
    config.addinivalue_line("markers", "sweep: runs in full only with --all or -k")
    for marker, (hardware, _) in HARDWARE.items():
        config.addinivalue_line("markers", f"{marker}: needs {hardware}")


def pytest_collection_modifyitems(config, items):
    """A sweep repeats the corpus for a further target or setting. A fixed quarter of it keeps the suite short."""

    def is_left_out(item):
        is_sweep = item.get_closest_marker("sweep") and not any(map(item.get_closest_marker, HARDWARE))
        return is_sweep and zlib.crc32(item.name.encode()) % 4

    if not config.getoption("--all") and not config.getoption("keyword"):
        config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
        items[:] = [item for item in items if not is_left_out(item)]
    if config.getoption("--quick"):
        kept = quick_subset(items)
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = kept


def quick_subset(items):
    cases = {}
    for item in items:
        if item.path.name not in SLOW_FILES:
            cases.setdefault((item.path, item.originalname), []).append(item)
    return dict.fromkeys(item for group in cases.values() for item in group[::16])


def pytest_runtest_setup(item):
    for marker, (hardware, is_present) in HARDWARE.items():
        if item.get_closest_marker(marker) and not is_present:
            pytest.skip(f"needs {hardware}")


def forbid_skip(report, node):
    needs_hardware = any(node.get_closest_marker(marker) for marker in HARDWARE)
    if (
        report.skipped
        and node.config.getoption("--no-skips")
        and not needs_hardware
        and not hasattr(report, "wasxfail")
    ):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return forbid_skip((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return forbid_skip((yield), collector)


@pytest.fixture(scope="session", autouse=True)
def private_compile_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
