"""What a kernel's code knows of its launch: the pool's job, whose fields pool.ll describes."""

from tt_opt.codegen.llvm.function import FunctionBody

# The pool's fields, and then the address of the arguments: eight bytes for each size of the grid and each parameter.
JOB = "{ ptr, i64, i64, i32, i32, i32, i32, ptr, ptr, ptr, ptr, ptr }"
PROGRAMS, THREADS, RESCUE, STATUS, ATTEND, ARGUMENTS = 1, 5, 7, 8, 9, 11

# For called functions: the program's ids, the grid, whether the program has failed, and the job.
CONTEXT = "{ i32, i32, i32, i32, i32, i32, i32, ptr }"
FAILED, JOB_OF_CONTEXT = 6, 7


def address(code: FunctionBody, structure: str, pointer: str, index: int) -> str:
    return code.pure(f"getelementptr {structure}, ptr {pointer}, i32 0, i32 {index}")


def field(code: FunctionBody, type: str, structure: str, pointer: str, index: int) -> str:
    return code.value(f"load {type}, ptr {address(code, structure, pointer, index)}")
