"""LLVM IR for the functions of a module, also for those that are only fragments of a kernel, as in a test.

    tt.func @f(%x: tensor<128xf32, #a>) {                 tt.func @f() {
      %y = ttg.convert_layout %x                   =>       %x = fragment.input
    }                                                       %y = ttg.convert_layout %x
                                                            fragment.output %y
                                                          }

A launch cannot pass a tensor, and LLVM would remove what nobody uses. So each element comes from a call of
`@tt.input.TYPE`, and goes to one of `@tt.output.TYPE`. Those are only declared: such code is for reading.
"""

from collections.abc import Sequence

import llvmlite.binding as llvm

from tt_opt.analysis.hints import HINTS
from tt_opt.codegen.artifacts import signature_name
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.llvm import machine
from tt_opt.compiler.libraries import keep_one_kernel
from tt_opt.compiler.runner import Observer
from tt_opt.compiler.settings import settle
from tt_opt.compiler.stages import Level, level_of
from tt_opt.compiler.translation import translate
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Op
from tt_opt.ir.core import Value
from tt_opt.ir.fields import Operand
from tt_opt.ir.traits import OUTSIDE
from tt_opt.ir.types import TENSOR_MEMORY, TOKEN, FunctionType, MemDescType, TensorDescType
from tt_opt.targets.options import Options


class _Input(Op):
    is_registered, orders = False, OUTSIDE


class _Output(Op):
    is_registered, orders = False, OUTSIDE
    value = Operand()


# An op that is named in its class is one that the parser reads, and that every stage must know.
_Input.name, _Output.name = "fragment.input", "fragment.output"


def llvm_of(module: Module, options: Options, family: str, observers: Sequence[Observer] = ()) -> str:
    """`family` is "nvidia" or "amd". The module is used up."""
    if module.body.first is None:
        return ""
    level = level_of(module)
    if (settings := settle(module, level, options, [family])).family != family:
        raise module.error(f"the flag is for {family.upper()}'s GPUs, and the target is {settings.arch}")

    def lowered(part: Module) -> str:
        return translate(part, options, "llir", default_target=family, observers=observers).asm["llir"]

    if level is not Level.TTGIR:
        return lowered(module)
    texts = []
    for name in [options.kernel] if options.kernel else _uncalled(module):
        part = module.clone()
        part.kernel(name).sym_visibility = "public"
        keep_one_kernel(part, name)
        _close(part.kernel(name))
        texts.append(lowered(part))
    return texts[0] if len(texts) == 1 else _linked(texts)


def _uncalled(module: Module) -> list[str]:
    """The others are written out in their callers."""
    called = {call.callee for call in module.find(tt.Call)}
    names = [each.sym_name for each in module.definitions if each.sym_name not in called]
    return names or [module.kernel().sym_name]


def _linked(texts: Sequence[str]) -> str:
    context = llvm.create_context()
    whole, *others = (machine.read(text, context) for text in texts)
    for other in others:
        whole.link_in(other)
    return str(whole)


def _close(function: tt.Func) -> None:
    """This leaves a whole kernel as it is, unless that has dead code."""
    if not function.region.blocks:
        return
    for op in function.walk():
        if op.results and op.only_reads and not any(result.users for result in op.results):
            _keep(Builder.after(op), op.results)
        elif isinstance(op, tt.Return):
            _keep(Builder.before(op), op.operands)
            op.values = []
    passed = [param for param in function.params if _can_be_passed(param)]
    for param in [param for param in function.params if param not in passed]:
        param.replace_uses(_stand_in(param, function))
    function.arg_attrs = tuple(function.param_attrs(param.index) for param in passed)
    for param in reversed([param for param in function.params if param not in passed]):
        function.body.remove_arg(param.index)
    function.function_type, function.res_attrs = FunctionType(tuple(param.type for param in passed)), ()


def _keep(builder: Builder, values: Sequence[Value]) -> None:
    for value in values:
        if value.type is not TOKEN and not isinstance(value.type, MemDescType):
            builder.create(_Output, value)


def _can_be_passed(param: Value) -> bool:
    if isinstance(param.type, TensorDescType):  # A launcher passes its shape and its strides after it.
        sizes = param.block.args[param.index + 1 :][: 2 * param.type.rank]
        return len(sizes) == 2 * param.type.rank and all(size.type.is_int for size in sizes)
    return signature_name(param.type) is not None


def _stand_in(param: Value, function: tt.Func) -> Value:
    builder = Builder.at_start(function.body)
    if isinstance(param.type, MemDescType):
        buffer = builder(ttng.TmemAlloc if param.type.space is TENSOR_MEMORY else ttg.LocalAlloc, type=param.type)
        builder.create(_Output, buffer)
        return buffer
    source = builder.create(_Input, type=param.type)
    source.attrs = {name: hint for name, hint in function.param_attrs(param.index).items() if name in HINTS}
    return source.result


def _declared(e: Emitter, word: str, type: str) -> str:
    name = f"@tt.{word}.{type.replace(' addrspace(', '').removesuffix(')')}"
    e.globals[name] = f"declare {type} {name}()" if word == "input" else f"declare void {name}({type})"
    return name


@lowers(_Input)
def _input(e: Emitter, op: _Input) -> Values:
    if op.result.type is TOKEN:
        return []
    type = e.spell(op.result.type)
    return [e.call(type, _declared(e, "input", type)) for _ in range(e.count(op.result.type))]


@lowers(_Output)
def _output(e: Emitter, op: _Output) -> None:
    """Of a buffer it is the address of all shared memory, which LLVM must then take to be written."""
    is_buffer = isinstance(op.value.type, MemDescType)
    type = "ptr addrspace(3)" if is_buffer else e.spell(op.value.type)
    for element in ["@tt$shared"] if is_buffer else e[op.value]:
        e.call("void", _declared(e, "output", type), (type, element))
