"""Where Triton's releases spell the same IR differently. Memory holds one form, which is Triton 3.6's.

A span of releases is written as its first and last minor number. What takes more than another spelling is in
`migration`.
"""

from functools import cache

from tt_opt.ir.diagnostics import CompileError

Release = tuple[int, int]
Span = tuple[int, int]

DEFAULT = (3, 6)
RELEASES = [(3, minor) for minor in range(2, 10)]
ALWAYS = (2, 9)

SPELLINGS: dict[str, Span] = {
    "long dialect names": (2, 2),
    "one shared encoding": (2, 2),
    "wgmma without kWidth": (2, 2),
    "mfma minor version": (2, 4),
    "implicitly asynchronous mma": (2, 4),
    "CTAsPerCGA": (2, 5),
    "mfma without K": (2, 5),
    "unpacked tensor memory": (2, 5),
    "wmma ctaLayout": (7, 9),
    "captures on partitions": (7, 9),
    "tmem_load reduction": (7, 9),
    "bare descriptor shape": (8, 9),
    "tensor memory CGALayout": (8, 9),
    "cache policy": (9, 9),
    "named scheduling mask": (9, 9),
    "named address space": (9, 9),
    "warp_group results": (9, 9),
    "tmem_subslice offset": (9, 9),
}

_OLD_DIALECTS: dict[str, tuple[Span, str]] = {
    "ttg": ((2, 2), "triton_gpu"),
    "ttng": ((2, 2), "triton_nvidia_gpu"),
    "amdg": ((2, 5), "amdgpu"),
}
_OLD_NAMES: dict[str, tuple[Span, str]] = {
    "ttg.memdesc": ((2, 2), "tt.memdesc"),
    "tt.descriptor_load": ((2, 3), "tt.experimental_descriptor_load"),
    "tt.descriptor_store": ((2, 3), "tt.experimental_descriptor_store"),
    "tt.descriptor_gather": ((3, 3), "tt.experimental_descriptor_gather"),
    "tt.descriptor_scatter": ((3, 3), "tt.experimental_descriptor_scatter"),
    "ttng.tensormap_create": ((2, 3), "tt.experimental_tensormap_create"),
    "ttng.tensormap_fenceproxy_acquire": ((2, 3), "tt.experimental_tensormap_fenceproxy_acquire"),
    "ttng.reinterpret_tensor_descriptor": ((3, 3), "tt.reinterpret_tensor_descriptor"),
    "amdg.local_load_packed_transposed": ((5, 8), "amdg.local_load_packed_tranposed"),
}
# Another op that does the job where a release lacks this one.
_STAND_INS: dict[str, tuple[Span, str]] = {
    "ttg.memdesc_trans": ((2, 2), "tt.trans"),
    "ttg.local_barrier": ((2, 5), "gpu.barrier"),
    "tt.approx_divf": ((2, 8), "arith.divf"),
}

_OPS_BY_SPAN: dict[Span, str] = {
    (2, 2): "ttg.upcast_mxfp",
    (2, 4): "ttg.memdesc_subview",
    (2, 7): "tt.make_tensor_ptr tt.advance",
    (2, 8): "ttng.cluster_arrive ttng.cluster_wait",
    (3, 3): "ttng.tensor_desc_to_tma_ptr",
    (3, 9): """tt.gather tt.make_tensor_descriptor tt.descriptor_gather tt.descriptor_scatter ttg.fp4_to_fp
        ttg.global_scratch_alloc ttg.warp_specialize ttng.async_tma_gather ttng.async_tma_scatter ttng.tc_gen5_mma
        ttng.tc_gen5_mma_scaled ttng.tmem_alloc ttng.tmem_copy ttng.tmem_load ttng.tmem_store""",
    (4, 9): """tt.descriptor_reduce ttg.mask ttg.predicate_stage ttg.memdesc_reinterpret ttg.memdesc_reshape
        ttng.arrive_barrier ttng.async_tma_reduce ttng.tmem_subslice""",
    (5, 9): "tt.map_elementwise tt.unsplat ttng.async_copy_mbarrier_arrive ttng.tc_gen5_commit",
    (7, 9): "ttg.barrier ttg.local_gather ttg.local_scatter ttg.warp_id ttng.fence_mbarrier_init_release_cluster",
    (8, 9): """ttg.local_atomic_scatter_rmw ttng.async_shared_store ttng.clc_get_program_id ttng.clc_is_canceled
        ttng.clc_load_result ttng.clc_try_cancel ttng.cluster_barrier ttng.packed_arith""",
    (9, 9): """tt.atomic_load tt.atomic_poll tt.atomic_store tt.grid_dependency_launch_dependents
        tt.grid_dependency_wait ttg.inline_asm ttng.clc_try_cancel_sync ttng.tmem_wait""",
}
OP_SPANS = {name: span for span, names in _OPS_BY_SPAN.items() for name in names.split()}

_BUFFER_TAIL = "(? stride = $stride ?) {attrs} : type($ptr) -> "
OTHER_SYNTAX: dict[str, tuple[Span, str]] = {
    "tt.dot_scaled": (
        (2, 2),
        "$a, $a_scale, $b, $c lhs = $a_elem_type rhs = $b_elem_type {attrs}"
        " : type($a), type($a_scale) * type($b) -> type($result)",
    ),
    "ttg.async_commit_group": ((2, 4), "$tokens {attrs}"),
    "ttng.tc_gen5_mma": ((3, 3), "$a, $b, $d, $use_d, $pred (?, $barriers ?) {attrs} : signature"),
    "ttng.tc_gen5_mma_scaled": (
        (3, 3),
        "$a, $b, $d, $a_scale, $b_scale, $use_d, $pred lhs = $a_type rhs = $b_type (?, $barriers ?) {attrs}"
        " : signature",
    ),
    "amdg.buffer_load": ((9, 9), f"$ptr[$offsets] (?, $mask ?) (?, $other ?) {_BUFFER_TAIL}type($result)"),
    "amdg.buffer_store": ((9, 9), f"$value, $ptr[$offsets] (?, $mask ?) {_BUFFER_TAIL}type($value)"),
    "amdg.buffer_atomic_rmw": (
        (9, 9),
        f"$kind, $sem, $scope, $value, $ptr[$offsets] (?, $mask ?) {_BUFFER_TAIL}type($result)",
    ),
    "amdg.buffer_atomic_cas": ((9, 9), f"$sem, $scope, $expected, $value, $ptr[$offsets] {_BUFFER_TAIL}type($result)"),
    "rocdl.sched.barrier": ((9, 9), "bits($mask) {attrs}"),
}

# The operand fields that the generic form lists, where those are not all of the op's in their order.
GENERIC_OPERANDS: dict[str, list[tuple[Span, str]]] = {
    "ttng.async_tma_copy_global_to_local": [
        ((2, 6), "desc coords barrier dst pred"),
        ((7, 9), "desc coords im2col_offsets barrier dst pred"),
    ],
    "ttng.tc_gen5_commit": [((2, 6), "barrier pred")],
    "ttng.tc_gen5_mma": [((3, 3), "a b d use_d pred barriers")],
    "ttng.tc_gen5_mma_scaled": [((3, 3), "a b d a_scale b_scale use_d pred barriers")],
    "ttng.wait_barrier": [((2, 2), "barrier phase")],
    "amdg.buffer_load": [((2, 2), "ptr offsets mask other")],
    "amdg.buffer_store": [((2, 2), "value ptr offsets mask")],
}


def release_named(version: str) -> Release:
    known = {f"{major}.{minor}": (major, minor) for major, minor in RELEASES}
    if (release := known.get(".".join(version.split(".")[:2]))) is None:
        raise CompileError(f"there is no syntax for Triton {version}; choose from {', '.join(known)}")
    return release


def within(release: Release, span: Span) -> bool:
    return span[0] <= release[1] <= span[1]


def writes(release: Release, spelling: str) -> bool:
    return within(release, SPELLINGS[spelling])


def nearest_first(release: Release) -> list[Release]:
    return sorted(RELEASES, key=lambda other: abs(other[1] - release[1]))


class Evidence:
    """The releases that could have written what has been read so far. What fits none of them counts for nothing."""

    def __init__(self) -> None:
        self._fitting = nearest_first(DEFAULT)
        self.clues = 0

    def narrow(self, span: Span) -> None:
        self.clues += 1
        self._fitting = [release for release in self._fitting if within(release, span)] or self._fitting

    def saw(self, spelling: str) -> None:
        self.narrow(SPELLINGS[spelling])

    @property
    def release(self) -> Release:
        return self._fitting[0]


_CURRENT_DIALECTS = {old: (span, current) for current, (span, old) in _OLD_DIALECTS.items()}
_CURRENT_NAMES = {old: (span, current) for current, (span, old) in _OLD_NAMES.items()}


def current_name(name: str, evidence: Evidence) -> str:
    """The name of an op, a type or an attribute, given any name that it has had."""
    dialect, _, rest = name.partition(".")
    if dialect in _CURRENT_DIALECTS and rest:
        span, dialect = _CURRENT_DIALECTS[dialect]
        evidence.narrow(span)
        name = f"{dialect}.{rest}"
    if name in _CURRENT_NAMES:
        span, name = _CURRENT_NAMES[name]
        evidence.narrow(span)
    if name in OP_SPANS:
        evidence.narrow(OP_SPANS[name])
    elif name in _STAND_INS:
        evidence.narrow((_STAND_INS[name][0][1] + 1, ALWAYS[1]))
    return name


@cache
def name_in(release: Release, name: str) -> str:
    for table in (_OLD_NAMES, _STAND_INS):
        if name in table and within(release, table[name][0]):
            name = table[name][1]
    dialect, _, rest = name.partition(".")
    if dialect in _OLD_DIALECTS and rest and within(release, _OLD_DIALECTS[dialect][0]):
        return f"{_OLD_DIALECTS[dialect][1]}.{rest}"
    return name
