"""Emitters of LLVM IR text, and the calls that turn it into machine code."""
