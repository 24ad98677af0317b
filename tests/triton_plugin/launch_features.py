"""Uses Triton's launch machinery as programs do: autotuning, benchmarks, tuples and hooks.

TRITON_DEFAULT_BACKEND=tt_opt python tests/triton_plugin/launch_features.py
"""

import torch
import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 256)], key=["n"], reset_to_zero=["out"])
@triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})
@triton.jit
def accumulate(out, terms, bias, n, stride, BLOCK: tl.constexpr, HAS_BIAS: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(terms[0] + i * stride, i < n) * terms[1]
    if HAS_BIAS:
        total += tl.load(bias)
    tl.atomic_add(out + i, total, i < n)


@triton.jit
def multiply_add(x):
    tl.store(x, tl.load(x) * tl.load(x + 1) + tl.load(x + 2))


@triton.jit
def product(x, STEPS: tl.constexpr):
    tile = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for step in range(STEPS):
        total += tl.dot(tl.load(x + step * 128 + tile), tl.load(x + step * 256 + tile))
    tl.store(x + tile, total)


def check_autotuning():
    x, out = torch.randn(1000, device=DEVICE), torch.zeros(1000, device=DEVICE)

    def launch(bias=None):
        return accumulate[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](out, (x, 2.5), bias, 1000, 1)

    assert "tt.atomic_rmw" in launch().asm["ttir"]
    torch.testing.assert_close(out, 2.5 * x)
    launch(x[7:])  # Tuned anew, as there is one more tensor, and so `out` starts from zero.
    torch.testing.assert_close(out, 2.5 * x + x[7])
    assert 0 < triton.testing.do_bench(launch, warmup=1, rep=5) < 1000


def check_options_and_hooks():
    launched = []
    triton.knobs.runtime.launch_enter_hook.add(lambda metadata: launched.append(metadata.get()["name"]))
    x = torch.tensor([1 + 2**-12, 1 + 2**-12, -1 - 2**-11], device=DEVICE)
    multiply_add[(1,)](triton.reinterpret(x.view(torch.int32), tl.float32), enable_fp_fusion=False)
    assert x[0] == 0, "the product was not rounded"
    assert launched == ["multiply_add"]


def check_stages_that_do_not_fit():
    x = torch.zeros(1 << 16, dtype=torch.half, device=DEVICE)
    kernel = product.warmup(x, 16, grid=(1,), num_stages=16)
    assert (kernel.metadata.requested_num_stages, kernel.metadata.num_stages) == (16, 3)
    try:
        product[(1,)](x, 16, num_stages=16, keep_config=True)
    except triton.OutOfResources as error:
        assert error.required > error.limit
    else:
        raise AssertionError("16 stages fit")


if __name__ == "__main__":
    check_autotuning()
    check_options_and_hooks()
    if triton.runtime.driver.active.get_current_target().backend == "cuda":
        check_stages_that_do_not_fit()
    print("all features work")
