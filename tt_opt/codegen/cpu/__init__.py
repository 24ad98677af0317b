"""From TTCIR to LLVM IR, and from there to a library that holds its own thread pool."""
