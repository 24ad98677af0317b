"""What all back ends share: LLVM IR as text, and the calls into LLVM."""
