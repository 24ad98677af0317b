"""The calls into LLVM. An instruction that the target lacks aborts the process here, so emitters check first."""

import weakref
from functools import cache

import llvmlite.binding as llvm


@cache
def target_machine(triple: str, cpu: str, features: str = "", opt: int = 3) -> llvm.TargetMachine:
    _initialise()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=opt, reloc="pic", codemodel="small")


@cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    # LLVM 22's straight-line strength reduction makes `p[i] + c` of `p[i + c]` even where the i32 sum may wrap.
    # It is switched off by a counter: of its rewrites, allow just one that is never reached. `-opt-disable` would be
    # quicker, but crashes any user of llvmlite in this process who runs one pass builder twice.
    llvm.set_option("tt-opt", f"-debug-counter=slsr-counter={2**62}")
    # Half its search is for the safety of those rewrites.
    llvm.set_option("tt-opt", "-enable-poison-reuse-guard=false")


def read(content: str | bytes, context: llvm.ContextRef | None = None) -> llvm.ModuleRef:
    """A module from text or from bitcode, by default in a new context."""
    context = llvm.create_context() if context is None else context
    module = llvm.parse_assembly(content, context) if isinstance(content, str) else llvm.parse_bitcode(content, context)
    # In a cycle, as an exception's traceback makes, the collector would free the context first, and the module's
    # disposal would crash. What a finaliser holds is never part of that garbage.
    weakref.finalize(module, id, context)
    return module


def parse(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """A module in a context of its own, so that its memory goes when it does."""
    heading = f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'
    return read(heading + text)


def optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, level: int = 3, *, unroll: bool = False) -> None:
    builder = _pass_builder(machine, level, unroll)
    builder.getModulePassManager().run(module, builder)


def inline_calls(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """For functions that are `alwaysinline`. As in -O3, they are tidied first, and constants are propagated."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_ipsccp_pass()
    passes.run(module, _pass_builder(machine, 3, unroll=False))


def simplify_functions(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """The core of -O3, and unrolling. That leaves out inlining, and four of its eight runs of `instcombine`."""
    for function in module.functions:
        if not function.is_declaration:
            builder = _pass_builder(machine, 3, unroll=True)
            builder.getFunctionPassManager().run(function, builder)
    passes = llvm.create_new_module_pass_manager()
    passes.add_loop_unroll_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, _pass_builder(machine, 3, unroll=True))


def simplify_expressions(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """For code without loops. The code generator finds common subexpressions by itself."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_simplify_cfg_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_reassociate_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, _pass_builder(machine, 3, unroll=False))


def _pass_builder(machine: llvm.TargetMachine, level: int, unroll: bool) -> llvm.PassBuilder:
    """For one run. Without LLVM's vectorisers: the vectors are ours to choose."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = unroll
    return llvm.create_pass_builder(machine, tuning)
