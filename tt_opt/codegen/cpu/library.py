"""Linking a library. One that is shipped holds a version of its kernels for each of several CPUs.

    softmax            the C function of the header  ─┐
    tt_opt_xla_softmax the handler for XLA           ─┴─ tt_opt_launch_softmax ─┬─ softmax.for.sapphirerapids
                                                                                └─ softmax.for.x86-64-v3

A version is an object file. Each tests the CPU before it runs anything, so an empty launch tells whether it can run.
"""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tt_opt.codegen import c_interface, xla
from tt_opt.codegen.artifacts import Artifacts, Metadata
from tt_opt.codegen.cpu import functions, runtime
from tt_opt.codegen.cpu.emitter import Unit
from tt_opt.codegen.cpu.statuses import ARCH_FUNCTION, MEANINGS, OK
from tt_opt.codegen.llvm import machine
from tt_opt.codegen.llvm.function import FunctionBody
from tt_opt.codegen.llvm.spelling import quoted
from tt_opt.elf import link
from tt_opt.targets.cpu import CpuTarget, cpu_named

_SYSTEM_LIBRARIES = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0")
_GRID = ("uint32_t grid_x", "uint32_t grid_y", "uint32_t grid_z")
_ABOUT = "A function returns when all programs of its grid have run: 0, or else\n" + "".join(
    f"   {status}: {meaning}\n" for status, meaning in MEANINGS.items()
)
_CHOOSE = "@.choose_version"


class Version(NamedTuple):
    """The metadata of a version's artifacts, whose code is their `object`."""

    arch: str
    kernels: list[Metadata]
    imports: list[str]  # The C functions that it calls.
    libraries: list[str]  # The files of those that are not the system's.

    @property
    def target(self) -> CpuTarget:
        target = cpu_named(self.arch)
        assert target is not None
        return target

    def hide_entries(self, code: machine.llvm.ModuleRef) -> None:
        """The names that its entry points have are for the functions that choose among the versions."""
        for kernel in self.kernels:
            entry = code.get_function(functions.LAUNCH_PREFIX + kernel["name"])
            entry.name, entry.visibility = _symbol(kernel["name"], self.arch), "hidden"


def linked(objects: Sequence[bytes], libraries: Sequence[str], target: CpuTarget) -> bytes:
    needed = dict.fromkeys([*map(os.path.basename, libraries), *_SYSTEM_LIBRARIES])
    folders = dict.fromkeys(folder for path in libraries if (folder := os.path.dirname(path)))
    return link([*objects, runtime.pool_object(target.triple, target.baseline)], list(needed), list(folders))


def header(exported: Mapping[str, Metadata]) -> str:
    return c_interface.header(exported, _ABOUT, _GRID)


def build(builds: Sequence[Artifacts], prefix: str = "") -> Artifacts:
    """The versions have the same kernels, and are for one kind of processor."""
    versions = [Version(**each.metadata) for each in builds]
    # The best comes first: the one with the widest vectors, and of those the one with the most instructions.
    versions.sort(key=lambda each: (-each.target.vector_bytes, -len(each.target.features)))
    kernels, target = versions[0].kernels, versions[0].target
    described = c_interface.with_same_writes([kernel for version in versions for kernel in version.kernels])
    imports = [name for version in versions for name in version.imports]
    exported = {c_interface.exported_name(each["name"], prefix, imports): each for each in described[: len(kernels)]}
    unit, archs = Unit(target), [version.arch for version in versions]
    parts = [_chooser(unit, kernels[0]["name"], archs), _arch_function(unit, archs)]
    for name, kernel in exported.items():
        parts += [_dispatcher(kernel["name"], archs), functions.c_function(kernel, name)]
    parts += [xla.handlers(exported, MEANINGS, takes_stream=False), c_interface.metadata_definition(described)]
    parts += [f"{name} = {definition}" for definition, name in unit.globals.items()]
    compiler = machine.target_machine(target.triple, target.baseline, "", 1)
    front = bytes(compiler.emit_object(machine.parse("\n".join(parts), compiler)))
    libraries = [path for version in versions for path in version.libraries]
    code = linked([front, *(each.asm["object"] for each in builds)], libraries, target)
    metadata = described[0] | {"kernels": [kernel["name"] for kernel in kernels]}
    metadata |= {"versions": described} if len(described) > 1 else {}
    return Artifacts({"so": code, "header": header(exported)}, metadata)


def _symbol(kernel: str, arch: str) -> str:
    return f"{kernel}.for.{arch}"


def _entry(kernel: str, arch: str) -> str:
    return f"@{quoted(_symbol(kernel, arch))}"


def _chooser(unit: Unit, kernel: str, archs: Sequence[str]) -> str:
    """A function that gives the number of the first version that runs here, from 1. It asks only once.

    If none does it gives the last, whose launches then say what is wrong. Threads that ask at once get one answer.
    """
    code, chosen, empty_grid = FunctionBody(), unit.variable("i32"), unit.data("[3 x i64]", "zeroinitializer")
    known = code.value(f"load atomic i32, ptr {chosen} monotonic, align 4")
    code.return_if(code.value(f"icmp ne i32 {known}, 0"), known)

    def choose(number: int) -> None:
        code.do(f"store atomic i32 {number}, ptr {chosen} monotonic, align 4")
        code.do(f"ret i32 {number}")

    for number, arch in enumerate(archs[:-1], 1):
        status = code.call("i32", _entry(kernel, arch), ("ptr", empty_grid))
        with code.leaving(code.value(f"icmp eq i32 {status}, {OK}")):
            choose(number)
    choose(len(archs))
    return f"define internal i32 {_CHOOSE}() nounwind {{\n{code}\n}}"


def _of_chosen_version(code: FunctionBody, addresses: Sequence[str]) -> str:
    number, address = code.call("i32", _CHOOSE), addresses[0]
    for other, candidate in enumerate(addresses[1:], 2):
        address = code.value(
            f"select i1 {code.value(f'icmp eq i32 {number}, {other}')}, ptr {candidate}, ptr {address}"
        )
    return address


def _arch_function(unit: Unit, archs: Sequence[str]) -> str:
    code = FunctionBody()
    code.do(f"ret ptr {_of_chosen_version(code, [*map(unit.string, archs)])}")
    return f"define ptr @{ARCH_FUNCTION}() nounwind {{\n{code}\n}}"


def _dispatcher(kernel: str, archs: Sequence[str]) -> str:
    code, entries = FunctionBody(), [_entry(kernel, arch) for arch in archs]
    code.do(f"ret i32 {code.call('i32', _of_chosen_version(code, entries), ('ptr', '%arguments'))}")
    declarations = "".join(f"declare hidden i32 {entry}(ptr)\n" for entry in entries)
    name = quoted(functions.LAUNCH_PREFIX + kernel)
    return f"{declarations}define protected i32 @{name}(ptr %arguments) nounwind {{\n{code}\n}}"
