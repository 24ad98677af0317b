"""The device `check`: launching CPU code that has checks compiled in. docs/check.md has the rules.

The library's own pool is not used. Its entry point hands the job to `_Checker`, which extends it by the hooks that the
code calls: those of `native.py`, and for what is rare those of `session.py`.
"""

import ctypes
import os
import struct
import threading
from collections.abc import Sequence
from functools import cache, lru_cache

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.cpu.statuses import MEANINGS, POOL_POINTER
from tt_opt.codegen.llvm import machine
from tt_opt.compiler import cache as disk
from tt_opt.compiler.checks import wanted_checks
from tt_opt.elf import link
from tt_opt.findings.reports import Finding, announce
from tt_opt.findings.sites import Site
from tt_opt.findings.views import View
from tt_opt.native import c_functions
from tt_opt.runtime.arguments import Dim3, LaunchError, Signature
from tt_opt.runtime.check import native
from tt_opt.runtime.check.memory import Pages, Tables, reserve, views_of
from tt_opt.runtime.check.reporter import Reporter
from tt_opt.runtime.check.session import Session
from tt_opt.runtime.check.state import STOP, Job, Launch
from tt_opt.runtime.cpu import open_library
from tt_opt.targets.cpu import cpu_named

_PREFIX = "tt_opt_check_"
_HOOKS = native.begin, native.box, native.each, native.barrier, native.exchange
_MAX_KEPT_BYTES = 64 << 20  # Of the records, from one launch to the next.


class CheckError(LaunchError):
    """A launch has a bug. `kind` names it, such as "race", and `finding.as_json()` has all that the message says."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(str(finding))
        self.finding, self.kind = finding, finding.kind

    def __reduce__(self) -> tuple[type[LaunchError], tuple[str]]:
        """For a worker process, which can hand over only the text."""
        return LaunchError, (str(self),)


class Launcher:
    def __init__(self, artifacts: Artifacts) -> None:
        metadata = artifacts.metadata
        if len(kernels := metadata.get("kernels", ())) > 1:
            raise LaunchError(f"choose a kernel with --kernel: {', '.join(kernels)}")
        # A read-only argument is refused only where it is written.
        parameters = [parameter | {"written": False} for parameter in metadata["parameters"]]
        self._signature = signature = Signature(metadata | {"parameters": parameters}, "cpu")
        codes = [f"{p.code}{8 - struct.calcsize(p.code)}x" for p in signature.parameters]
        self._pack = struct.Struct(f"<3Q{''.join(codes)}").pack
        sites = [Site(*fields) for fields in metadata["checks"]]
        self._sites = [site if site.kernel in ("", signature.name) else Site("cause", ()) for site in sites]
        self._makes_pointers = any(site.role == "access" and not site.parameters for site in self._sites)
        self._finds_races = "races" in wanted_checks()
        self._tables = lru_cache(8)(self._new_tables)
        self._entry = _load(artifacts.asm["so"])[f"tt_opt_launch_{signature.name}"]

    def _new_tables(self, views: tuple[View | None, ...]) -> Tables:
        return Tables(views, self._sites, self._finds_races)

    def __call__(self, grid: Dim3, args: Sequence[object]) -> None:
        name, arguments = self._signature.name, self._pack(*grid, *self._signature.convert(args))
        views = tuple(views_of(self._signature.parameters, args, self._makes_pointers))
        checker, finding = _checker(os.getpid()), None
        with checker.lock:
            checker.launch.job.programs = 0
            status = self._entry(arguments)  # It tests the CPU and the grid, and then only fills in the job.
            if checker.launch.job.programs:
                session = checker.run(self._tables(views), self._sites, Reporter(name, grid, self._sites, views))
                status, finding = session.status, session.finding
        announce(name, finding)
        if finding:
            raise CheckError(finding)
        if status:
            raise LaunchError(f"{name}: {MEANINGS[status]}")


class _Checker:
    """Runs one launch at a time, and keeps memory for the next."""

    def __init__(self) -> None:
        self.lock, self.launch = threading.Lock(), Launch()
        self._never_stopped = ctypes.c_int32()  # The status of the job. It is a hook that stops a program.
        self._session: Session | None = None
        self._kept: dict[str, tuple[int, Pages]] = {}
        self._callbacks = {name: self._callback(name, count) for name, count in (("ask", 5), ("fault", 6), ("wait", 3))}
        compiled = {hook.__name__: _native()[_PREFIX + hook.__name__] for hook in _HOOKS}
        for name, function in {**self._callbacks, **compiled, "memcmp": ctypes.CDLL(None).memcmp}.items():
            setattr(self.launch, name, ctypes.cast(function, ctypes.c_void_p).value)

    def _callback(self, name: str, count: int) -> "ctypes._CFunctionType":
        def hook(*numbers: int) -> int:
            assert self._session is not None
            try:
                return int(getattr(self._session, name)(*numbers))
            except BaseException as error:
                self._session.turns.fail(error)
                return STOP

        return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * count)(hook)

    def _memory(self, purpose: str, size_bytes: int) -> Pages:
        if self._kept.get(purpose, (-1,))[0] < size_bytes:
            self._kept[purpose] = size_bytes, reserve(size_bytes, is_dense=True)
        return self._kept[purpose][1]

    def run(self, tables: Tables, sites: Sequence[Site], reporter: Reporter) -> Session:
        launch = self.launch
        launch.job.threads, launch.job.status = 1, ctypes.addressof(self._never_stopped)
        launch.job.rescue = launch.exchange  # Harmless: a loop that waits gives way by itself.
        launch.free_records = ctypes.addressof(self._memory("records", tables.record_bytes))
        shadow, arena = tables.attach(launch), self._memory("arena", launch.job.arena_bytes)
        session = self._session = Session(launch, sites, reporter, arena, shadow)
        try:
            session.turns.run(calls_back=any(site.acquires or site.role == "loop" for site in sites))
        finally:
            self._session = None
            shadow.close()
            if shadow.split_bytes > _MAX_KEPT_BYTES:
                del self._kept["records"]
        return session


@cache  # By process, as a child may inherit a lock that is held.
def _checker(process: int) -> _Checker:
    return _Checker()


@ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64)
def _take_job(job: int) -> int:
    _checker(os.getpid()).launch.job = Job.from_address(job)
    return 0


@cache
def _load(code: bytes) -> ctypes.CDLL:
    library = open_library(code)
    ctypes.c_void_p.in_dll(library, POOL_POINTER).value = ctypes.cast(_take_job, ctypes.c_void_p).value
    return library


@cache
def _native() -> ctypes.CDLL:
    target = cpu_named("native")
    assert target is not None
    key = disk.key_of(__name__, target.triple)
    if not (entry := disk.load(key)):
        compiler = machine.target_machine(target.triple, target.baseline)
        module = machine.parse(c_functions(_HOOKS, _PREFIX), compiler)
        machine.optimise(module, compiler, unroll=True)
        entry = disk.Entry(Artifacts({"so": link([bytes(compiler.emit_object(module))], ["libc.so.6"], [])}, {}), [])
        disk.store(key, entry)
    return open_library(entry.artifacts.asm["so"])
