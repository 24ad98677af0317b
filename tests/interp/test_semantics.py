import importlib
import inspect
import itertools
import pkgutil
from fractions import Fraction

import numpy as np
import pytest

import tt_opt.dialects
from tt_opt.interp import ExecutionError, numbers, run
from tt_opt.interp.machine import semantics_of
from tt_opt.ir import types
from tt_opt.ir.core import OP_CLASSES
from tt_opt.ir.traits import IMPORTED, TERMINATOR
from tt_opt.syntax import parse

LANES = """
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %base = tt.splat %p : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
"""
POINTERS = "tensor<8x!tt.ptr<i32>>"


def kernel(body, parameters="%p: !tt.ptr<i32>"):
    return parse(f"tt.func @k({parameters}) {{\n{body}\n tt.return\n}}", "k.ttir")


def all_ops():
    for module in pkgutil.iter_modules(tt_opt.dialects.__path__):
        importlib.import_module(f"tt_opt.dialects.{module.name}")
    return [kind for kind in OP_CLASSES.values() if not kind.traits & (TERMINATOR | IMPORTED)]


def test_every_op_of_ttir_and_ttcir_has_a_meaning():
    dialects = ("arith.", "math.", "scf.", "ub.", "tt.", "ttc.")
    assert [kind.name for kind in all_ops() if kind.name.startswith(dialects) and not semantics_of(kind)] == ["tt.func"]


def test_each_meaning_takes_the_operands_that_its_op_declares():
    for kind in all_ops():
        if semantics := semantics_of(kind):
            inspect.signature(semantics.function).bind(*[kind] * (1 + semantics.takes_frame), *kind.operand_fields)


@pytest.mark.parametrize("type", [types.f16, types.bf16, types.f8e4m3, types.f8e5m2, types.f32], ids=str)
def test_doubles_are_rounded_once(type):
    generator = np.random.default_rng(0)
    below = generator.integers(0, type.largest_pattern, 300).tolist()
    middles = np.array([(type.from_bits(bits) + type.from_bits(bits + 1)) / 2 for bits in below])
    values = np.concatenate([middles, np.nextafter(middles, 0), -np.nextafter(middles, np.inf)])
    assert numbers.narrow(values, type).astype(float).tolist() == [type.round(value) for value in values.tolist()]


@pytest.mark.parametrize("type", [types.f32, types.f64], ids=str)
def test_fma_is_rounded_once(type):
    generator, dtype = np.random.default_rng(0), numbers.dtype_of(type)
    scales = np.exp2(generator.choice([0, -type.bias // 2 - 8, type.bias // 2 - 8], 600))
    a, b = ((generator.normal(size=600) * scales).astype(dtype) for _ in range(2))
    with np.errstate(all="ignore"):
        c = -(a * b) * generator.choice([1, 1 + 2**-20, 2**-30, 3], 600).astype(dtype)
        got = numbers.fma(a, b, c)
    exact = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(a.tolist(), b.tolist(), c.tolist())]
    assert got.tolist() == [numbers.round_exact(value, type, "rn") for value in exact]


def test_a_stray_access_names_op_line_program_and_index():
    module = kernel(f"""{LANES}
      %id = tt.get_program_id y : i32
      %shift = tt.splat %id : i32 -> tensor<8xi32>
      %at = arith.addi %i, %shift : tensor<8xi32>
      %q = tt.addptr %base, %at : {POINTERS}, tensor<8xi32>
      tt.store %q, %i : {POINTERS}""")
    with pytest.raises(ExecutionError) as caught:
        run(module, (1, 4), [np.zeros(10, np.int32)])
    assert str(caught.value).startswith(
        "k.ttir:10:7: error: 'tt.store' writes out of bounds at index [7]: element 10 of argument 0 ('p'), which has "
        "10 (program id (0, 3, 0))"
    )


def test_a_wrapped_offset_is_traced_to_its_multiply():
    body = "%at = arith.muli %n, %m : i32\n %q = tt.addptr %p, %at : !tt.ptr<i32>, i32\n tt.store %q, %n : !tt.ptr<i32>"
    with pytest.raises(ExecutionError, match=r"k.ttir:2:\d+: note: 65536 \* 32768 overflows i32 and gives -2147483648"):
        run(kernel(body, "%p: !tt.ptr<i32>, %n: i32, %m: i32"), 1, [np.zeros(1, np.int32), 65536, 32768])


def test_a_table_of_pointers_reaches_other_arrays():
    body = """%address = tt.load %table : !tt.ptr<i64>
      %q = tt.int_to_ptr %address : i64 -> !tt.ptr<i32>
      %seven = arith.constant 7 : i32
      tt.store %q, %seven : !tt.ptr<i32>"""
    target, module = np.zeros(2, np.int32), kernel(body, "%table: !tt.ptr<i64>")
    table = np.array([target.ctypes.data + 4])
    run(module, 1, [table], reachable=[target])
    assert target.tolist() == [0, 7]
    with pytest.raises(ExecutionError, match="which is in no buffer"):
        run(module, 1, [table])


def test_atomics_on_one_cell_take_turns():
    module = kernel(f"""{LANES}
      %old = tt.atomic_rmw add, acq_rel, gpu, %base, %i : ({POINTERS}, tensor<8xi32>) -> tensor<8xi32>""")
    seen, cell = {}, np.array([100], np.int32)
    run(module, 1, [cell], observe=lambda value, contents: seen.update({value.name: contents}))
    assert cell[0] == 128
    assert seen["old"].tolist() == [100 + total for total in itertools.accumulate([0, *range(7)])]


WAITS_FOR_THE_NEXT_PROGRAM = """
  %one = arith.constant 1 : i32
  %id = tt.get_program_id x : i32
  scf.while : () -> () {
    %turn = tt.load %p {isVolatile = true} : !tt.ptr<i32>
    %waits = arith.cmpi ne, %turn, %id : i32
    scf.condition(%waits)
  } do {
    scf.yield
  }
  %next = arith.subi %id, %one : i32
  tt.store %p, %next : !tt.ptr<i32>"""


def test_programs_may_wait_for_later_ones():
    turn = np.array([4], np.int32)
    run(kernel(WAITS_FOR_THE_NEXT_PROGRAM), 5, [turn])
    assert turn[0] == -1


def test_waiting_in_vain_is_a_deadlock():
    with pytest.raises(ExecutionError, match="deadlock: this loop repeats itself"):
        run(kernel(WAITS_FOR_THE_NEXT_PROGRAM), 3, [np.array([4], np.int32)])


def test_print(capsys):
    module = kernel("""%i = tt.make_range {start = 9 : i32, end = 11 : i32} : tensor<2xi32>
      tt.print " x: " {hex = false, isSigned = array<i32: 1, 0>} : %i, %x : tensor<2xi32>, f32
      tt.print " bits: " {hex = true, isSigned = array<i32: 0>} : %x : f32
      tt.print " done" {hex = false, isSigned = array<i32>}""", "%x: f32")  # fmt: skip
    run(module, 1, [1.5])
    assert capsys.readouterr().out.splitlines() == [
        "pid (0, 0, 0) idx (0) x: (operand 0) 9",
        "pid (0, 0, 0) idx (1) x: (operand 0) 10",
        "pid (0, 0, 0) idx () x: (operand 1) 1.500000",
        "pid (0, 0, 0) idx () bits: 0x3fc00000",
        "pid (0, 0, 0) done",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('%no = arith.cmpi ne, %n, %n : i32\n tt.assert %no, "n differs" : i1', "assertion failed: n differs"),
        ("%q = arith.divsi %n, %n : i32", "division by zero"),
        ("%one = arith.constant 1 : i32\n scf.for %i = %n to %one step %n : i32 {\n }", "must not be zero"),
        ("%no = arith.cmpi ne, %n, %n : i32\n llvm.intr.assume %no : i1", "assumption does not hold"),
    ],
)
def test_undefined_behaviour_is_reported(body, message):
    with pytest.raises(ExecutionError, match=message):
        run(kernel(body, "%n: i32"), 1, [0])


def test_inline_ptx_sees_the_programs_own_grid():
    ptx = "{ .reg .b32 n; mov.u32 n, %nctaid.x; mov.u32 $0, %ctaid.x; mad.lo.u32 $0, n, 10, $0; }"
    body = f"""
      %x = tt.get_program_id x : i32
      %seen = tt.elementwise_inline_asm "{ptx}" {{constraints = "=r", packed_element = 1 : i32, pure = true}} -> i32
      %at = tt.addptr %p, %x : !tt.ptr<i32>, i32
      tt.store %at, %seen : !tt.ptr<i32>
    """
    out = np.zeros(3, np.int32)
    run(kernel(body), 3, [out])
    assert out.tolist() == [30, 31, 32]
