"""Numbers of the CUDA driver's interface, for the launcher in Python and for those that are emitted."""

MULTIPROCESSOR_COUNT = 16  # A CUdevice_attribute.
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # A CUfunction_attribute.
L2_PROMOTION_128_BYTES = 2
SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}  # CUtensorMapSwizzle, by width in bytes.
LARGEST_GRID = (2**31 - 1, 65535, 65535)
