"""The back end for NVIDIA GPUs: LLVM IR with inline PTX, then PTX, then a cubin."""
