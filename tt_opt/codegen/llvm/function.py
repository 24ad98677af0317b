"""The body of an LLVM function, built as text. A value is its spelling: `%v12`, `7`, `0x3FF0000000000000`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tt_opt.codegen.llvm.spelling import quoted

Typed = tuple[str, str]  # A type and a value.


class Phi:
    """A line of text that is completed as the branches to its block are emitted."""

    __slots__ = ("incoming", "name", "type")

    def __init__(self, name: str, type: str) -> None:
        self.name, self.type = name, type
        self.incoming: list[str] = []

    def __str__(self) -> str:
        return f"  {self.name} = phi {self.type} {', '.join(self.incoming)}"


class Label:
    """A basic block with arguments."""

    def __init__(self, name: str, phis: list[Phi]) -> None:
        self.name, self.phis = name, phis
        self.arguments = [phi.name for phi in phis]


class FunctionBody:
    def __init__(self) -> None:
        self.lines: list[str | Phi] = ["entry:"]
        self.block = "entry"
        self.location = ""  # Ends each instruction: `, !dbg !7`.
        self.known: dict[Any, Any] = {}  # What is already computed in a block that dominates this one.
        self._count = self._slots = 0

    def __str__(self) -> str:
        return "\n".join(map(str, self.lines))

    def pure(self, instruction: str) -> str:
        """The value of an instruction without effects, which is emitted only if it is not at hand."""
        name = self.known.get(instruction)
        if name is None:
            name = self.known[instruction] = self.value(instruction)
        return name

    def value(self, instruction: str) -> str:
        self._count += 1
        name = f"%v{self._count}"
        self.lines.append(f"  {name} = {instruction}{self.location}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}{self.location}")

    def call(self, result: str, callee: str, *arguments: Typed, pure: bool = False, attributes: str = "") -> str:
        text = f"call {result} {callee}({', '.join([f'{type} {value}' for type, value in arguments])}){attributes}"
        if result == "void":
            self.do(text)
            return ""
        return self.pure(text) if pure else self.value(text)

    def asm(
        self, code: str, constraints: str, results: Sequence[str], arguments: Sequence[Typed], pure: bool = False
    ) -> list[str]:
        """Inline assembly. Unless it is pure, it keeps its order, and is never copied into the arms of a branch."""
        result = f"{{{', '.join(results)}}}" if len(results) > 1 else next(iter(results), "void")
        callee = f"asm {'' if pure else 'sideeffect '}{quoted(code)}, {quoted(constraints)}"
        value = self.call(result, callee, *arguments, pure=pure, attributes="" if pure else " convergent")
        return self.fields(value, result, len(results))

    def fields(self, value: str, type: str, count: int) -> list[str]:
        if count < 2:
            return [value] * count
        return [self.pure(f"extractvalue {type} {value}, {index}") for index in range(count)]

    def stack_slot(self, type: str, values: Sequence[Typed] = ()) -> str:
        """Stack memory for a `type`, which is an array or a structure if there are `values` to put in it."""
        self._slots += 1
        name = f"%slot{self._slots}"
        self.lines.insert(1, f"  {name} = alloca {type}, align 64")
        for index, (element, value) in enumerate(values):
            field = self.pure(f"getelementptr {type}, ptr {name}, i32 0, i32 {index}")
            self.do(f"store {element} {value}, ptr {field}")
        return name

    # Control flow.

    def label(self, argument_types: Sequence[str] = ()) -> Label:
        self._count += 1
        name = f"b{self._count}"
        return Label(name, [Phi(f"%{name}.{index}", type) for index, type in enumerate(argument_types)])

    def start(self, label: Label) -> list[str]:
        self.lines.append(f"{label.name}:")
        self.lines += label.phis
        self.block = label.name
        return label.arguments

    def edge(self, label: Label, arguments: Sequence[str] = ()) -> str:
        """The text for a branch target, noting what this block passes to it."""
        for phi, argument in zip(label.phis, arguments, strict=True):
            phi.incoming.append(f"[{argument}, %{self.block}]")
        return f"label %{label.name}"

    def jump(self, label: Label, arguments: Sequence[str] = ()) -> None:
        self.do(f"br {self.edge(label, arguments)}")

    def branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.do(f"br i1 {condition}, {if_true}, {if_false}")

    def mark_back_edge(self, node: str) -> None:
        """Give the branch that has just been emitted a loop's metadata."""
        self.lines[-1] = f"{self.lines[-1]}, !llvm.loop {node}"

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that does not dominate what follows it: its values are not reused there."""
        size = len(self.known)
        yield
        for _ in range(len(self.known) - size):
            self.known.popitem()

    def either(self, condition: str, types: Sequence[str], emit: Callable[[bool], Sequence[str]]) -> list[str]:
        """A branch. `emit(holds)` emits the arm for that outcome of the condition, and gives its values."""
        sides, after = (self.label(), self.label()), self.label(types)
        self.branch(condition, *map(self.edge, sides))
        for label, holds in zip(sides, (True, False)):
            self.start(label)
            with self.scope():
                self.jump(after, emit(holds))
        return self.start(after)

    @contextmanager
    def leaving(self, condition: str, when: bool = True) -> Iterator[None]:
        """For the code that ends the function if the condition is `when`."""
        taken, other = self.label(), self.label()
        self.branch(condition, self.edge(taken), self.edge(other))
        self.start(taken if when else other)
        with self.scope():
            yield
        self.start(other if when else taken)

    def return_if(self, condition: str, status: int | str) -> None:
        with self.leaving(condition):
            self.do(f"ret i32 {status}")

    def return_unless(self, condition: str, status: int | str) -> None:
        with self.leaving(condition, when=False):
            self.do(f"ret i32 {status}")

    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        if condition == "true":
            yield
            return
        inside, after = self.label(), self.label()
        self.branch(condition, self.edge(inside), self.edge(after))
        self.start(inside)
        with self.scope():
            yield
        self.jump(after)
        self.start(after)
