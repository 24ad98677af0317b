"""The parameters that encodings have in releases other than Triton 3.6, to and from those that they have in it."""

from __future__ import annotations

from typing import Any

from tt_opt.dialects.encodings import Bases, Ints, NvidiaMma
from tt_opt.syntax.numbers import LiteralError
from tt_opt.syntax.releases import Evidence, Release, writes

Parameters = dict[str, Any]  # As the text has them, unchecked: `upgrade_parameters` reports what does not fit.

UNPACKED = 0  # A `colStride` that the element type has yet to decide: as many as make 32 bits.
_SPLIT_KEYS = ("CTAsPerCGA", "CTASplitNum", "CTAOrder")
_TENSOR_MEMORY = ("ttng.tensor_memory_encoding", "ttng.tensor_memory_scales_encoding")
_CHUNK_BYTES = 16  # What a swizzle moves as one.


def upgrade_parameters(name: str, given: Parameters, evidence: Evidence) -> str:
    """Change `given` in place, and return the encoding's name."""
    try:
        return _upgrade(name, given, evidence)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, ZeroDivisionError):
        raise LiteralError(f"the parameters of #{name} are incomplete or of the wrong kind") from None


def _upgrade(name: str, given: Parameters, evidence: Evidence) -> str:
    if given.keys() & _SPLIT_KEYS:
        evidence.saw("CTAsPerCGA")
        ctas, split, order = (given.pop(key) for key in _SPLIT_KEYS)
        given["CGALayout"] = _bases(split, order, ctas)
        if name == "ttg.nvmma_shared":
            given.setdefault("rank", len(order))
    if name == "ttg.nvmma_shared" and given.get("CGALayout"):
        given.setdefault("rank", len(given["CGALayout"][0]))
    if name == "ttg.shared":
        evidence.saw("one shared encoding")
        if not given.pop("hasLeadingOffset", False):
            return "ttg.swizzled_shared"
        vec, _, phases, order = (given.pop(key) for key in ("vec", "perPhase", "maxPhase", "order"))
        given |= {"swizzlingByteWidth": phases * _CHUNK_BYTES, "transposed": order[0] == 0}
        given["elementBitWidth"] = 8 * _CHUNK_BYTES // vec
        return "ttg.nvmma_shared"
    if name == "ttg.nvidia_mma":
        given.setdefault("versionMinor", 0)
    if name == "ttg.dot_op" and (width := _wgmma_k_width(given.get("parent"))):
        given.setdefault("kWidth", width)
    if name == "ttg.amd_mfma":
        _upgrade_mfma(given, evidence)
    if name == "ttg.amd_wmma" and "ctaLayout" in given:
        evidence.saw("wmma ctaLayout")
        layout = given.pop("ctaLayout")
        warps, tiles = layout.get("warp", ()), layout.get("register", ())
        rank = len((*warps, *tiles, (0, 0))[0])
        given |= {"warpsPerCTA": _counts(warps, rank), "tilesPerWarp": _counts(tiles, rank) if tiles else ()}
        if warps != _wmma_layout(given)["warp"]:
            given["warpBases"] = warps
    if name in _TENSOR_MEMORY and "unpacked" in given:
        evidence.saw("unpacked tensor memory")
        given["colStride"] = UNPACKED if given.pop("unpacked") else 1
    if name in _TENSOR_MEMORY and "CGALayout" in given:
        evidence.saw("tensor memory CGALayout")
        split = given["CTASplitM"], given["CTASplitN"] = _counts(given["CGALayout"], 2, zeros=False)
        if given["CGALayout"] == _bases(split, (0, 1)):
            del given["CGALayout"]
    return name


def _wgmma_k_width(parent: object) -> int:
    """Triton 3.2 leaves it to the instruction, whose K is eight runs. Zero for any other parent."""
    if isinstance(parent, NvidiaMma) and parent.version_major == 3 and len(parent.instr_shape) == 3:
        return parent.instr_shape[2] // 8
    return 0


def _upgrade_mfma(given: Parameters, evidence: Evidence) -> None:
    if "versionMajor" in given:
        evidence.saw("mfma minor version")
        given.pop("versionMinor", None)
        given["version"] = given.pop("versionMajor")
    if "elementType" in given:
        given["elementBitWidth"] = given.pop("elementType").bits
    if len(given.get("instrShape", ())) == 2:
        evidence.saw("mfma without K")
        given["instrShape"] = (*given["instrShape"], 256 // min(given["instrShape"]))  # That of 16-bit operands.


def downgrade_parameters(name: str, given: Parameters, release: Release) -> tuple[str, Parameters]:
    if name in _TENSOR_MEMORY:
        return name, _downgrade_tensor_memory(given, release)
    if name == "ttg.dot_op" and writes(release, "wgmma without kWidth") and _wgmma_k_width(given["parent"]):
        given.pop("kWidth", None)
    if "CGALayout" in given:
        given.pop("rank", None)
    if writes(release, "CTAsPerCGA") and given.keys() & {"CGALayout", "rank"}:
        key = "rank" if "rank" in given else "CGALayout"
        bases = given.get("CGALayout", ())
        given = _swap(given, key, _split_parameters(bases, len(bases[0]) if bases else given["rank"]))
    if name == "ttg.swizzled_shared" and writes(release, "one shared encoding"):
        return "ttg.shared", given | {"hasLeadingOffset": False}
    if name == "ttg.nvmma_shared" and writes(release, "one shared encoding"):
        phases = max(given.pop("swizzlingByteWidth") // _CHUNK_BYTES, 1)
        swizzle = {"vec": 8 * _CHUNK_BYTES // given.pop("elementBitWidth"), "perPhase": 8 // phases, "maxPhase": phases}
        order = (0, 1) if given.pop("transposed") else (1, 0)
        return "ttg.shared", {**swizzle, "order": order, **given, "hasLeadingOffset": True}
    if name == "ttg.amd_mfma" and writes(release, "mfma without K"):
        given["instrShape"] = given["instrShape"][:2]
        given = _swap(given, "elementBitWidth", {"elementType": f"f{given.get('elementBitWidth')}"})
    if name == "ttg.amd_mfma" and writes(release, "mfma minor version"):
        given = _swap(given, "version", {"versionMajor": given["version"], "versionMinor": 0})
    if name == "ttg.amd_wmma" and writes(release, "wmma ctaLayout"):
        given = _swap(given, "warpsPerCTA", {"ctaLayout": _wmma_layout(given)})
        given = {key: value for key, value in given.items() if key not in ("tilesPerWarp", "warpBases")}
    return name, given


def _downgrade_tensor_memory(given: Parameters, release: Release) -> Parameters:
    if writes(release, "unpacked tensor memory"):
        given = _swap(given, "colStride", {"unpacked": given.get("colStride") != 1})
    if not writes(release, "tensor memory CGALayout"):
        return _swap(given, "CGALayout", {})
    bases = given.get("CGALayout") or _bases((given.get("CTASplitM", 1), given.get("CTASplitN", 1)), (0, 1))
    for key in ("CTASplitM", "CTASplitN"):
        given = _swap(given, key, {"CGALayout": bases} if bases else {})
    return given


def _swap(given: Parameters, old: str, new: Parameters) -> Parameters:
    """`given` with `new` in the place of `old`, if it has that."""
    return {key: value for name in given for key, value in (new if name == old else {name: given[name]}).items()}


def _bases(split: Ints, order: Ints, total: Ints | None = None) -> Bases:
    """The bases that cut each dimension into `split` parts, and repeat those until there are `total`."""
    bases = []
    for dim in order:
        for bit in range((total or split)[dim].bit_length() - 1):
            step = 1 << bit if 1 << bit < split[dim] else 0
            bases.append(tuple(step * (other == dim) for other in range(len(split))))
    return tuple(bases)


def _moved(basis: Ints) -> int | None:
    return next((dim for dim, step in enumerate(basis) if step), None)


def _counts(bases: Bases, rank: int, *, zeros: bool = True) -> Ints:
    """How many parts the bases make of each dimension. With `zeros`, copies count as parts of the last."""
    dims = [_moved(basis) if any(basis) or not zeros else rank - 1 for basis in bases]
    return tuple(1 << dims.count(dim) for dim in range(rank))


def _split_parameters(bases: Bases, rank: int) -> Parameters:
    last = rank - 1
    owners = [last := (last if (dim := _moved(basis)) is None else dim) for basis in bases]
    order = list(dict.fromkeys(owners))
    if order == sorted(order, reverse=True):
        order = []
    order += [dim for dim in reversed(range(rank)) if dim not in order]
    ctas = tuple(1 << owners.count(dim) for dim in range(rank))
    return dict(zip(_SPLIT_KEYS, (ctas, _counts(bases, rank, zeros=False), tuple(order))))


def _wmma_layout(given: Parameters) -> Parameters:
    warps = given["warpsPerCTA"]
    order, tiles = tuple(reversed(range(len(warps)))), given.get("tilesPerWarp") or (1,) * len(warps)
    scaled = tuple(tuple(step * count for step, count in zip(basis, tiles)) for basis in _bases(warps, order))
    registers = {"register": bases} if (bases := _bases(tiles, order)) else {}
    return registers | {"warp": given.get("warpBases") or scaled}
