"""No sum is less accurate than a tree in the kernel's own order. Each input makes a chain lose its small terms."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support.source_running import GPUS, launch

KERNELS = Path(__file__).with_name("kernels.py")
pytestmark = pytest.mark.parametrize("device", ["interp", *GPUS])
TYPES = {"bf16": bfloat16, "fp16": np.float16, "fp32": np.float32}


def test_scan_within_a_thread(device):
    x, out = np.ones((16, 64), bfloat16), np.zeros((16, 64), bfloat16)
    x[0] = 256
    launch(device, KERNELS, x, out, kernel="running_column_sums", signature="*bf16,*bf16,16,64", num_warps=1)
    exact = np.cumsum(x.astype(float), 0)
    assert abs(out.astype(float) - exact).max() <= 4  # Half a unit of 2 at each of four levels.


@pytest.mark.parametrize("step", [1, -1])
def test_a_long_unaligned_scan(device, step):
    x, out = np.arange(4000, dtype=np.float32) % 7, np.zeros(4000, np.float32)
    signature = f"*fp32,*fp32,i32,4096,{step < 0}"
    launch(device, KERNELS, x, out, 4000, kernel="running_sums", signature=signature, num_warps=1)
    assert (out[::step] == np.cumsum(x[::step])).all()


def test_sum_of_products(device):
    x, out = np.zeros(512, np.float32), np.zeros(1, np.float32)
    x[0], x[32::32] = 4096, 1
    launch(device, KERNELS, x, out, kernel="sum_of_squares", signature="*fp32,*fp32,512", num_warps=1)
    assert out[0] >= 2**24 + 14  # Only the first of fifteen ones meets the large term alone.


@pytest.mark.parametrize("name, large", [("fp16", 1024), ("bf16", 128), ("fp32", 2**23)])
def test_terms_that_cancel_in_each_trip(device, name, large):
    x, out = np.zeros((101, 128), TYPES[name]), np.zeros(1, TYPES[name])
    x[:, 0], x[:, 1] = large + 1, -large
    launch(device, KERNELS, x, out, 101, kernel="sum_of_sums", signature=f"*{name},*{name},i32,128")
    assert out[0] == 101


def test_factors_that_cancel_in_each_trip(device):
    x, out = np.ones((8, 128), np.float32), np.full(1, 3, np.float32)
    x[:, 0], x[:, 1] = 2.0**40, 2.0**-40
    launch(device, KERNELS, x, out, 8, kernel="product_of_products", signature="*fp32,*fp32,i32,128")
    assert out[0] == 3


@pytest.mark.parametrize(
    "name, large, depth, form", [("fp16", 2048, 64, "after"), ("fp32", 2**24, 32, "after"), ("fp16", 2048, 8, "inside")]
)
def test_small_product_beside_a_large_addend(device, name, large, depth, form):
    a, b = np.ones((16, depth), TYPES[name]), np.full((depth, 16), 2 / depth, TYPES[name])
    c = np.full((16, 16), large, TYPES[name])
    launch(device, KERNELS, a, b, c, kernel="add_product", signature=f"*{name},*{name},*{name},{depth},'{form}'")
    assert (c == large + 2).all()


def test_sum_that_becomes_a_dot(device):
    a, b, c = np.ones((16, 16), np.float32), np.ones((16, 16), np.float32), np.zeros((16, 16), np.float32)
    a[:, 0] = 2**24
    launch(device, KERNELS, a, b, c, kernel="add_product", signature="*fp32,*fp32,*fp32,16,'sum'")
    assert (c >= 2**24 + 14).all()
