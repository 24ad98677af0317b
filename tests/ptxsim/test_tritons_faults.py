"""Where the simulator rejects Triton 3.6's PTX, the fault is in that PTX. docs/simulator.md lists the causes."""

from pathlib import Path

import numpy as np
import pytest
from support import triton_oracle

import tt_opt
from tt_opt import interp, ptxsim
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.runtime.sim import Launcher, SimulationError

KERNELS = Path(__file__).with_name("faulty_with_triton.py")


def by_triton(kernel, arch, **options):
    compiled = triton_oracle.compile_python(KERNELS, kernel, "*fp16:16,*fp16:16,i32:16", arch, **options)
    ptx = triton_oracle.with_copies_fenced(compiled.asm["ptx"])
    return Artifacts(compiled.asm | {"ptx": ptx}, compiled.metadata)


def result_of(launch):
    x, y = ptxsim.allocate(1 << 16).view(np.float16).reshape(2, 256, 64)
    x[...] = np.random.default_rng(0).standard_normal(x.shape) / 4
    launch((1, 1, 1), [x, y, 256])
    return y


def interpreted(text):
    return result_of(lambda grid, args: interp.run(tt_opt.parse(text), grid, args))


def is_close(a, b):
    return np.allclose(a, b, rtol=1e-2, atol=1e-2)


def test_the_wrong_result_of_warp_specialisation_is_in_the_ttgir():
    built = by_triton("causal_scores", "sm_90", num_stages=2)
    simulated, right = result_of(Launcher(built)), interpreted(built.asm["ttir"])
    assert is_close(simulated, interpreted(built.asm["ttgir"]))
    assert is_close(simulated[:64], right[:64]) and not is_close(simulated[64:], right[64:])


@pytest.mark.parametrize(
    ("kernel", "arch", "warps", "report"),
    [
        ("sum_of_products", "sm_90", 1, r"store different values to byte \d+ of shared memory at once \[race\]"),
        ("loop_without_iterations", "sm_100", 4, r"tensor memory before it is written \[uninitialized\]"),
        (
            "tensor_memory_reused",
            "sm_100",
            8,
            r"overwrites .* of tensor memory, used by .* no barrier between \[race\]",
        ),
    ],
)
def test_a_report_that_the_run_can_go_past(kernel, arch, warps, report):
    built = by_triton(kernel, arch, num_warps=warps)
    with pytest.raises(SimulationError, match=report) as caught:
        result_of(Launcher(built))
    launcher = Launcher(built, keep_going=True)
    assert is_close(result_of(launcher), interpreted(built.asm["ttir"]))
    assert next(iter(launcher.passed_over)) == caught.value.fault.site


def test_copies_of_a_sum_agree_without_fusion():
    built = by_triton("sum_of_products", "sm_90", num_warps=1, enable_fp_fusion=False)
    assert is_close(result_of(Launcher(built)), interpreted(built.asm["ttir"]))
