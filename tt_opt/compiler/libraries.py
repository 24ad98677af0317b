"""One shared library from several programs and for several architectures."""

from collections.abc import Sequence
from importlib import import_module

from tt_opt.analysis.launch_values import fallback_of
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.c_interface import clash
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.targets.options import family_of


def merged(modules: Sequence[Module]) -> Module:
    """All functions in the first module. Private ones are renamed where names clash."""
    first, *others = modules
    for other in others:
        for function in other.functions:
            rival = first.function(function.sym_name)
            if rival and rival.is_public and function.is_public:
                error = function.error(clash(function.sym_name))
                raise error.note("the other is here", rival.loc, rival.position)
            if rival:
                private, home = (rival, first) if function.is_public else (function, other)
                _rename(private, _unused(private.sym_name, [first, other]), home)
        for op in other.body:
            first.body.insert(op.detach())
    return first


def keep_one_kernel(module: Module, name: str) -> None:
    """The other kernels go, unless they are called: then they become private."""
    chosen, called = module.kernel(name), {call.callee for call in module.find(tt.Call)}
    for function in [function for function in module.functions if function.is_public and function is not chosen]:
        if function.sym_name in called:
            function.sym_visibility = "private"
        else:
            function.erase()


def rename_kernel(module: Module, name: str, new_name: str) -> None:
    kernel, rival = module.kernel(name), module.function(new_name)
    if rival and rival is not kernel:
        _rename(rival, _unused(new_name, [module]), module)
    _rename(kernel, new_name, module)


def _unused(name: str, modules: Sequence[Module]) -> str:
    while any(module.function(name) for module in modules):
        name += "_"
    return name


def _rename(function: tt.Func, name: str, home: Module) -> None:
    for call in home.find(tt.Call):
        if call.callee == function.sym_name:
            call.callee = name
    for other in home.functions:
        if fallback_of(other) is function:
            other.attrs[markers.FALLBACK] = name
    function.sym_name = name


def library_of(parts: Sequence[Artifacts], prefix: str) -> Artifacts:
    """From cubins, of which those of one name are for different GPUs; or from the versions for different CPUs."""
    family = family_of(parts[0].metadata["arch"])
    return import_module(f"tt_opt.codegen.{family}.library").build(parts, prefix)
