"""`tt-translate so`: which kernels go into a library, under which names, and for which architectures."""

import re
from collections.abc import Sequence
from itertools import cycle, islice, product
from typing import NamedTuple

import click

from tt_opt.cli import terminal
from tt_opt.cli.batch import Failure, Job, compile_all
from tt_opt.cli.command import INPUT_AT_FAULT
from tt_opt.cli.failures import reproducing, reproducing_with_llvm
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.c_interface import exported_name
from tt_opt.compiler import run_passes
from tt_opt.compiler.compilation import Request
from tt_opt.compiler.inputs import load_module, names_python
from tt_opt.compiler.libraries import keep_one_kernel, library_of, merged, rename_kernel
from tt_opt.compiler.stages import Level, level_of, recorded_arch
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError
from tt_opt.targets.cpu import cpu_named
from tt_opt.targets.options import family_of


class Variant(NamedTuple):
    """A `--kernel` with its `--signature`."""

    kernel: str | None  # None for all that an input has.
    new_name: str | None
    signature: str | None


def variants_of(kernels: Sequence[str], signatures: Sequence[str]) -> list[Variant]:
    if len(set(signatures)) > 1 and len(signatures) != len(kernels):
        raise click.UsageError("give one --signature for all kernels, or one for each --kernel")
    variants = []
    for text, signature in zip(kernels or [""], cycle(signatures or [None])):
        kernel, colon, new_name = (part.strip() for part in text.partition(":"))
        if colon and not (kernel and new_name):
            raise click.UsageError(
                f"--kernel {text}: write the kernel's name, a colon, and the name to export it under"
            )
        variants.append(Variant(kernel or None, new_name or None, signature))
    return list(dict.fromkeys(variants))


def check_archs(archs: Sequence[str]) -> None:
    """One library is for NVIDIA GPUs, or for CPUs that can tell each other apart."""
    if len(archs) < 2 or all(family_of(arch) == "nvidia" for arch in archs):
        return
    targets = {arch: target for arch in archs if (target := cpu_named(arch))}
    if len(targets) < len(archs) or len({target.triple for target in targets.values()}) > 1:
        raise click.UsageError("a library's architectures must all be NVIDIA GPUs, x86-64 CPUs or aarch64 CPUs")
    firsts: dict[frozenset[str], str] = {}
    for arch, target in targets.items():
        if (first := firsts.setdefault(target.features, arch)) != arch:
            terminal.show(f"warning: the version for {arch} will never run: {first} has the same instructions")


def build_libraries(
    inputs: Sequence[Sequence[Job]], variants: Sequence[Variant], archs: Sequence[str], prefix: str, workers: int
) -> list[Artifacts | Failure]:
    """One library for each list of inputs. All their parts compile at once."""
    plans = [_attempt_plan(jobs, variants, archs, prefix) for jobs in inputs]
    parts = [part for plan in plans if not isinstance(plan, Failure) for part in plan]
    results = iter(compile_all(parts, workers) if parts else [])
    return [
        plan if isinstance(plan, Failure) else _attempt_link(plan[0], list(islice(results, len(plan))), prefix)
        for plan in plans
    ]


def _reported(error: CompileError) -> Failure:
    terminal.show(error)
    return Failure(INPUT_AT_FAULT, str(error))


def _attempt_plan(
    jobs: Sequence[Job], variants: Sequence[Variant], archs: Sequence[str], prefix: str
) -> list[Job] | Failure:
    try:
        loaded = [_loaded(job, variant) for variant in variants for job in _homes(jobs, variant, variants)]
        for job, module in loaded:
            for kernel in filter(None, _kernels_of(job, module)):
                exported_name(kernel, prefix)  # Before anything is compiled: LLVM aborts on some names.
        for job in jobs:
            if not any(used.source is job.source for used, _ in loaded):
                terminal.show(f"warning: nothing of {job.source.name} is in the library: no --kernel names its kernels")
        return _parts(loaded, [*archs] or [None])
    except CompileError as error:
        return _reported(error)


def _attempt_link(first: Job, results: Sequence[Artifacts | Failure], prefix: str) -> Artifacts | Failure:
    if failures := [result for result in results if isinstance(result, Failure)]:
        return max(failures)
    try:
        with reproducing_with_llvm(first.source):
            return library_of([result for result in results if isinstance(result, Artifacts)], prefix)
    except CompileError as error:
        return _reported(error)


def _homes(jobs: Sequence[Job], variant: Variant, variants: Sequence[Variant]) -> list[Job]:
    """The jobs for a variant: from the inputs that have its kernel."""
    homes = [job for job in jobs if len(jobs) == 1 or not variant.kernel or _defines(job, variant.kernel)]
    namesakes = [other for other in variants if other.kernel == variant.kernel]
    if len(homes) == len(namesakes):  # Triton writes each variant of a kernel to a file of its own.
        homes = [homes[namesakes.index(variant)]]
    chosen = []
    for job in homes or jobs[:1]:  # Loading says what is missing.
        takes_signature = names_python(job.source.name) or len(jobs) == 1 or len(variants) == 1
        options = job.request.options._replace(kernel=variant.kernel)
        request = job.request._replace(options=options, signature=variant.signature if takes_signature else None)
        chosen.append(job._replace(request=request))
    return chosen


def _defines(job: Job, kernel: str) -> bool:
    definition = rf"""(\bdef\s+|\b(func|func\s+public|entry)\s+@"?|\bsym_name\s*=\s*"){re.escape(kernel)}\b"""
    return re.search(definition, job.source.text) is not None


def _loaded(job: Job, variant: Variant) -> tuple[Job, Module]:
    options = job.request.options
    with reproducing(job.source):
        module = load_module(job.source, options, job.request.signature, job.request.default_target)
        if level_of(module) is Level.TILE:  # Only then does it have functions.
            run_passes(module, ["tile-to-ttir"], options)
        if variant.kernel and variant.new_name:
            rename_kernel(module, variant.kernel, variant.new_name)
            options = options._replace(kernel=variant.new_name)
    return job._replace(request=job.request._replace(options=options, signature=None)), module


def _kernels_of(job: Job, module: Module) -> list[str | None]:
    """Those to export. For None, compiling says that there is none."""
    chosen = job.request.options.kernel
    public = [function.sym_name for function in module.definitions if function.is_public]
    return [*public] if public and not chosen else [chosen]


def _parts(loaded: Sequence[tuple[Job, Module]], archs: Sequence[str | None]) -> list[Job]:
    """What is to be compiled: for GPUs a cubin for each kernel and architecture, for CPUs a version for each."""
    first, first_module = loaded[0]
    family, parts = family_of(first.request.options.arch or recorded_arch(first_module) or "native"), []
    if family == "nvidia":
        for job, module in loaded:
            options = job.request.options
            for kernel, arch in product(_kernels_of(job, module), archs):
                request = Request(options._replace(arch=arch, kernel=kernel), until="cubin", default_target="nvidia")
                parts.append(job._replace(request=request, module=module.clone()))
        return parts
    options = first.request.options
    if len(loaded) > 1:
        options = options._replace(kernel=None)
        for job, module in loaded:
            if job.request.options.kernel:
                with reproducing(job.source):
                    keep_one_kernel(module, job.request.options.kernel)
    module = merged([module for _, module in loaded])
    for arch in archs:
        request = first.request._replace(options=options._replace(arch=arch), backend_options={"as_version": True})
        parts.append(first._replace(request=request, module=module.clone()))
    return parts
