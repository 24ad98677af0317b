"""Comparing a library's operator with a formula in PyTorch, forward and backward."""

import torch

# Of an element's error against the largest element. Half precision is rounded again inside an operator.
TOLERANCES = {torch.float32: 2e-5, torch.float16: 5e-3}


def random(*shape, dtype=torch.float32, scale=1.0):
    return (torch.randn(shape, device="cuda") * scale).to(dtype)


def assert_near(actual, expected, dtype):
    assert actual.is_cuda and actual.shape == expected.shape
    torch.testing.assert_close(
        actual.double(), expected.double(), rtol=0, atol=TOLERANCES[dtype] * expected.abs().max().item()
    )


def forward_and_backward(function, inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    output = function(*(x * 1 for x in inputs))  # Some operators reuse the memory of their inputs.
    result = output.detach().clone()
    weights = torch.arange(1, output.numel() + 1, device="cuda").sin().half()
    output.backward(weights.reshape(output.shape).to(output.dtype))
    return [result, *(x.grad for x in inputs)]


def compare(operator, formula, *inputs):
    """The formula is computed in float64."""
    expected = forward_and_backward(formula, [x.double() for x in inputs])
    for actual, wanted in zip(forward_and_backward(operator, inputs), expected, strict=True):
        assert_near(actual, wanted, inputs[0].dtype)
