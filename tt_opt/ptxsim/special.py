"""The special registers: each one's size in bits, and its value in the threads of a CTA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from tt_opt.ptxsim.machine import Cta

Dim3 = tuple[int, int, int]
IndexT = TypeVar("IndexT", int, np.ndarray)
Reading = int | np.ndarray  # The same in all threads, or one for each.
MULTIPROCESSORS = 132
CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")  # These change, so only `mov` reads them.


def coordinates(index: IndexT, sizes: Dim3) -> tuple[IndexT, IndexT, IndexT]:
    return index % sizes[0], index // sizes[0] % sizes[1], index // (sizes[0] * sizes[1])


_VECTORS: dict[str, Callable[[Cta], Sequence[Reading]]] = {
    "tid": lambda cta: coordinates(cta.thread_ids, cta.launch.block),
    "ntid": lambda cta: cta.launch.block,
    "ctaid": lambda cta: cta.id,
    "nctaid": lambda cta: cta.launch.grid,
    "clusterid": lambda cta: cta.cluster.id,
    "nclusterid": lambda cta: cta.launch.clusters,
    "cluster_ctaid": lambda cta: coordinates(cta.rank, cta.launch.cluster_shape),
    "cluster_nctaid": lambda cta: cta.launch.cluster_shape,
}
_SCALARS: dict[str, Callable[[Cta], Reading]] = {
    "laneid": lambda cta: cta.thread_ids & 31,
    "warpid": lambda cta: cta.thread_ids >> 5,
    "nwarpid": lambda cta: 64,
    "smid": lambda cta: (cta.id[0] + cta.id[1] + cta.id[2]) % MULTIPROCESSORS,
    "nsmid": lambda cta: MULTIPROCESSORS,
    "cluster_ctarank": lambda cta: cta.rank,
    "cluster_nctarank": lambda cta: prod(cta.launch.cluster_shape),
    "lanemask_eq": lambda cta: 1 << (cta.thread_ids & 31),
    "lanemask_lt": lambda cta: (1 << (cta.thread_ids & 31)) - 1,
    "lanemask_le": lambda cta: (2 << (cta.thread_ids & 31)) - 1,
    "lanemask_ge": lambda cta: -(1 << (cta.thread_ids & 31)),
    "lanemask_gt": lambda cta: -(2 << (cta.thread_ids & 31)),
    "dynamic_smem_size": lambda cta: cta.launch.dynamic_shared_bytes,
    "total_smem_size": lambda cta: cta.launch.shared_bytes,
}


def _component(vector: Callable[[Cta], Sequence[Reading]], axis: int) -> Callable[[Cta], Reading]:
    return lambda cta: vector(cta)[axis]


SPECIAL_REGISTERS: dict[str, tuple[int, Callable[[Cta], Reading]]] = {
    **{f"%{name}": (32, value) for name, value in _SCALARS.items()},
    **{
        f"%{name}.{'xyz'[axis]}": (32, _component(value, axis)) for name, value in _VECTORS.items() for axis in range(3)
    },
    "%gridid": (64, lambda cta: 1),
    "%is_explicit_cluster": (1, lambda cta: prod(cta.launch.cluster_shape) > 1),
}
