"""Runs operators of the Liger Kernel library, forward and backward, and compares them with PyTorch.

TRITON_DEFAULT_BACKEND=tt_opt python tests/triton_plugin/launch_liger.py
"""

import sys

import torch
import torch.nn.functional as F
import triton
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.kl_div import LigerKLDivLossFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.softmax import LigerSoftmaxFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

DEVICE = triton.runtime.driver.active.get_active_torch_device()
ROWS, COLUMNS = 37, 200
MATRIX, VECTOR = (ROWS, COLUMNS), (COLUMNS,)

torch.manual_seed(0)
LABELS = torch.randint(COLUMNS, (ROWS,), device=DEVICE)
TARGET = torch.randn(MATRIX, device=DEVICE).softmax(-1)

# Liger's operator, PyTorch's, and the shapes of the inputs.
OPERATORS = {
    "rms_norm": (
        lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6),
        lambda x, w: F.rms_norm(x, VECTOR, w, 1e-6),
        [MATRIX, VECTOR],
    ),
    "layer_norm": (
        lambda x, w, b: LigerLayerNormFunction.apply(x, w, b, 1e-5),
        lambda x, w, b: F.layer_norm(x, VECTOR, w, b),
        [MATRIX, VECTOR, VECTOR],
    ),
    "swiglu": (LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, [MATRIX, MATRIX]),
    "geglu": (LigerGELUMulFunction.apply, lambda a, b: F.gelu(a, approximate="tanh") * b, [MATRIX, MATRIX]),
    "softmax": (LigerSoftmaxFunction.apply, lambda x: x.softmax(-1), [MATRIX]),
    "cross_entropy": (
        lambda x: LigerCrossEntropyFunction.apply(x, LABELS, None)[0],
        lambda x: F.cross_entropy(x, LABELS),
        [MATRIX],
    ),
    "kl_div": (
        lambda x: LigerKLDivLossFunction.apply(x.log_softmax(-1), TARGET),
        lambda x: F.kl_div(x.log_softmax(-1), TARGET, reduction="batchmean"),
        [MATRIX],
    ),
}


def forward_and_backward(operator, inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    output = operator(*(x * 1 for x in inputs))  # Liger reuses the memory of its inputs.
    result = output.detach().clone()
    output.backward(torch.linspace(0.5, 2, output.numel(), device=DEVICE).reshape(output.shape))
    return [result, *(x.grad for x in inputs)]


for name in sys.argv[1:] or OPERATORS:
    ours, theirs, shapes = OPERATORS[name]
    values = [torch.randn(shape, device=DEVICE) for shape in shapes]
    torch.testing.assert_close(
        forward_and_backward(ours, values), forward_and_backward(theirs, values), rtol=1e-4, atol=2e-5
    )
    print(name, "matches PyTorch", flush=True)
