"""Compile matmul.ttir for this CPU, run it, and compare with NumPy."""

from pathlib import Path

import numpy as np

import tt_opt

m, n, k = 256, 384, 512
random = np.random.default_rng(0)
a = random.standard_normal((m, k)).astype(np.float16)
b = random.standard_normal((k, n)).astype(np.float16)
c = np.empty((m, n), np.float32)

matmul = tt_opt.compile(Path(__file__).with_name("matmul.ttir"), arch="native")
matmul[m // 128, n // 128](a, b, c, m, n, k)

np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)
print(f"{matmul.name}: the {m} x {n} product agrees with NumPy's")
