"""The markers for hardware, a private compile cache, and the rule that in CI nothing else may skip."""

import os
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def has_amx():
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "amx_bf16" in cpuinfo.read_text()


HARDWARE = {"gpu": ("an NVIDIA GPU", Path("/dev/nvidiactl").exists()), "amx": ("a CPU with AMX", has_amx())}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that skips, unless it is marked gpu or amx")


def pytest_configure(config):
    for marker, (hardware, _) in HARDWARE.items():
        config.addinivalue_line("markers", f"{marker}: needs {hardware}")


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
