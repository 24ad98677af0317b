"""The pool among its neighbours: OpenMP's binding, a cgroup's quota, Ctrl-C, and TT_NUM_THREADS."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support.c_programs import ADD, PRELUDE, run_c, write_library
from support.cpu_running import KERNELS

import tt_opt

WAITING = Path(__file__).with_name("waiting_kernels.py")

# The library's calls of these functions come here first: it sees eight cores, and the test's files as the system's.
PRETENCE = r"""
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

FILE *fopen(const char *path, const char *mode) {
    return ((__typeof__(fopen) *)dlsym(RTLD_NEXT, "fopen"))(path + (path[0] == '/'), mode);
}

long syscall(long number, ...) {
    va_list list;
    va_start(list, number);
    long a[4];
    for (int i = 0; i < 4; i++) a[i] = va_arg(list, long);
    if (number == SYS_sched_getaffinity) return *(char *)a[2] = 0xFF, 8;
    return ((__typeof__(syscall) *)dlsym(RTLD_NEXT, "syscall"))(number, a[0], a[1], a[2], a[3]);
}
"""


@pytest.fixture(scope="module")
def add():
    return tt_opt.compile(KERNELS, kernel="add", signature=ADD, arch="native")


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/b/cpu.max": "500000 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("3:cpuset:/\n2:cpu,cpuacct:/a", {"cpu,cpuacct/a/cpu.cfs_quota_us": "-1"}, 8),
        ("3:cpuset:/\n2:cpu,cpuacct:/a", {"cpu,cpuacct/a/cpu.cfs_quota_us": "100000"}, 2),
        ("2:cpu:/seen/from/the/host", {"cpu/cpu.cfs_quota_us": "200000"}, 4),
    ],
)
def test_a_quota_limits_the_threads(add, tmp_path, groups, files, threads):
    files = files | {name.replace("quota", "period"): "50000" for name in files if "quota" in name}
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    write_library(tmp_path, add)
    body = 'static float x[N]; add(N / 1024, 1, 1, x, x, x, N); printf("%d", threads());'
    assert run_c(tmp_path, f"{PRELUDE}{PRETENCE}int main(void) {{ {body} }}", "add") == str(threads)


def test_workers_leave_the_core_to_which_openmp_binds_the_caller(add, tmp_path):
    write_library(tmp_path, add)
    body = """
    cpu_set_t before, after;
    sched_getaffinity(0, sizeof before, &before);
    assert(dlopen("libgomp.so.1", RTLD_NOW));
    load(), sum(0);
    sched_getaffinity(0, sizeof after, &after);
    assert(CPU_COUNT(&after) == 1 && threads() == 2);
    DIR *folder = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(folder));) {
        int id = atoi(task->d_name);
        if (id && id != getpid()) sched_getaffinity(id, sizeof after, &after);
    }
    assert(CPU_EQUAL(&before, &after));"""
    source = f"{PRELUDE}int main(void) {{ {body} }}"
    run_c(tmp_path, source, OMP_PROC_BIND="true", OMP_PLACES="threads", TT_NUM_THREADS="2")


def test_launches_on_the_threads_of_openmp(monkeypatch):
    monkeypatch.delenv("TT_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    subprocess.run([sys.executable, WAITING.with_name("on_openmp.py")], check=True, timeout=300)


def test_a_kernel_that_is_launched_often_still_checks_its_arguments():
    torch = pytest.importorskip("torch")
    add = tt_opt.compile(KERNELS, kernel="add", signature="*fp32:16,*fp32,*fp32,i32:16,1024", arch="native")
    x = torch.ones(64)
    for _ in range(6):
        add[1](x, x, x, 16)
    add[1](x.numpy(), x, x, -16)
    for wrong in ([x[1:], x, x, 16], [x, x.int(), x, 16], [x, x, x.to("meta"), 16], [x, x, x, 17], [x, x, x, 1 << 32]):
        with pytest.raises(tt_opt.ArgumentError):
            add[1](*wrong)
    assert x.tolist() == [64] * 16 + [1] * 48


def test_a_thread_count_must_be_a_number(add, monkeypatch):
    x = np.ones(4, np.float32)
    for text in ("many", "2x", "1.5", "-"):
        monkeypatch.setenv("TT_NUM_THREADS", text)
        with pytest.raises(tt_opt.LaunchError, match="TT_NUM_THREADS"):
            add[1](x, x, x, 4)
    for text in ("", "0", "-1", " 2 ", "9" * 30):
        monkeypatch.setenv("TT_NUM_THREADS", text)
        add[1](x, x, x, 4)
    assert (x == 32).all()


@contextmanager
def interrupted(cells, handler):
    """SIGINT comes once the kernel has set `cells[1]`."""

    def interrupt():
        while not cells[1]:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    usual, sender = signal.signal(signal.SIGINT, handler), threading.Thread(target=interrupt, daemon=True)
    sender.start()
    try:
        yield
    finally:
        sender.join()
        signal.signal(signal.SIGINT, usual)


def waiting(kernel, signature="*i32"):
    return tt_opt.compile(WAITING, kernel=kernel, signature=signature, arch="native")


@pytest.mark.parametrize(
    ("kernel", "grid"), [("spin", 1), ("spin", 9), ("spin_in_call", 3), ("count", 2), ("touch", (1 << 30, 1 << 20))]
)
def test_ctrl_c_ends_a_launch_and_leaves_the_pool_usable(add, kernel, grid):
    cells, launch = np.zeros(3, np.int32), waiting(kernel)[grid]
    with interrupted(cells, signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        launch(cells)
    x = np.ones(1 << 18, np.float32)
    add[256](x, x, x, x.size)
    assert (x == 2).all()


def test_a_launch_goes_on_if_the_handler_returns(add):
    cells, launch = np.zeros(3, np.int32), waiting("spin")[4]

    def release(number, frame):
        cells[0] = 1
        with pytest.raises(tt_opt.LaunchError, match="signal handler"):
            add[1](*np.zeros((3, 4), np.float32), 4)

    with interrupted(cells, release):
        launch(cells)
    assert cells[2] == 4


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_load_after_a_volatile_wait_sees_what_was_stored_meanwhile(threads, monkeypatch):
    monkeypatch.setenv("TT_NUM_THREADS", threads)
    cells = np.zeros(4, np.int32)
    waiting("hand_over")[2](cells)
    assert cells[3] == 7
