"""Mistakes that a pass can make with an op's fields."""

import pytest

import tt_opt
from tt_opt.dialects import tt
from tt_opt.ir import CompileError
from tt_opt.ir.builder import Builder
from tt_opt.ir.diagnostics import held_diagnostics
from tt_opt.syntax import parse, print_module
from tt_opt.syntax.verifier import verify

KERNEL = "tt.func @f(%p: !tt.ptr<f32>) {\n%x = tt.load %p ATTRS : !tt.ptr<f32>\ntt.return\n}"


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("cache", "sideways", "'cache' of tt.load must be one of none, ca, .*, not 'sideways'"),
        ("cache", ["cg"], "'cache' of tt.load must be one of"),
        ("is_volatil", True, "tt.load has no field 'is_volatil'; did you mean 'is_volatile'"),
        ("colour", 1, "tt.load has no field 'colour'"),
    ],
)
def test_a_wrong_assignment_is_refused_at_its_op(field, value, message):
    module = parse(KERNEL.replace("ATTRS", ""))
    setattr(module.find(tt.Load)[0], field, value)
    with pytest.raises(CompileError, match=f":2:.*{message}"):
        verify(module)


def test_a_builder_refuses_a_misspelt_field():
    load = parse(KERNEL.replace("ATTRS", "")).find(tt.Load)[0]
    with pytest.raises(TypeError, match="no attribute field 'cach'; did you mean 'cache'"):
        Builder.before(load).create(tt.Load, *load.operands, cach="cg")


def test_attributes_that_are_no_misspellings_are_kept():
    attrs = "{colour = 1 : i32, my.isVolatil = true}"
    assert attrs in print_module(parse(KERNEL.replace("ATTRS", attrs)))


@pytest.mark.parametrize(
    ("name", "meant"), [("isVolatil", "isVolatile"), ("is_volatile", "isVolatile"), ("cahce", "cache")]
)
def test_a_misspelt_attribute_is_kept_with_a_warning(name, meant):
    text = f"tt.func @f(%p: !tt.ptr<f32>) {{\n %0 = tt.load %p {{{name} = true}} : !tt.ptr<f32>\n tt.return\n}}"
    with held_diagnostics() as said:
        module = tt_opt.parse(text)
    assert [item.message for item in said] == [f"tt.load has no attribute '{name}'; did you mean '{meant}'?"]
    assert name in tt_opt.print_module(module)
