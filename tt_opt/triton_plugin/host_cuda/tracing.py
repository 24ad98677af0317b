"""Inside `torch.compile`, Dynamo answers for a tensor by itself. It must say what the tensor would."""

from collections.abc import Callable
from inspect import isfunction
from types import ModuleType
from typing import TYPE_CHECKING

import torch

from tt_opt.triton_plugin.host_cuda.callers import is_program
from tt_opt.triton_plugin.host_cuda.tensors import GPU, HOST, is_gpu_in_use

if TYPE_CHECKING:
    from torch._dynamo.symbolic_convert import InstructionTranslator
    from torch._dynamo.variables import TensorVariable


def adapt_dynamo(dynamo: ModuleType) -> None:
    _answer_for_tensors(dynamo.variables)
    _learn_replacements(dynamo)


def _learn_replacements(dynamo: ModuleType) -> None:
    """Dynamo's tables hold PyTorch's functions as they were when it was imported, which may have been before ours."""
    rules = dynamo.variables.torch
    dynamo.trace_rules.clear_lru_cache()
    rules.TorchInGraphFunctionVariable._get_handlers.cache_clear()
    for table in (rules.constant_fold_functions, rules.constant_fold_functions_need_guards):
        for function in [*vars(torch.cuda).values(), *vars(torch.accelerator).values()]:
            if isfunction(function) and getattr(function, "__wrapped__", None) in table:
                table[function] = None


def _answer_for_tensors(module: ModuleType) -> None:
    def answering(truth: Callable[..., object], on_gpu: object) -> Callable[..., object]:
        def answer(variable: "TensorVariable", translator: "InstructionTranslator") -> object:
            # PyTorch's own Python code is traced as well, and has to go on seeing the CPU.
            asker = translator.f_globals.get("__name__") or "torch"
            if is_gpu_in_use() and variable.device == HOST and is_program(asker):
                return module.ConstantVariable.create(on_gpu)
            return truth(variable, translator)

        return answer

    for name, on_gpu in {"method_attr_device": GPU, "method_attr_is_cuda": True}.items():
        setattr(module.TensorVariable, name, answering(getattr(module.TensorVariable, name), on_gpu))
