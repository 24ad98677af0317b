"""Functions, the grid, and talking to the user."""

from collections.abc import Sequence
from typing import Any

from tt_opt.dialects.encodings import Open
from tt_opt.dialects.gpu import Fence
from tt_opt.dialects.tt.enums import AXES
from tt_opt.ir import markers
from tt_opt.ir.constraints import BOOLS, DATA, I32, require_count, require_endings, require_types
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.diagnostics import suggestion
from tt_opt.ir.fields import Attr, BoolAttr, EnumAttr, IntsAttr, Operand, Operands, RegionField, StrAttr, SymbolAttr
from tt_opt.ir.traits import ISOLATED, OUTSIDE, PURE, TERMINATOR
from tt_opt.ir.types import FunctionType, Type, i32


class Func(Op):
    """`arg_attrs` is empty, or holds a dict per parameter; replace them instead of changing them."""

    name = "tt.func"
    traits = ISOLATED
    sym_name = StrAttr()
    function_type = Attr[FunctionType]()
    sym_visibility = StrAttr(default="")
    arg_attrs = Attr[tuple[dict[str, Any], ...]](default=())
    res_attrs = Attr[tuple[dict[str, Any], ...]](default=())
    region = RegionField()
    gives = ()

    @property
    def body(self) -> Block:
        return self.regions[0].blocks[0]

    @property
    def params(self) -> list[Value]:
        return self.body.args

    @property
    def programs_per_cta(self) -> int:
        return self.attrs.get(markers.PROGRAMS_PER_CTA, 1)

    @property
    def is_public(self) -> bool:
        return self.sym_visibility in ("", "public")

    def param_attrs(self, index: int) -> dict[str, Any]:
        return self.arg_attrs[index] if self.arg_attrs else {}

    def verify(self) -> None:
        signature = self.function_type
        if self.sym_visibility not in ("", "public", "private", "nested"):
            raise self.error(f"a function is public or private, not '{self.sym_visibility}'")
        for attrs, types in ((self.arg_attrs, signature.inputs), (self.res_attrs, signature.results)):
            if attrs:
                require_count(self, "dictionaries of attributes", attrs, len(types))
        if not self.region.blocks:
            if self.is_public:
                raise self.error(f"the function @{self.sym_name} has no body, so it must be private")
            return
        if self.is_public and any(isinstance(type.encoding, Open) for type in (*signature.inputs, *signature.results)):
            raise self.error(f"@{self.sym_name} is public, so no caller can choose the layouts in its signature")
        require_types(self, "block arguments", self.params, signature.inputs)
        for last in require_endings(self, self.region, Return):
            require_types(last, "values", last.operands, signature.results)


class Call(Op):
    name = "tt.call"
    syntax = "$callee($arguments) {attrs} : signature"
    arguments = Operands()
    callee = SymbolAttr()

    def verify_against(self, functions: dict[str, Func]) -> None:
        if self.callee not in functions:
            raise self.error(f"no function is called @{self.callee}{suggestion(self.callee, functions)}")
        signature = functions[self.callee].function_type
        require_types(self, "arguments", self.operands, signature.inputs)
        require_types(self, "results", self.results, signature.results)


class Return(Op):
    name = "tt.return"
    syntax = "{attrs} (? $values : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()


class GridQuery(Op):
    syntax = "$axis {attrs} : type($result)"
    traits = PURE
    axis = EnumAttr(AXES)
    gives = (I32,)

    def infer_types(self) -> Sequence[Type]:
        return [i32]


class GetProgramId(GridQuery):
    name = "tt.get_program_id"

    @property
    def programs_per_id(self) -> int:
        kernel = self.enclosing(Func)
        return kernel.programs_per_cta if kernel and self.axis == "x" else 1


class GetNumPrograms(GridQuery):
    name = "tt.get_num_programs"


class GridDependencyWait(Fence):
    """Waits for the launch that this one was allowed to overlap."""

    name = "tt.grid_dependency_wait"


class GridDependencyLaunchDependents(Fence):
    name = "tt.grid_dependency_launch_dependents"


class Print(Op):
    name = "tt.print"
    syntax = "$prefix {attrs} (? : $values : type($values) ?)"
    orders = OUTSIDE
    values = Operands(DATA)
    prefix = StrAttr()
    hex = BoolAttr(default=False).written()
    is_signed = IntsAttr("isSigned", ()).written()


class Assert(Op):
    name = "tt.assert"
    syntax = "$condition, $message {attrs} : type($condition)"
    orders = OUTSIDE
    condition = Operand(BOOLS)
    message = StrAttr()
