"""The lowering of TTGIR that NVIDIA and AMD share. A tensor is a Python list of one thread's LLVM values."""
