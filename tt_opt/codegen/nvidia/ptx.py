"""Writing inline PTX."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tt_opt.codegen.llvm.function import FunctionBody, Typed

_CONSTRAINTS = {"i1": "b", "i16": "h", "half": "h", "bfloat": "h", "i32": "r", "float": "f", "double": "d"}


class Statement:
    """One asm statement. Its methods register an operand and return the text that stands for it in the code.

    asm = Statement(e)
    (old,) = asm.emit(f"{asm.guard(enabled)}atom.add.u32 {asm.result('i32')}, [{asm.use('i64', at)}], 1;")
    """

    def __init__(self, body: FunctionBody) -> None:
        self._body = body
        self._results: list[str] = []
        self._inputs: list[tuple[str, Typed]] = []

    def result(self, type: str, initial: str | None = None) -> str:
        """With `initial`, the register holds that until the code writes it."""
        if initial is not None:
            self._inputs.append((str(len(self._results)), (type, initial)))
        self._results.append(type)
        return f"${len(self._results) - 1}"

    def results(self, type: str, initials: Sequence[str | None]) -> str:
        return braced([self.result(type, initial) for initial in initials])

    def use(self, type: str, value: str) -> str:
        self._inputs.append((_CONSTRAINTS.get(type, "l"), (type, value)))
        return f"$<{len(self._inputs) - 1}>"  # Inputs are numbered after all results.

    def uses(self, type: str, values: Sequence[str]) -> str:
        return braced([self.use(type, value) for value in values])

    def at(self, address: str, offset: int = 0) -> str:
        """An address in shared memory."""
        return f"[{self.use('i32', address)}{f'+{offset}' if offset else ''}]"

    def guard(self, condition: str) -> str:
        return "" if condition == "true" else f"@{self.use('i1', condition)} "

    def emit(self, code: str, pure: bool = False) -> list[str]:
        code = _with_input_numbers(code, len(self._results))
        constraints = [f"={_CONSTRAINTS.get(type, 'l')}" for type in self._results]
        constraints += [constraint for constraint, _ in self._inputs] + ([] if pure else ["~{memory}"])
        return self._body.asm(code, ",".join(constraints), self._results, [typed for _, typed in self._inputs], pure)


@lru_cache(maxsize=1024)  # Most statements repeat for each of a thread's elements.
def _with_input_numbers(code: str, results: int) -> str:
    return re.sub(r"\$<(\d+)>", lambda match: f"${results + int(match[1])}", code)


def braced(operands: Sequence[str]) -> str:
    return "{" + ", ".join(operands) + "}"


def access_type(size: int) -> str:
    """The suffix of a load or store of so many bytes, whose operands are 32-bit registers."""
    return {1: "u8", 2: "u16", 4: "b32", 8: "v2.b32", 16: "v4.b32"}[size]
