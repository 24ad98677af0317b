"""The module, and the attributes on it that describe a GPU launch."""

from __future__ import annotations

from functools import cache
from typing import Self

from tt_opt.dialects.tt import Call, Func
from tt_opt.ir.core import Block, Op, ValueMap
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.fields import IntAttr, Operands, RegionField, StrAttr
from tt_opt.ir.traits import ISOLATED, PURE


class Module(Op):
    name = "builtin.module"
    traits = ISOLATED
    region = RegionField()
    target = StrAttr("ttg.target", "")  # "cuda:90" or "hip:gfx942"; empty until the module has layouts.
    num_warps = IntAttr("ttg.num-warps", 0)
    num_ctas = IntAttr("ttg.num-ctas", 1)
    threads_per_warp = IntAttr("ttg.threads-per-warp", 32)
    maxnreg = IntAttr("ttg.maxnreg", 0)
    release = (3, 6)  # The Triton whose syntax the module was read in, and is printed in.

    gives = ()

    @classmethod
    def empty(cls) -> Module:
        module = cls()
        module.region.add_block()
        return module

    @property
    def body(self) -> Block:
        return self.regions[0].blocks[0]

    def clone(self, mapping: ValueMap | None = None) -> Self:
        copy = super().clone(mapping)
        copy.release = self.release
        return copy

    @property
    def functions(self) -> list[Func]:
        return [op for op in self.body if isinstance(op, Func)]

    @property
    def definitions(self) -> list[Func]:
        """The functions that have a body."""
        return [function for function in self.functions if function.region.blocks]

    def function(self, name: str) -> Func | None:
        return next((function for function in self.functions if function.sym_name == name), None)

    def kernel(self, name: str | None = None) -> Func:
        """The function called `name`, or else the only public one."""
        self.refuse_llvm_dialect()
        kernels = [function for function in self.functions if function.is_public]
        chosen = [function for function in self.functions if function.sym_name == name] if name else kernels
        if len(chosen) == 1:
            return chosen[0]
        names = ", ".join(function.sym_name for function in kernels) or "none"
        if name:
            raise self.error(f"no kernel is called '{name}'; the module has: {names}")
        raise self.error(f"choose a kernel with --kernel: {names}" if kernels else "the module has no public function")

    def refuse_llvm_dialect(self) -> None:
        if lowered := next((op for op in self.body if isinstance(op, Verbatim)), None):
            raise CompileError(
                "this is MLIR's LLVM dialect, which can only be printed and compared; "
                "give the kernel's .ttgir, or a section of the log from before convert-scf-to-cf",
                position=lowered.position,
            )

    def verify(self) -> None:
        if len(self.region.blocks) != 1 or self.body.args:
            raise self.error("a module must have one block, without arguments")
        functions: dict[str, Func] = {}
        for function in self.functions:
            if (first := functions.setdefault(function.sym_name, function)) is not function:
                error = function.error(f"the function @{function.sym_name} is defined twice")
                raise error.note("first defined here", first.loc, first.position)
        for function in functions.values():
            for call in function.find(Call):
                call.verify_against(functions)


class UnrealizedConversionCast(Op):
    """Stands between two types in IR that was dumped halfway through a conversion."""

    name = "builtin.unrealized_conversion_cast"
    syntax = "(? $inputs : type($inputs) ?) to type(results) {attrs}"
    traits = PURE
    inputs = Operands()


class Verbatim(Op):
    """A function or a global of the LLVM dialect. In `pieces`, text alternates with attributes and locations."""

    is_registered = False
    pieces: tuple[object, ...] = ()


@cache
def unregistered(name: str) -> type[Op]:
    """A class for an op that is known only by its name."""
    kind = type("Unregistered", (Op,), {"is_registered": False, "values": Operands()})
    kind.name = name  # type: ignore[attr-defined]
    return kind


def module_of(op: Op) -> Module:
    module = op if isinstance(op, Module) else op.enclosing(Module)
    assert module is not None, f"{op.name} is in no module"
    return module
