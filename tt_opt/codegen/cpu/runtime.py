"""The parts of a library that do not depend on its kernels: the thread pool, and the test of the CPU."""

from functools import cache
from pathlib import Path
from string import Template

from tt_opt.codegen.cpu import statuses
from tt_opt.codegen.cpu.emitter import Unit
from tt_opt.codegen.llvm import machine
from tt_opt.codegen.llvm.function import FunctionBody
from tt_opt.targets.cpu import AARCH64, X86_64, CpuTarget

MAX_THREADS = 256
CHECK = "@.check_cpu"

MAX_RESCUERS, _THREAD_BYTES = 1024, 128
_SYSTEM_CALLS = {
    X86_64: {"futex": 202, "sched_setaffinity": 203, "sched_getaffinity": 204},
    AARCH64: {"futex": 98, "sched_setaffinity": 122, "sched_getaffinity": 123},
}
_POOL_FILES = ("cores.ll", "pool.ll", "interrupts.ll", "openmp.ll")  # Each after those whose types it uses.
_POOL_NAMES = {
    "pool_pointer": statuses.POOL_POINTER,
    "hook": statuses.INTERRUPT_HOOK,
    "openmp": statuses.OPENMP_HOOK,
    "out_of_memory": statuses.OUT_OF_MEMORY,
    "bad_thread_count": statuses.BAD_THREAD_COUNT,
    "in_handler": statuses.IN_HANDLER,
    "signalled": statuses.SIGNALLED,
}

_EAX, _EBX, _ECX, _EDX = range(4)
_BASIC = (1, 0, _ECX)
# The word, as (leaf, subleaf, register), and the bit of CPUID for each feature.
_CPUID_BITS = {
    _BASIC: {
        "sse3": 0,
        "ssse3": 9,
        "fma": 12,
        "cx16": 13,
        "sse4.1": 19,
        "sse4.2": 20,
        "popcnt": 23,
        "avx": 28,
        "f16c": 29,
    },
    (0x80000001, 0, _ECX): {"lzcnt": 5},
    (7, 0, _EBX): {
        "bmi": 3,
        "avx2": 5,
        "bmi2": 8,
        "avx512f": 16,
        "avx512dq": 17,
        "avx512cd": 28,
        "avx512bw": 30,
        "avx512vl": 31,
    },
    (7, 0, _ECX): {"avx512vbmi": 1, "avx512vnni": 11},
    (7, 0, _EDX): {"amx-bf16": 22, "amx-tile": 24, "amx-int8": 25},
    (7, 1, _EAX): {"avxvnni": 4, "avx512bf16": 5},
}
_OSXSAVE = 1 << 27
_REGISTER_STATES = {"avx": 0x6, "avx512f": 0xE6, "amx-tile": 0x60000}  # What the system must save, in XCR0.
_HWCAP_BITS = {"neon": 1, "lse": 8, "dotprod": 20}
_AT_HWCAP = 16
_REQUEST_TILE_DATA = "i64 158, i64 4131, i64 18"  # arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA)

# As bytes, because LLVM assembles only for the machine that it runs on.
# cpuid(leaf, subleaf, out): push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi; cpuid; store the four; pop rbx; ret
_CPUID = bytes.fromhex("53 4989d0 89f8 89f1 0fa2 418900 41895804 41894808 4189500c 5b c3")
_XGETBV = bytes.fromhex("31c9 0f01d0 c3")  # xor ecx, ecx; xgetbv; ret


def pause_instruction(triple: str) -> str:
    return "call void @llvm.x86.sse2.pause()" if triple == X86_64 else "call void @llvm.aarch64.isb(i32 15)"


def source(name: str) -> Template:
    return Template(Path(__file__).with_name(name).read_text())


@cache
def pool_object(triple: str, baseline: str) -> bytes:
    sizes = {"max_threads": MAX_THREADS, "max_rescuers": MAX_RESCUERS}
    sizes["table_bytes"] = (MAX_THREADS + MAX_RESCUERS) * _THREAD_BYTES
    names = {**_SYSTEM_CALLS[triple], **sizes, **_POOL_NAMES, "pause": pause_instruction(triple)}
    text = "\n".join(source(name).substitute(names) for name in _POOL_FILES)
    compiler = machine.target_machine(triple, baseline, "", 0)
    return bytes(compiler.emit_object(machine.parse(text, compiler)))


def cpu_check(unit: Unit, target: CpuTarget) -> str:
    """A function that returns a status. It asks the CPU once."""
    code, verdict = FunctionBody(), unit.variable("i32")
    known = code.value(f"load atomic i32, ptr {verdict} acquire, align 4")
    code.return_unless(code.value(f"icmp eq i32 {known}, 0"), statuses.OK)
    if target.is_x86:
        _check_x86(unit, code, target)
    else:
        bits = code.call("i64", unit.c_function("getauxval", "i64", "i64"), ("i64", str(_AT_HWCAP)))
        _require_bits(code, "i64", bits, sum(1 << bit for feature, bit in _HWCAP_BITS.items() if target.has(feature)))
    code.do(f"store atomic i32 1, ptr {verdict} release, align 4")
    code.do(f"ret i32 {statuses.OK}")
    return f"define internal i32 {CHECK}() noinline nounwind {{\n{code}\n}}"


def _require_bits(code: FunctionBody, type: str, word: str, bits: int) -> None:
    present = code.value(f"icmp eq {type} {code.value(f'and {type} {word}, {bits}')}, {bits}")
    code.return_unless(present, statuses.CPU_UNSUPPORTED)


def _machine_code(unit: Unit, data: bytes) -> str:
    return unit.data(f"[{len(data)} x i8]", f'[{", ".join(f"i8 {byte}" for byte in data)}], section ".text.bytes"')


def _check_x86(unit: Unit, code: FunctionBody, target: CpuTarget) -> None:
    code.lines.insert(1, "  %registers = alloca [4 x i32]")

    def cpuid(leaf: int, subleaf: int, register: int) -> str:
        code.call("void", _machine_code(unit, _CPUID), ("i32", str(leaf)), ("i32", str(subleaf)), ("ptr", "%registers"))
        return code.value(f"load i32, ptr {code.value(f'getelementptr i32, ptr %registers, i32 {register}')}")

    if target.has("avx2"):
        code.return_unless(code.value(f"icmp uge i32 {cpuid(0, 0, 0)}, 7"), statuses.CPU_UNSUPPORTED)
    for word, features in _CPUID_BITS.items():
        bits = sum(1 << bit for feature, bit in features.items() if target.has(feature))
        if bits:
            _require_bits(code, "i32", cpuid(*word), bits | _OSXSAVE * (word == _BASIC and target.has("avx")))
    if target.has("avx"):
        enabled = code.call("i32", _machine_code(unit, _XGETBV))
        for feature, states in _REGISTER_STATES.items():
            _require_bits(code, "i32", enabled, states * target.has(feature))
    if target.has("amx-tile"):
        syscall = unit.c_function("syscall", "i64", "i64", "...")
        error = code.value(f"call i64 (i64, ...) {syscall}({_REQUEST_TILE_DATA})")
        code.return_unless(code.value(f"icmp eq i64 {error}, 0"), statuses.AMX_REFUSED)
