"""How an NVIDIA kernel is launched: which version, on how many CTAs, with what memory and which attributes.

The back end writes a `LaunchPlan`, the metadata is its JSON (docs/nvidia.md), and every launcher reads it back. What
depends on a launch is stated here as an expression, like those of `analysis.launch_values`. So no launcher decides
anything. Each evaluates the expressions and calls the driver: `runtime.launches` in Python, `host_launch` in a library.
"""

from dataclasses import dataclass, fields
from typing import Any, Generic, NamedTuple, Self, TypeVar

from tt_opt.analysis.launch_values import Expression
from tt_opt.codegen.artifacts import METADATA_VERSION, Metadata, Parameter, as_json, parameters_of
from tt_opt.targets import cuda_driver as cuda
from tt_opt.targets.gpu import GPU_TARGETS, PADDED_FP4

T = TypeVar("T")  # An expression, or its value.

OWN_MAP_VERSION = 2  # Of the metadata: a launcher must go by `ctas` and `takes_grid`.
COUNTER_VERSION = 3  # It must also go by `draws_programs`.

GRID: tuple[Expression, ...] = (("grid", 0), ("grid", 1), ("grid", 2))  # The user's, which counts programs.
# What a launcher asks the driver when it loads a version. So guards cannot read them. The second is known
# only for a persistent version.
_MULTIPROCESSORS: Expression = ("device", 0)
_RESIDENT_CLUSTERS: Expression = ("device", 1)


def op(name: str, *operands: Expression) -> Expression:
    """A binary operation on 64 bits. An associative one takes any number of operands, and the tree stays shallow."""
    half = len(operands) // 2
    return (name, 64, op(name, *operands[:half]), op(name, *operands[half:])) if half else operands[0]


def _within(value: Expression, least: int, most: int) -> Expression:
    return op("and", op("ge", value, least), op("le", value, most))


def ctas_for_each_program(num_ctas: int) -> tuple[Expression, ...]:
    """Triton's map from programs to hardware."""
    return GRID if num_ctas == 1 else (op("mul", GRID[0], num_ctas), *GRID[1:])


def ctas_for_packed_programs(programs_per_cta: int, num_ctas: int = 1) -> tuple[Expression, ...]:
    packs = op("ceildiv", GRID[0], programs_per_cta)
    return packs if num_ctas == 1 else op("mul", packs, num_ctas), *GRID[1:]


class Encoding(NamedTuple, Generic[T]):
    """The arguments of `cuTensorMapEncodeTiled`. Dimensions run from the innermost, which has no stride."""

    address: T
    sizes: tuple[T, ...]
    strides_bytes: tuple[T, ...]
    box: tuple[int, ...]
    data_type: int
    swizzle: int
    nan_fill: bool
    pixel_box: tuple[tuple[int, ...], ...] = ()  # With it, they are those of `cuTensorMapEncodeIm2col`.


@dataclass(frozen=True)
class TensorMap:
    """A descriptor that the launcher builds. Dimensions run from the outermost, and strides count elements."""

    base: Expression
    shape: tuple[Expression, ...]
    strides: tuple[Expression, ...]
    padding: str
    box: tuple[int, ...]
    element_bytes: int
    data_type: int  # A CUtensorMapDataType.
    swizzle_bytes: int
    parameter: int | None = None  # The kernel's own parameter whose place it takes.
    # For im2col: the lower corner, the upper one and the element strides. `box` is then the pixels and the channels.
    pixel_box: tuple[tuple[int, ...], ...] | None = None

    @property
    def encoding(self) -> Encoding[Expression]:
        sizes, box = self.shape[::-1], self.box[::-1]
        if self.data_type == PADDED_FP4:  # Such a map counts halves of bytes.
            sizes, box = (op("mul", sizes[0], 2), *sizes[1:]), (2 * box[0], *box[1:])
        strides = tuple(op("mul", stride, self.element_bytes) for stride in reversed(self.strides[:-1]))
        swizzle = cuda.SWIZZLES[self.swizzle_bytes]
        pixel_box = tuple(part[::-1] for part in self.pixel_box or ())
        return Encoding(self.base, sizes, strides, box, self.data_type, swizzle, self.padding == "nan", pixel_box)

    @property
    def is_valid(self) -> Expression:
        conditions = [op("eq", self.strides[-1], 1), *(op("gt", size, 0) for size in self.shape)]
        for stride in self.strides[:-1]:
            conditions.append(_within(stride, 0, (cuda.STRIDE_LIMIT_BYTES - 1) // self.element_bytes))
            conditions.append(op("eq", op("rem", op("mul", stride, self.element_bytes), 16), 0))
        return op("and", *conditions)

    def needs_mending(self, arch: str) -> Expression:
        """On Blackwell the driver may set bit 85 in the map of a small tensor, and TMA then faults beyond the tensor.

        NVIDIA's remedy is to clear the bit, which does no harm under a driver that is right.
        """
        if not GPU_TARGETS[arch].has_small_tensor_fault:
            return 0
        limit = cuda.SMALL_TENSOR_BYTES
        # Each factor is cut down to what decides the comparison, so that nothing overflows.
        spans = [
            op("mul", op("min", op("sub", size, 1), limit), op("min", stride, limit))
            for size, stride in zip(self.shape, self.strides)
        ]
        return op("lt", op("mul", op("add", *spans), self.element_bytes), limit - 1)


@dataclass(frozen=True)
class Version:
    """One entry point of the cubin. Versions differ in speed and in what they assume, but not in what they compute."""

    symbol: str
    threads: int  # In each CTA: 32 for each of this version's warps.
    shared: int  # Bytes of dynamic shared memory.
    cluster: tuple[int, int, int]
    ctas: tuple[Expression, ...]  # How many do the work of the whole grid, along x, y and z.
    persistent: bool  # Then only as many start as fit the GPU at once, and each does the work of several.
    takes_grid: bool  # The grid's three sizes follow the kernel's own parameters.
    overlaps_up_to_ctas: int
    global_scratch_size: int  # Bytes for each CTA.
    tensor_maps: tuple[TensorMap, ...]
    guards: tuple[Expression, ...]
    shared_to_overlap: int = 0
    draws_programs: bool = False  # From a counter in the first CTA's scratch memory.
    registers: int | None = None  # From here on, known once ptxas has run.
    spills: int | None = None
    serializes_wgmma: bool | None = None

    @property
    def applies(self) -> Expression:
        return op("and", *(op("ne", guard, 0) for guard in self.guards)) if self.guards else 1

    @property
    def max_shared_bytes(self) -> int:
        return max(self.shared, self.shared_to_overlap)

    @property
    def function_attributes(self) -> dict[int, int]:
        """What to set once, when the version is loaded."""
        attributes = {cuda.MAX_DYNAMIC_SHARED_SIZE_BYTES: self.max_shared_bytes}
        if self.cluster[0] > cuda.LARGEST_PORTABLE_CLUSTER:
            attributes[cuda.NON_PORTABLE_CLUSTER_SIZE_ALLOWED] = 1
        return attributes

    @property
    def ctas_to_start(self) -> tuple[Expression, ...]:
        if not self.persistent:
            return self.ctas
        (x, y, z), most, cluster = self.ctas, cuda.LARGEST_GRID[0], self.cluster[0]
        wanted = op("mul", op("min", x, most), op("min", op("mul", y, z), most))  # Cut down so as not to overflow.
        clusters = op("min", op("ceildiv", wanted, cluster), op("max", _RESIDENT_CLUSTERS, 1))
        return op("mul", clusters, cluster), 1, 1


class Configuration(NamedTuple, Generic[T]):
    """The numbers of one launch. The others mean nothing unless it `fits` the GPU's limits."""

    fits: T
    x: T
    y: T
    z: T
    shared_bytes: T
    attribute_count: T  # So many of `LaunchPlan.attributes` are turned on, from the first.
    scratch_bytes: T
    zeroed_bytes: T  # Of those, from the first.


@dataclass(frozen=True)
class LaunchPlan:
    name: str
    parameters: tuple[Parameter, ...]
    arch: str
    num_warps: int  # Those that compute, which may differ from what was asked. A launch goes by its version's threads.
    num_ctas: int
    versions: tuple[Version, ...]  # A launch runs the first that `applies`.
    cooperative: bool = False
    launch_pdl: bool = False
    makes_pointers: bool | None = None  # It loads addresses, or makes them of numbers. Only a simulator cares.
    num_stages: int | None = None  # What the kernel was built with, if from TTIR.
    cuda_driver: int | None = None  # This and the next are known once ptxas has run.
    ptxas_flags: tuple[str, ...] | None = None
    is_partial: bool | None = None  # The last version has a fallback that has not been built.

    @property
    def attributes(self) -> tuple[int, ...]:
        """Launch attributes. Overlapping comes last, so that a launch can leave it out by counting one fewer."""
        always = (cuda.COOPERATIVE,) if self.cooperative else ()
        return *always, cuda.PROGRAMMATIC_STREAM_SERIALIZATION

    def configuration(self, version: Version) -> Configuration[Expression]:
        x, y, z = ctas = version.ctas_to_start
        fits = op("and", *(_within(count, 1, most) for count, most in zip(ctas, cuda.LARGEST_GRID)))
        total = op("mul", x, y, z)
        # A version that may overlap waits for the kernel before it by itself. The limits only say when that pays.
        overlaps = 1 if self.launch_pdl else op("le", total, version.overlaps_up_to_ctas)
        shared: Expression = version.shared
        if version.shared_to_overlap and version.persistent:
            # It is half of all there is. So one CTA more than a multiprocessor's share does not fit.
            share = op("ceildiv", total, _MULTIPROCESSORS)
            overlaps, shared = 1, op("max", shared, op("div", 2 * version.shared_to_overlap, op("add", share, 1)))
        elif version.shared_to_overlap:  # So much memory keeps the CTAs of a single wave on a multiprocessor each.
            is_one_wave = op("le", total, _MULTIPROCESSORS)
            overlaps = op("or", overlaps, is_one_wave)
            shared = ("select", 64, is_one_wave, version.max_shared_bytes, version.shared)
        zeroed_bytes: Expression = 0
        if version.draws_programs:  # The counter is not used if each program has a CTA.
            is_counted = op("lt", total, op("mul", *version.ctas))
            zeroed_bytes = op("mul", is_counted, version.global_scratch_size)
            overlaps = op("and", overlaps, op("eq", is_counted, 0))  # What comes before is then no kernel.
        attribute_count = op("add", len(self.attributes) - 1, overlaps)
        scratch_bytes = version.global_scratch_size and op("mul", total, version.global_scratch_size)
        return Configuration(fits, x, y, z, shared, attribute_count, scratch_bytes, zeroed_bytes)

    def parameter_order(self, version: Version) -> list[int]:
        """What the entry point takes, as indices into `[*arguments, *grid, *tensor maps, scratch memory]`."""
        first_map = len(self.parameters) + len(GRID)
        order = list(range(first_map if version.takes_grid else len(self.parameters)))
        for index, tensor_map in enumerate(version.tensor_maps, first_map):
            if tensor_map.parameter is None:
                order.append(index)
            else:
                order[tensor_map.parameter] = index
        if version.global_scratch_size:
            order.append(first_map + len(version.tensor_maps))
        return order

    def to_metadata(self) -> Metadata:
        """The first version's keys stand beside the kernel's, and each version holds the next as its `fallback`."""
        own, chain = as_json(self), None
        for version in reversed(own.pop("versions")):
            chain = version | {"fallback": chain}
        # A launcher for the first format knows only Triton's map, and would start any other wrongly.
        has_own_map = any(version.ctas != ctas_for_each_program(self.num_ctas) for version in self.versions)
        needed = OWN_MAP_VERSION if has_own_map else METADATA_VERSION
        if any(version.draws_programs for version in self.versions):
            needed = COUNTER_VERSION
        return {"format_version": needed} | own | (chain or {})

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> Self:
        versions, entry = [], metadata
        while entry:
            # Stored metadata may lack these two keys.
            implied = {"ctas": ctas_for_each_program(metadata["num_ctas"]), "takes_grid": entry["persistent"]}
            maps = [_record(TensorMap, described) for described in entry["tensor_maps"]]
            versions.append(_record(Version, implied | entry | {"tensor_maps": maps}))
            entry = entry.get("fallback", {})
        return _record(cls, metadata | {"parameters": parameters_of(metadata), "versions": versions})


def _record(kind: type[Any], described: Metadata) -> Any:
    """The dataclass whose fields are keys of `described`."""
    return kind(**{field.name: _frozen(described[field.name]) for field in fields(kind) if field.name in described})


def _frozen(value: Any) -> Any:
    """JSON with tuples for its lists."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
