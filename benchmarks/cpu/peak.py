"""The rate at which this machine's cores can do f32 multiply-adds that need no memory."""

import ctypes
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from tt_opt.codegen.llvm import machine
from tt_opt.elf import link
from tt_opt.targets.cpu import cpu_named

_CHAINS, _TRIPS = 12, 4_000_000


def _loop(lanes: int) -> str:
    type, chains = f"<{lanes} x float>", range(_CHAINS)
    return "\n".join(
        [
            "define void @spin(ptr %data) {\nentry:",
            f"%x = load volatile {type}, ptr %data, align 4",
            *(f"%start{i} = load volatile {type}, ptr %data, align 4" for i in chains),
            "br label %loop\nloop:\n%trip = phi i64 [0, %entry], [%next, %loop]",
            *(f"%sum{i} = phi {type} [%start{i}, %entry], [%new{i}, %loop]" for i in chains),
            *(f"%new{i} = call {type} @llvm.fma.v{lanes}f32({type} %x, {type} %x, {type} %sum{i})" for i in chains),
            f"%next = add i64 %trip, 1\n%more = icmp ult i64 %next, {_TRIPS}",
            "br i1 %more, label %loop, label %done\ndone:",
            *(f"store volatile {type} %new{i}, ptr %data, align 4" for i in chains),
            "ret void\n}",
        ]
    )


def fma_gflops(threads: int) -> float:
    target = cpu_named("native")
    compiler = machine.target_machine(target.triple, target.baseline, ",".join(f"+{name}" for name in target.features))
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(link([compiler.emit_object(machine.parse(_loop(target.lanes), compiler))], ["libm.so.6"]))
        file.flush()
        spin = ctypes.CDLL(file.name).spin
    clock, times = time.process_time if threads == 1 else time.perf_counter, []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(10):
            start = clock()
            list(pool.map(spin, [(ctypes.c_float * 16)(*[1e-3] * 16) for _ in range(threads)]))
            times.append(clock() - start)
    return 2 * target.lanes * _CHAINS * _TRIPS * threads / min(times) / 1e9
