"""A program whose launches run on libgomp's threads, as they do beside PyTorch. It needs OMP_NUM_THREADS=3."""

import ctypes
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import tt_opt
from tt_opt.runtime import cpu

HERE = Path(__file__).parent
add = tt_opt.compile(HERE / "kernels.py", kernel="add", signature="*fp32,*fp32,*fp32,i32,1024", arch="native")
spin = tt_opt.compile(HERE / "waiting_kernels.py", kernel="spin", signature="*i32", arch="native")


def threads_after_adding(programs):
    x = np.ones(programs * 1024, np.float32)
    add[programs](x, x, x, x.size)
    assert (x == 2).all()
    return len(os.listdir("/proc/self/task"))


def add_in_a_child():
    if not (child := os.fork()):
        signal.alarm(60)
        os.environ["TT_NUM_THREADS"] = "2"
        os._exit(threads_after_adding(999) != 2)
    assert os.waitpid(child, 0)[1] == 0


alone = len(os.listdir("/proc/self/task"))
cpu.load_library(add.asm["so"], "native")
cpu.run_on_openmp_of(gomp := ctypes.CDLL("libgomp.so.1"))
gomp.GOMP_parallel(ctypes.CDLL(None).getpid, None, 0, 0)
add_in_a_child()  # The parent has launched nothing yet.
assert {threads_after_adding(programs) for programs in (1, 40, 70, 999) * 5} == {alone + 2}
add_in_a_child()

threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
with pytest.raises(KeyboardInterrupt):
    spin[3](np.zeros(3, np.int32))
threads_after_adding(999)
