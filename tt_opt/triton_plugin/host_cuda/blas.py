"""Triton's wrapper of cuBLAS, which programs make when they see a GPU, to have a reference for their products."""

from types import ModuleType

import torch


class CublasLt:
    """As in the real one, `b` is given transposed."""

    def __init__(self, workspace: torch.Tensor) -> None:
        pass

    def matmul(self, a: torch.Tensor, b: torch.Tensor, result: torch.Tensor) -> None:
        result.copy_(a.float() @ b.float().T)

    def gemm(
        self, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, result: torch.Tensor, alpha: float, beta: float
    ) -> None:
        result.copy_(torch.addmm(c.float(), a.float(), b.float().T, alpha=alpha, beta=beta))


def install(libtriton: ModuleType) -> None:
    libtriton.nvidia.cublas.CublasLt = CublasLt
