"""The passes for sm_100: `tcgen05` dots, and the tensor memory in which their accumulators live."""
