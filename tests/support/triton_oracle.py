"""What the installed Triton makes of a corpus case or an IR text. Needs no GPU.

Results are kept on disk by content, so all test areas and all pytest workers share one compile.
"""

import ast
import fcntl
import hashlib
import json
import os
import re
import runpy
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

from support.corpus_cases import CORPUS

CACHE = Path(os.environ.get("TT_ORACLE_CACHE", Path(tempfile.gettempdir()) / f"tt-opt-oracle-{os.getuid()}"))
STAGES = ("source", "ttir", "ttgir", "llir", "ptx", "amdgcn")


class Refused(Exception):
    """Triton itself does not compile this input for this target."""


@dataclass(frozen=True)
class Compiled:
    asm: dict  # the text of each stage, keyed as in STAGES
    metadata: dict  # the content of Triton's metadata file


def compile_case(case, arch, **options):
    """Compile a `corpus_cases.Case` from its Python source, if it has one; `options` override the case's own."""
    options = case.options | options
    if "source" not in case.spec:
        return compile_text(case.ttir.read_text(), arch, **options)
    path, kernel, signature = CORPUS / case.spec["source"], case.spec["kernel"], case.spec["signature"]

    def build():
        if not re.search(r"fp_to_fp|dot_scaled|f8E", case.ttir.read_text()):
            return _compile_python(path, kernel, signature, arch, options)
        # Triton keeps the table of float conversions that it made for the first target of the process.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            return fresh.submit(_compile_python, path, kernel, signature, arch, options).result()

    return _cached([str(path), path.read_text(), kernel, signature, arch, options], build)


def compile_python(path, kernel, signature, arch, **options):
    """Compile a kernel that converts no 8-bit floats, for which `compile_case` takes a process of its own."""
    key = [str(path), path.read_text(), kernel, signature, arch, options]
    return _cached(key, lambda: _compile_python(path, kernel, signature, arch, options))


def with_copies_fenced(ptx):
    """Before 3.7.1 Triton lets the tensor cores read what `cp.async` wrote, without the fence that PTX asks for."""
    if not re.search(r"wgmma|tcgen05", ptx):
        return ptx
    return re.sub(r"cp\.async\.wait_group[^;]*;", r"\g<0> fence.proxy.async.shared::cta;", ptx)


def _compile_python(path, kernel, signature, arch, options):
    source = _python_source(path, kernel, signature)
    return _compile(source, arch, {"debug": bool(source.fn.debug)} | options)


def compile_text(text, arch, *, stage="ttir", **options):
    """Compile IR of `stage` ("ttir" or "ttgir"). Triton may abort the process on IR that it does not expect."""

    def build():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"kernel.{stage}"
            path.write_text(text)
            return _compile(str(path), arch, options)

    return _cached([text, stage, arch, options], build)


def ir_stages(case, arch):
    """The "source", "ttir" and "ttgir" texts, at a fraction of a whole compile's cost. Empty if Triton refuses."""
    path = CORPUS / case.spec["source"] if "source" in case.spec else case.ttir

    def build():
        from triton._C.libtriton import ir
        from triton.compiler.compiler import IRSource, make_backend

        backend, context = make_backend(_target(arch)), ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        if path == case.ttir:
            source, debug = IRSource(str(path), context, backend), False
        else:
            source = _python_source(path, case.spec["kernel"], case.spec["signature"])
            debug = bool(source.fn.debug)
        stages, asm, metadata = {}, {}, {}
        try:
            options = backend.parse_options(case.options | {"debug": debug})
            backend.add_stages(stages, options, source.language)
            helpers = backend.get_codegen_implementation(options), backend.get_module_map()
            module = source.make_ir(backend.target, options, *helpers, context)
            asm["source"] = str(module)
            for stage in ("ttir", "ttgir"):
                module = stages[stage](module, metadata)
                asm[stage] = str(module)
        except Exception:  # Each kind of refusal has an exception of its own.
            asm = {}
        return {"asm": asm, "metadata": {}}

    return _cached(["stages", str(path), path.read_text(), case.spec, arch], build).asm


def _cached(key, build):
    CACHE.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(json.dumps([version("triton"), key], sort_keys=True).encode()).hexdigest()
    with open(CACHE / f"{digest}.json", "a+") as entry:
        fcntl.flock(entry, fcntl.LOCK_EX)  # a second worker waits for the first one's result
        entry.seek(0)
        try:
            result = json.load(entry)
        except json.JSONDecodeError:  # new, or its writer was interrupted
            result = build()
            entry.truncate(0)
            json.dump(result, entry)
    if "error" in result:
        raise Refused(result["error"])
    return Compiled(**result)


def _target(arch):
    from triton.backends.compiler import GPUTarget

    if arch.startswith("sm_"):
        return GPUTarget("cuda", int(arch[3:]), 32)
    return GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)


def _compile(source, arch, options):
    import triton

    try:
        kernel = triton.compile(source, target=_target(arch), options=options)
    except (triton.TritonError, RuntimeError, ValueError, AssertionError) as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {
        "asm": {stage: kernel.asm[stage] for stage in STAGES if stage in kernel.asm},
        "metadata": json.loads(json.dumps(kernel.metadata._asdict(), default=vars)),
    }


@cache
def _python_globals(path):
    return runpy.run_path(str(path), run_name=path.stem)


def _python_source(path, kernel, signature):
    from triton.compiler import ASTSource

    function = _python_globals(path)[kernel]
    entries = re.findall(r"(?:\[[^\]]*\]|[^,])+", signature)
    types, constants, hints = {}, {}, {}
    for position, (name, entry) in enumerate(zip(function.arg_names, entries, strict=True)):
        if entry[0] in "-0123456789":
            types[name] = "constexpr"
            constants[name] = ast.literal_eval(entry)
            continue
        types[name], *divisor = entry.split(":")
        if divisor:
            hints[(position,)] = [["tt.divisibility", int(divisor[0])]]
    return ASTSource(function, types, constants, hints)
