"""From a parsed module to a program: resolves names and labels, inlines calls, and decodes every instruction."""

from collections import ChainMap
from dataclasses import dataclass, replace

from tt_opt.ptxsim.availability import require_available
from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.instructions import decode_instruction, plain, plain_plan
from tt_opt.ptxsim.instructions.system import SYSTEM_CALLS
from tt_opt.ptxsim.operands import CARRY_FLAG, Instruction, Scope, elements
from tt_opt.ptxsim.parser import Block, Function, Module, Statement, Variable
from tt_opt.ptxsim.program import EXIT, Program, Step, Symbol


@dataclass
class _Label:
    position: int = EXIT


_Labels = ChainMap[str, _Label]
_CONTROL = frozenset(["bra", "ret", "exit", "brx.idx", "call"])


def decode(module: Module, entry: Function) -> Program:
    return _Decoder(module, entry).program


class _Decoder:
    def __init__(self, module: Module, entry: Function) -> None:
        self.program = Program(module, entry)
        self.jumps: list[tuple[Step, _Label]] = []
        self.calls = [(entry.name, _Label())]  # Each function being inlined, and where its `ret` goes.
        self.branch_tables: dict[str, list[str]] = {}
        self.globals = Scope(self.program)
        self.globals.names[CARRY_FLAG] = self.program.new_register(1)
        for variable in module.variables:
            self.declare(variable, self.globals)
        scope = Scope(self.program, self.globals)
        scope.names |= {variable.name: self.program.allocate("param", variable) for variable in entry.parameters}
        self.block(entry.body or Block(), scope, ChainMap())
        self.program.steps.append(Step(Statement(None, "exit", [], 0, "exit", None), is_counted=False))
        for step, label in self.jumps:
            step.target = label.position

    def declare(self, variable: Variable, scope: Scope) -> None:
        if variable.count is not None:
            scope.ranges[variable.name] = variable.count, variable.type.bits
        elif variable.space == "reg":
            scope.names[variable.name] = self.program.new_register(variable.type.bits)
        else:
            space = {"param": "local", "const": "global"}.get(variable.space, variable.space)
            is_dynamic = space == "shared" and not variable.size_bytes
            scope.names[variable.name] = self.program.allocate("dynamic" if is_dynamic else space, variable)

    def block(self, block: Block, outer: Scope, labels: _Labels) -> None:
        scope = Scope(self.program, outer) if block.variables else outer
        for variable in block.variables:
            self.declare(variable, scope)
        labels = labels.new_child({item: _Label() for item in block.items if isinstance(item, str)})
        self.branch_tables |= block.branch_tables
        for item in block.items:
            if isinstance(item, str):
                labels[item].position = len(self.program.steps)
            elif isinstance(item, Block):
                self.block(item, scope, labels)
            else:
                try:
                    self.statement(item, scope, labels)
                except Fault as fault:
                    fault.site = fault.site or self.program.module.site(item)
                    raise
                except (ValueError, LookupError) as error:
                    problem = f"unknown form of {item.opcode}, or wrong operands for it"
                    raise Fault("unsupported", problem, self.program.module.site(item)) from error

    def statement(self, statement: Statement, scope: Scope, labels: _Labels) -> None:
        opcode = statement.opcode.removesuffix(".uni")
        if opcode not in _CONTROL:
            plan = None if statement.guard else plain_plan(statement.opcode)
            if plan and (step := plain.bind(plan, statement, scope)):
                self.program.steps.append(step)
            else:
                decode_instruction(instruction := Instruction(statement, scope))
                self.program.steps += instruction.steps
            require_available(statement.opcode, self.program.module.target)
        elif opcode == "bra":
            self.jump(statement, scope, labels[statement.operands[0]])
        elif opcode in ("ret", "exit"):
            self.jump(statement, scope, self.calls[-1][1] if opcode == "ret" else _Label())
        elif opcode == "brx.idx":
            self.indexed_jump(statement, scope, labels)
        else:
            self.call(statement, scope)

    def jump(self, statement: Statement, scope: Scope, label: _Label) -> Step:
        step = Instruction(statement, scope).step
        self.program.steps.append(step)
        self.jumps.append((step, label))
        return step

    def skip_unless_guard(self, statement: Statement, scope: Scope, end: _Label) -> None:
        if statement.guard:
            self.jump(statement, scope, end).guard_is_negated ^= True

    def indexed_jump(self, statement: Statement, outer: Scope, labels: _Labels) -> None:
        """A chain of comparisons."""
        index, table = statement.operands
        scope, end = Scope(self.program, outer), _Label()
        scope.names["%chosen"] = self.program.new_register(1)
        self.skip_unless_guard(statement, scope, end)
        for position, name in enumerate(self.branch_tables[table]):
            compare = replace(statement, guard=None, opcode="setp.eq.u32", operands=["%chosen", index, str(position)])
            self.statement(compare, scope, labels)
            self.jump(replace(statement, guard="%chosen"), scope, labels[name])
        self.statement(replace(statement, guard=None, opcode="trap", operands=[]), scope, labels)
        end.position = len(self.program.steps)

    def call(self, statement: Statement, scope: Scope) -> None:
        operands = statement.operands if statement.operands[0][0] == "(" else ["()", *statement.operands]
        results, name, arguments = elements(operands[0]), operands[1], elements([*operands, "()"][2])
        callee = self.program.module.functions.get(name)
        if callee and callee.body:
            self.inline(statement, scope, callee, results + arguments)
        elif name in SYSTEM_CALLS:
            instruction = Instruction(statement, scope)
            instruction.step.action = SYSTEM_CALLS[name]([_variable(scope, argument) for argument in arguments])
            self.program.steps.append(instruction.step)
        else:
            raise Fault("unsupported", f"{name} is not a function defined in this module")

    def inline(self, statement: Statement, caller: Scope, callee: Function, actuals: list[str]) -> None:
        if any(name == callee.name for name, _ in self.calls):
            raise Fault("unsupported", f"{callee.name} is recursive")
        scope, end = Scope(self.program, self.globals), _Label()
        for formal, actual in zip(callee.results + callee.parameters, actuals, strict=True):
            scope.names[formal.name] = _variable(caller, actual)
        self.skip_unless_guard(statement, caller, end)
        self.calls.append((callee.name, end))
        self.block(callee.body or Block(), scope, ChainMap())
        self.calls.pop()
        end.position = len(self.program.steps)


def _variable(scope: Scope, name: str) -> Symbol:
    found = scope.find(name)
    if not isinstance(found, Symbol):
        raise Fault("unsupported", f"the argument {name} is not a .param variable")
    return found
