"""Finding a kernel in a Python file, and building its TTIR for one signature."""

import ast
import inspect
import linecache
import os
import sys
from collections.abc import Callable
from functools import partial

from tt_opt.analysis.constexprs import Constant, record_constexprs
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.frontend.constexprs import plain
from tt_opt.frontend.decorators import Config, Heuristic, JitFunction, Tuned
from tt_opt.frontend.language.descriptors import Descriptor
from tt_opt.frontend.language.dtypes import DescriptorType, DType, LanguageError, int32, int64
from tt_opt.frontend.language.growth import Growth
from tt_opt.frontend.language.values import Emission, Tensor, create, emitting
from tt_opt.frontend.signatures import Typed, parse_signature, spelled
from tt_opt.frontend.source_files import Importer, SourceFile, is_jit
from tt_opt.frontend.stand_ins import stand_ins
from tt_opt.frontend.statements import is_constexpr_annotation
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.diagnostics import CompileError, Diagnostic, report
from tt_opt.ir.locations import FileLocation, Location, NameLocation, Source
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import FunctionType
from tt_opt.syntax import verify
from tt_opt.targets.options import Options

Arguments = dict[str, object]  # For each parameter, an entry as `parse_signature` gives them.

_NO_OPTIONS = Options()


def load_kernel(source: Source, kernel: str | None, signature: str | None, options: Options = _NO_OPTIONS) -> Module:
    """`options` answer what the kernel's file asks about the target."""
    file = _open(source, options)
    function, tuners = _unwrap(file, kernel or _only_kernel(file))
    place = FileLocation(function.file.path, function.node.lineno, function.node.col_offset + 1)
    try:
        parameters = (*function.node.args.posonlyargs, *function.node.args.args, *function.node.args.kwonlyargs)
        constexprs = [node.arg for node in parameters if is_constexpr_annotation(node.annotation)]
        arguments, config = arguments_for(function.fn, constexprs, tuners, signature)
    except LanguageError as error:
        raise CompileError(str(error), place) from None
    module = _build_if_it_fits(partial(_build, function, arguments, options, place))
    record_config(module, config, place)
    record_constexprs(module.kernel(), constants_among(arguments))
    erase_dead_ops(module)
    verify(module)
    return module


def record_config(module: Module, config: Config | None, place: Location) -> None:
    if config and config.pre_hook:
        report(Diagnostic("warning", "the config's pre_hook belongs to a launch; run it before each one", place))
    if config:
        module.attrs[markers.TUNED_WARPS] = config.num_warps
        module.attrs[markers.TUNED_STAGES] = config.num_stages
        module.attrs[markers.TUNED_CTAS] = config.num_ctas


def constants_among(arguments: Arguments) -> dict[str, Constant]:
    """The parts of a tuple are numbered as its parameters are. A function, which only a default can be, is left out."""
    constants: dict[str, Constant] = {}
    for name, entry in arguments.items():
        entry = plain(entry)
        if isinstance(entry, DType):
            constants[name] = spelled(entry)
        elif type(entry) is tuple:
            constants |= constants_among({f"{name}.{index}": part for index, part in enumerate(entry)})
        elif isinstance(entry, Constant):
            constants[name] = entry
    return constants


def _open(source: Source, options: Options) -> SourceFile:
    if not os.path.isfile(source.name):  # So that messages can quote it.
        linecache.cache[source.name] = len(source.text), None, source.text.splitlines(keepends=True), source.name
    folder, file_name = os.path.split(os.path.abspath(source.name))
    stem = os.path.splitext(file_name)[0]
    root, parts = folder, [] if stem == "__init__" else [stem]
    while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.dirname(root) != root:
        root, package = os.path.split(root)
        parts.insert(0, package)
    importer = Importer([root, folder, os.getcwd(), *filter(None, sys.path)], stand_ins(options))
    return importer.add(".".join(parts), source.name, source.text)


def _kernel_names(file: SourceFile) -> list[str]:
    definitions = (node for node in ast.walk(file.tree) if isinstance(node, ast.FunctionDef))
    return [node.name for node in definitions if any(map(is_jit, node.decorator_list))]


def _only_kernel(file: SourceFile) -> str:
    names = _kernel_names(file)
    nodes = list(ast.walk(file.tree))
    launched = {ast.unparse(node.value) for node in nodes if isinstance(node, ast.Subscript)}
    called = {node.id for node in nodes if isinstance(node, ast.Name)} - launched
    kernels = [name for name in names if name not in called] or names
    if len(kernels) != 1:
        choose = f"choose a kernel with --kernel: {', '.join(kernels)}"
        raise CompileError(choose if names else "no function here is a @triton.jit", FileLocation(file.path, 1, 1))
    return kernels[0]


def _unwrap(file: SourceFile, name: str) -> tuple[JitFunction, list[Tuned]]:
    """The kernel, and the decorators that supply arguments to it, from the outside in."""
    try:
        layer = file.global_named(name)
    except KeyError:
        layer = None
    tuners = []
    while not isinstance(layer, JitFunction):
        if isinstance(layer, Tuned):
            tuners.append(layer)
        members = getattr(layer, "__dict__", {})
        if (layer := members.get("fn", members.get("__wrapped__"))) is None:
            known = ", ".join(_kernel_names(file)) or "none"
            raise CompileError(f"no kernel is called '{name}'; the file has: {known}", FileLocation(file.path, 1, 1))
    return layer, tuners


def arguments_for(
    function: Callable[..., object], constexprs: list[str], tuners: list[Tuned], signature: str | None
) -> tuple[Arguments, Config | None]:
    """What the signature leaves out comes from the first fitting config, from the heuristics, and from defaults."""
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    names, (positional, given) = list(parameters), parse_signature(signature or "")
    supplied = {name for tuner in tuners for name in tuner.values}
    supplied |= {name for tuner in tuners for config in tuner.configs for name in config.kwargs}
    open_names = [name for name in names if name not in given]
    if len(positional) < len(open_names):
        open_names = [name for name in open_names if name not in supplied]
    if len(positional) > len(open_names) or not set(given) <= set(names):
        raise LanguageError(f"the signature does not fit {function.__name__}({', '.join(names)})")
    given |= zip(open_names, positional)
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    config = None
    for tuner in tuners:
        fitting = [c for c in tuner.configs if all(given.get(name, value) == value for name, value in c.kwargs.items())]
        if fitting:
            config, given = fitting[0], fitting[0].kwargs | given
        for name, rule in tuner.values.items():
            if name in names and name not in given:
                given[name] = _apply_heuristic(name, rule, defaults | given)
    if missing := [name for name in names if name not in given and name not in defaults]:
        raise LanguageError(f"--signature has no entry for {', '.join(missing)}; it looks like '*fp32:16,i32,1024'")
    for name in constexprs:
        if isinstance(given.get(name), Typed):
            raise LanguageError(f"{name} is a tl.constexpr, so the signature must give its value, not a type")
    return {name: (defaults | given)[name] for name in names}, config


class _RunTimeArgument:
    """What a heuristic sees of one: it can tell that it is not None, and no more."""

    def __eq__(self, other: object) -> bool:
        raise TypeError("it reads an argument that is known only at run time")

    __bool__ = __eq__


def _apply_heuristic(name: str, rule: Heuristic, known: Arguments) -> object:
    try:
        return rule({key: _RunTimeArgument() if isinstance(value, Typed) else value for key, value in known.items()})
    except Exception:
        raise LanguageError(f"the heuristic for {name} needs run-time values; add {name}=… to the signature") from None


def _build_if_it_fits(build: Callable[[Growth], Module]) -> Module:
    trial = Growth(may_skip=True)
    try:
        module = build(trial)
        if not trial.has_skipped:
            return module
    except CompileError:
        if not (trial.has_skipped and trial.fits):  # Otherwise what was skipped may be to blame.
            raise
    return build(Growth())


def _build(function: JitFunction, arguments: Arguments, options: Options, place: Location, growth: Growth) -> Module:
    module = Module.empty()
    builder = Builder(module.body)
    module.loc = builder.loc = place
    func = builder.create(tt.Func, sym_name=function.__name__, function_type=FunctionType(()), sym_visibility="public")
    builder.block = func.region.add_block()
    hints: list[dict[str, object]] = []

    def parameter(name: str, dtype: DType, divisibility: int = 1) -> Tensor:
        value = func.body.add_arg(dtype.ir)
        value.name, value.argument_loc = name if name.isascii() else None, NameLocation(name, place)
        hints.append({"tt.divisibility": divisibility} if divisibility > 1 else {})
        return Tensor(value, dtype)

    def declare(name: str, entry: object) -> object:
        if isinstance(entry, list):
            return tuple(declare(f"{name}.{index}", part) for index, part in enumerate(entry))
        if not isinstance(entry, Typed):
            return entry
        tensor = parameter(name, entry.dtype, entry.divisibility)
        if not isinstance(entry.dtype, DescriptorType):
            return tensor
        if entry.pads_with_nan:
            hints[-1][markers.HOST_PADDING] = "nan"
        dims = range(len(entry.dtype.block.shape))
        shape = tuple(parameter(f"{name}.shape.{dim}", int32) for dim in dims)
        return Descriptor(tensor, shape, tuple(parameter(f"{name}.stride.{dim}", int64) for dim in dims))

    values = {name: declare(name, entry) for name, entry in arguments.items()}
    func.function_type, func.arg_attrs = FunctionType(tuple(value.type for value in func.params)), tuple(hints)
    debug = function.debug or os.environ.get("TRITON_DEBUG", "").lower() in ("1", "y", "yes", "on", "true")
    with emitting(Emission(builder, options, debug, growth)):
        if function.emit_body(values) is not None:
            raise CompileError("a kernel cannot return a value; store it through a pointer", place)
        create(tt.Return)
    return module
