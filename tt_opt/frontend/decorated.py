"""IR for a function that an installed Triton has decorated, in a running program.

Its globals are live objects of Triton's, so Triton's own front end writes the IR. A signature is as for a file.
"""

from typing import Any

import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime import JITFunction

from tt_opt.analysis.constexprs import record_constexprs
from tt_opt.dialects.builtin import Module
from tt_opt.frontend.decorators import Config, Tuned
from tt_opt.frontend.kernel import arguments_for, constants_among, record_config
from tt_opt.frontend.language.dtypes import NAMED, DType, LanguageError
from tt_opt.frontend.signatures import Typed, spelled
from tt_opt.ir import markers
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import FileLocation
from tt_opt.ir.types import TensorDescType
from tt_opt.syntax import parse
from tt_opt.targets.gpu import DEFAULT_GPU, gpu_named
from tt_opt.targets.options import Options

Place = tuple[int, ...]  # The index of a parameter, and then those within its tuples.


def load_decorated(decorated: Any, signature: str | None, options: Options) -> Module:
    tuners = []
    while not isinstance(decorated, JITFunction):
        configs = [
            Config(each.kwargs, each.num_warps, each.num_stages, each.num_ctas, pre_hook=each.pre_hook)
            for each in getattr(decorated, "configs", ())
        ]
        tuners.append(Tuned(decorated.fn, configs, getattr(decorated, "values", {})))
        decorated = decorated.fn
    place = FileLocation(decorated.fn.__code__.co_filename, decorated.fn.__code__.co_firstlineno, 1)
    constexprs = [parameter.name for parameter in decorated.params if parameter.is_constexpr]
    try:
        if decorated.is_gluon():
            raise LanguageError("a Gluon kernel is compiled by launching it, under tt-python or tt_opt.activate")
        arguments, config = arguments_for(decorated.fn, constexprs, tuners, signature)
    except LanguageError as error:
        raise CompileError(str(error), place) from None
    described = _Described()
    kinds = {name: described.add((index,), entry) for index, (name, entry) in enumerate(arguments.items())}
    source = ASTSource(decorated, kinds, described.constants, described.hints)
    module = parse(_written_by_triton(source, options, config), "<triton>")
    described.mark_paddings(module)
    record_config(module, config, place)
    record_constexprs(module.kernel(), constants_among(arguments))
    return module


class _Described:
    """A signature in Triton's terms."""

    def __init__(self) -> None:
        self.constants: dict[Place, object] = {}
        self.hints: dict[Place, list[list[object]]] = {}
        self._pad_with_nan: list[bool] = []

    def add(self, place: Place, entry: object) -> object:
        if isinstance(entry, list):
            return tuple(self.add((*place, index), part) for index, part in enumerate(entry))
        if not isinstance(entry, Typed):
            self.constants[place] = _tritons_dtype(entry) if isinstance(entry, DType) else entry
            return "constexpr"
        if entry.divisibility > 1:
            self.hints[place] = [["tt.divisibility", entry.divisibility]]
        kind = spelled(entry.dtype)
        if kind.startswith("tensordesc"):
            self._pad_with_nan.append(entry.pads_with_nan)
        return kind

    def mark_paddings(self, module: Module) -> None:
        kernel = module.kernel()
        attrs = [dict(kernel.param_attrs(param.index)) for param in kernel.params]
        descriptors = [param for param in kernel.params if isinstance(param.type, TensorDescType)]
        for param, pads_with_nan in zip(descriptors, self._pad_with_nan, strict=True):
            if pads_with_nan:
                attrs[param.index][markers.HOST_PADDING] = "nan"
        kernel.arg_attrs = tuple(attrs)


def _tritons_dtype(dtype: DType) -> object:
    return getattr(tl, next(name for name, named in NAMED.items() if named == dtype))


def _written_by_triton(source: Any, options: Options, config: Config | None) -> str:
    """Its back end only answers the front end's questions here. For a CPU, they are answered as for the usual GPU."""
    gpu = gpu_named(options.arch or "")
    target = GPUTarget("cuda", (gpu if gpu and gpu.is_nvidia else DEFAULT_GPU).capability, 32)
    backend, context = make_backend(target), ir.context()
    ir.load_dialects(context)
    warps = options.num_warps or (config and config.num_warps)
    types = [name for name in tl.dtype.FP_TYPES if name.startswith("fp8")]
    theirs = backend.parse_options({"num_warps": warps, "debug": source.fn.debug, "supported_fp8_dtypes": types})
    helpers = backend.get_codegen_implementation(theirs) | {"min_dot_size": lambda lhs, rhs: (1, 1, 1)}
    before = [target] if "target" in source.make_ir.__code__.co_varnames else []  # Triton 3.4 takes none.
    return str(source.make_ir(*before, theirs, helpers, backend.get_module_map(), context).str())
