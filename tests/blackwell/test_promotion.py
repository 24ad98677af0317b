"""Kernels with pointers get TMA, a producer and persistence on sm_100 and sm_120. Only simulated and assembled."""

import numpy as np
import pytest
from support import loop_kernels as kernels
from support.loop_builds import HALVES, Build, cdiv, integers, poisoned, product
from support.loop_kernels import ttir

from tt_opt.dialects import tt, ttg, ttng
from tt_opt.ir import markers

CHIPS = ["sm_100", "sm_120"]


def steps_taken(build):
    kernel = build.module.kernel(None)
    return (
        bool(kernel.find(ttng.AsyncTmaCopyGlobalToLocal)),
        bool(kernel.find(ttg.WarpSpecialize)),
        markers.PERSISTENT in kernel.attrs,
    )


@pytest.mark.parametrize("arch", ["sm_103", "sm_121"])
def test_a_product_with_transposed_weights(arch):
    build = Build(ttir(kernels.matmul, HALVES + " i32:16" * 5, BM=64, BN=32, BK=32, TB=True), arch)
    assert steps_taken(build) == (True, True, True) and not build.module.kernel(None).find(tt.Trans)
    assert build.translate("cubin").metadata["spills"] == 0
    a, b = integers(144, 80), integers(48, 80)
    build.check((3, 2), [a, b, poisoned(144, 48), 144, 48, 80, 80, 80], 2, product(a, b.T))
    assert not build.ran_plain


@pytest.mark.parametrize("is_masked", [True, False])
def test_wrapped_rows_are_followed_through_tensor_memory(is_masked):
    text = ttir(kernels.wrapping_matmul, HALVES + " i32 i32:16 i32:16", BM=64, BN=32, BK=32, MASKED=is_masked)
    build, a, b = Build(text, "sm_100"), integers(100, 64), integers(64, 48)
    want = product(a, b)[np.arange(100 if is_masked else 128) % 100]
    build.check((2 * cdiv(48, 32),), [a, b, poisoned(*want.shape), 100, 48, 64], 2, want)
    assert build.ran_plain != is_masked


@pytest.mark.parametrize("arch", CHIPS)
def test_routed_tokens_are_gathered(arch):
    signature = f"{HALVES} *fp32:16 *i32:16 *i32:16 *i32:16 i32 i32:16 i32:16"
    build = Build(ttir(kernels.experts, signature, BM=64, BN=64, SCALED=False), arch, warps=8, enable=["gather-tiles"])
    assert steps_taken(build) == (True, True, True) and "async_copy_mbarrier_arrive" in build.fast_text
    assert build.translate("cubin").metadata["spills"] == 0
    args, want = kernels.routed(64, [0, -1, 2, 1], used=3, depth=144, columns=80)
    build.check((8,), args, 2, want)
    assert not build.ran_plain
