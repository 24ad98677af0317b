"""Calls of the checker. On the device `check`, the address of each of its hooks follows the job."""

from tt_opt.codegen.cpu import job
from tt_opt.codegen.cpu.control import fail_if
from tt_opt.codegen.cpu.emitter import Emitter, emits
from tt_opt.dialects import ttc


@emits(ttc.Check)
def _check(e: Emitter, op: ttc.Check) -> str:
    """A hook gives 1 if the matter is settled, 0 if not, and less to end the program."""
    code = e.code
    hooks = code.pure(f"getelementptr {job.JOB}, ptr {e.job}, i32 1")
    hook = code.value(f"load ptr, ptr {code.pure(f'getelementptr ptr, ptr {hooks}, i32 {ttc.HOOKS[op.hook]}')}")
    answer = code.call("i64", hook, ("ptr", e.job), ("i64", str(op.site)), *map(e.typed, op.arguments))
    fail_if(e, code.value(f"icmp slt i64 {answer}, 0"))
    return code.value(f"icmp ne i64 {answer}, 0")
