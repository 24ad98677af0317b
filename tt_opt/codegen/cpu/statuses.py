"""What a library's functions return, and the symbols through which its pool and its choice of version are reached."""

POOL_POINTER = "tt_opt_pool_v2"
INTERRUPT_HOOK = "tt_opt_interrupt_hook"
ARCH_FUNCTION = "tt_opt_arch"
OPENMP_HOOK = "tt_opt_openmp_hook"
OK, ASSERTION_FAILED, CPU_UNSUPPORTED, OUT_OF_MEMORY, AMX_REFUSED, GRID_TOO_LARGE, BAD_THREAD_COUNT = range(7)
INTERRUPTED, IN_HANDLER = 7, 8  # Only where Python has set the hook.
SIGNALLED = -1  # Never returned: a SIGINT has yet to be delivered.

MEANINGS = {
    ASSERTION_FAILED: "an assertion failed; its message is on standard error",
    CPU_UNSUPPORTED: "this CPU lacks instructions that the kernel was compiled for",
    OUT_OF_MEMORY: "there is no memory for the kernel's buffers",
    AMX_REFUSED: "the operating system does not allow AMX",
    GRID_TOO_LARGE: "the grid is too large",
    BAD_THREAD_COUNT: "TT_NUM_THREADS is not a whole number",
}
