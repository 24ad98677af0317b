"""From a program to its artifacts, through the cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler import cache
from tt_opt.compiler.inputs import is_python, load_module
from tt_opt.compiler.runner import Observer
from tt_opt.compiler.settings import checked
from tt_opt.compiler.surroundings import surroundings
from tt_opt.compiler.translation import translate
from tt_opt.dialects.builtin import Module
from tt_opt.ir.collector import collector_paused
from tt_opt.ir.diagnostics import Diagnostic, held_diagnostics, report
from tt_opt.ir.locations import UNKNOWN, FileLocation, Source
from tt_opt.syntax import print_module
from tt_opt.targets.options import Options


class Request(NamedTuple):
    """What to make of a program. The fields from `until` to `defers_fallbacks` are the arguments of `translate`."""

    options: Options
    signature: str | None = None
    until: str | None = None
    default_target: str = "gpu"
    device: str | None = None
    keep_ir: bool = False
    backend_options: Mapping[str, Any] = {}
    defers_fallbacks: bool = False
    release: tuple[int, int] | None = None  # Of the Triton that wrote the text, which does not always say.


# Is asked, with the key, for what the cache lacks. See `batches`.
Delegate = Callable[[str, Source, Request], cache.Entry | None]
_delegate: ContextVar[Delegate | None] = ContextVar("delegate", default=None)


@contextmanager
def delegating_to(delegate: Delegate) -> Iterator[None]:
    token = _delegate.set(delegate)
    try:
        yield
    finally:
        _delegate.reset(token)


def compile_program(
    program: Source | Module, request: Request, *, cached: bool = True, observers: Sequence[Observer] = ()
) -> Artifacts:
    """A module is used up. The cache keeps warnings but not remarks, so a caller who wants those goes without it."""
    request = request._replace(options=checked(request.options))
    return compile_checked(program, request, cached=cached, observers=observers)


def compile_checked(
    program: Source | Module, request: Request, *, cached: bool = True, observers: Sequence[Observer] = ()
) -> Artifacts:
    """For options that have been `checked`. What the variables said about them then still holds."""
    if request.options.extern_libs:  # When a fallback is needed, the files may have changed or gone.
        request = request._replace(defers_fallbacks=False)
    if isinstance(program, Source) and is_python(program, request.signature):  # Its text does not cover its imports.
        program = load_module(program, request.options, request.signature, request.default_target)
    cached, delegate = cached and cache.is_on(), _delegate.get()
    if observers or not (cached or delegate):
        return _compile(program, request, observers)
    source = program
    if isinstance(source, Module):
        request = request._replace(signature=None, release=source.release)
        source = Source("<module>", print_module(source, debuginfo=True))
    key = key_of((source.name, source.text), request)
    stored = cache.load(key) if cached else None
    if entry := stored or (delegate(key, source, request) if delegate else None):
        for message, place in entry.warnings:
            report(Diagnostic("warning", message, FileLocation(*place) if place else UNKNOWN))
    entry = entry or compile_entry(program, request)
    if cached and not stored:
        cache.store(key, entry)
    return Artifacts(dict(entry.artifacts.asm), entry.artifacts.metadata)


def key_of(text: object, request: Request) -> str:
    options = request.options
    return cache.key_of(text, request, surroundings(options.arch), [*map(cache.file_digest, options.extern_libs)])


def compile_entry(program: Source | Module, request: Request) -> cache.Entry:
    with held_diagnostics() as diagnostics:
        artifacts = _compile(program, request)
    return cache.Entry(artifacts, [_plain(item) for item in diagnostics if item.severity == "warning"])


@collector_paused()  # By its end nearly all is garbage, and one look finds that.
def _compile(program: Source | Module, request: Request, observers: Sequence[Observer] = ()) -> Artifacts:
    def load() -> Module:
        module = load_module(program, request.options, request.signature) if isinstance(program, Source) else program
        module.release = request.release or module.release
        return module

    return translate(
        load(),
        request.options,
        request.until,
        default_target=request.default_target,
        device=request.device,
        observers=observers,
        keep_ir=request.keep_ir,
        defers_fallbacks=request.defers_fallbacks,
        load_again=load if isinstance(program, Source) else None,
        **request.backend_options,
    )


def _plain(warning: Diagnostic) -> cache.StoredWarning:
    places = warning.loc.frames() or ([warning.position.location] if warning.position else [])
    return cache.StoredWarning(warning.message, (places[0].file, places[0].line, places[0].column) if places else None)
