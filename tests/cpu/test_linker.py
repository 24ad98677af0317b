"""The linker, on objects that no kernel makes."""

import ctypes

import pytest

from tt_opt.codegen.llvm import machine
from tt_opt.elf import LinkError, link
from tt_opt.targets.cpu import AARCH64, X86_64, cpu_named


def compiled(text, triple=None):
    compiler = machine.target_machine(triple or cpu_named("native").triple, "", "", 0)
    return bytes(compiler.emit_object(machine.parse(text, compiler)))


def test_calls_data_and_constructors_across_objects(tmp_path):
    first = """
    @cell = hidden global i32 0
    @table = internal global [2 x ptr] [ptr @cell, ptr @abs]
    @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 9, ptr @start, ptr null }]
    declare i32 @abs(i32)
    declare void @start()
    define weak i32 @choice() { ret i32 1 }
    define i32 @read() {
      %place = load ptr, ptr @table
      %function = load ptr, ptr getelementptr (ptr, ptr @table, i32 1)
      %value = load i32, ptr %place
      %size = call i32 %function(i32 %value)
      ret i32 %size
    }"""
    second = """
    @cell = external hidden global i32
    define hidden void @start() { store i32 -42, ptr @cell  ret void }
    define i32 @choice() { ret i32 2 }"""
    (tmp_path / "both.so").write_bytes(link([compiled(first), compiled(second)], ["libc.so.6"]))
    library = ctypes.CDLL(str(tmp_path / "both.so"))
    assert (library.read(), library.choice(), hasattr(library, "start")) == (42, 2, False)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["define void @f() { ret void }"] * 2, "'f' is defined twice"),
        (["declare hidden void @g()\ndefine void @f() { call void @g()  ret void }"], "'g', which is not defined"),
        (["@x = thread_local global i32 1"], "thread-local storage"),
    ],
)
def test_refusals(texts, message):
    with pytest.raises(LinkError, match=message):
        link([compiled(text) for text in texts])


def test_other_inputs_are_refused():
    with pytest.raises(LinkError, match="not an ELF object"):
        link([b"text"])
    with pytest.raises(LinkError, match="must be for one of"):
        link([compiled("", X86_64), compiled("", AARCH64)])
