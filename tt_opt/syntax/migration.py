"""The differences between Triton's releases that take a change to ops, not only another spelling.

`upgrade` runs before the verifier, so it must leave alone what is malformed. `downgrade` undoes it, on a copy.
"""

from __future__ import annotations

import re

from tt_opt.dialects import arith, gpu, tt, ttg
from tt_opt.ir.attributes import Opaque
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import MemDescType, i32
from tt_opt.syntax.releases import OP_SPANS, Evidence, Release, within, writes

_POLICY = "#tt.cache_policy<cache_modifier = {}, eviction_policy = {}>"
_POLICY_PART = re.compile(r"(cache|evict)\w*\s*=\s*(\w+)")
_BARRIERS: dict[int, type[Op]] = {ttg.ADDRESS_SPACES["all"]: gpu.Barrier, ttg.ADDRESS_SPACES["local"]: ttg.LocalBarrier}
_MMAS = ("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
_UPGRADED = {
    "ttg.barrier",
    "ttg.memdesc_subview",
    "tt.trans",
    "ttg.warp_specialize.partitions",
    "ttng.tmem_subslice",
    *_MMAS,
}


def upgrade(module: Op, evidence: Evidence) -> None:
    for op in module.walk():
        if "cachePolicy" in op.attrs:
            evidence.saw("cache policy")
            _split_policy(op)
        if op.name in _UPGRADED:
            _upgrade(op, evidence)


def _upgrade(op: Op, evidence: Evidence) -> None:
    if isinstance(op, ttg.Barrier) and op.spaces in _BARRIERS and not op.results:
        _replace(op, _BARRIERS[op.attrs.pop("addrSpace")])
    elif isinstance(op, ttg.MemDescSubview) and len(op.results) == 1:
        _narrow_subview(op)
    elif isinstance(op, tt.Trans) and isinstance(op.src.type, MemDescType):
        _replace(op, ttg.MemDescTrans, op.src)
    elif isinstance(op, ttg.WarpSpecializePartitions) and op.operands and isinstance(op.parent_op, ttg.WarpSpecialize):
        evidence.saw("captures on partitions")
        op.parent_op.captures, op.captures = op.captures, []
    elif op.name == "ttng.tmem_subslice" and type(op.attrs.get("offset")) is int:
        evidence.saw("tmem_subslice offset")
        op.attrs["N"] = op.attrs.pop("offset")
    elif op.name in _MMAS:
        fields = {field.name: field for field in op.operand_fields}
        barriers = fields["barriers"].values(op)
        if barriers and "is_async" not in op.attrs:
            evidence.saw("implicitly asynchronous mma")
            op.attrs["is_async"] = True
        if not fields["barrier_preds"].values(op):
            fields["barrier_preds"].assign(op, fields["pred"].values(op) * len(barriers))


def _replace(op: Op, kind: type[Op], *operands: Value | list[Value]) -> Op:
    new = Builder.before(op).create(kind, *operands, types=[result.type for result in op.results])
    new.attrs = op.attrs
    for old, result in zip(op.results, new.results):
        result.name = old.name
    op.replace_with(*new.results)
    return new


def _split_policy(op: Op) -> None:
    policy = op.attrs["cachePolicy"]
    if not (isinstance(policy, Opaque) and policy.text.startswith("#tt.cache_policy")):
        return
    parts = {key: word for key, word in _POLICY_PART.findall(policy.text) if word not in ("none", "evict_normal")}
    if all(word in getattr(op.attr_fields.get(key), "numbers", ()) for key, word in parts.items()):
        del op.attrs["cachePolicy"]
        op.attrs |= parts


def _narrow_subview(op: ttg.MemDescSubview) -> None:
    whole, part = op.src.type, op.result.type
    offsets = [arith.constant_value(offset) if offset.type is i32 else None for offset in op.offsets]
    if not offsets or len(offsets) != whole.rank:
        return
    if part.shape == (whole.shape[1:] or (1,)) and all(offset == 0 for offset in offsets[1:]):
        _replace(op, ttg.MemDescIndex, op.src, op.offsets[0])
    elif part.rank == whole.rank and None not in offsets:
        _replace(op, ttg.MemDescSubslice, op.src).attrs["offsets"] = tuple(offsets)


def downgrade(module: Op, release: Release, generic: bool) -> None:
    has_subview = within(release, OP_SPANS[ttg.MemDescSubview.name])
    for op in module.walk():
        if writes(release, "cache policy") and op.attrs.keys() & op.attr_fields.keys() & {"cache", "evict"}:
            policy = op.attrs.pop("cache", "none"), op.attrs.pop("evict", "evict_normal")
            if policy != ("none", "evict_normal"):
                op.attrs["cachePolicy"] = Opaque(_POLICY.format(*policy))
        if type(op) in _BARRIERS.values() and within(release, OP_SPANS[ttg.Barrier.name]):
            spaces = next(spaces for spaces, kind in _BARRIERS.items() if kind is type(op))
            _replace(op, ttg.Barrier).attrs["addrSpace"] = spaces
        elif isinstance(op, ttg.MemDescIndex) and has_subview:
            zeros = [_offset(op, 0) for _ in op.src.type.shape[1:]]
            _replace(op, ttg.MemDescSubview, op.src, [op.index, *zeros])
        elif isinstance(op, ttg.MemDescSubslice) and has_subview:
            _replace(op, ttg.MemDescSubview, op.src, [_offset(op, offset) for offset in op.attrs.pop("offsets")])
        elif isinstance(op, ttg.WarpSpecialize) and generic and writes(release, "captures on partitions"):
            holder = op.holder.block.terminator
            holder.operand_fields[0].assign(holder, op.captures)
            op.captures = []
        elif op.name == "ttng.tmem_subslice" and writes(release, "tmem_subslice offset"):
            op.attrs["offset"] = op.attrs.pop("N")
        elif op.name in _MMAS and writes(release, "implicitly asynchronous mma"):
            _downgrade_mma(op, release)


def _downgrade_mma(op: Op, release: Release) -> None:
    fields = {field.name: field for field in op.operand_fields}
    barriers = fields["barriers"].values(op)
    if barriers:
        op.attrs.pop("is_async", None)
    if release == (3, 3):
        if op.results or fields["barrier_preds"].values(op) not in ([], fields["pred"].values(op)):
            raise op.error(f"in Triton 3.3, {op.name} has no token and at most one barrier, under the op's predicate")
        fields["barrier_preds"].assign(op, [])


def _offset(user: Op, number: int) -> Value:
    """A constant that `user` can see: one from the top of its function or partition, or else a new one."""
    owner = user.enclosing(ttg.WarpSpecializePartitions) or user.enclosing(tt.Func)
    for block in [region.block for region in owner.regions] if owner else []:
        top = user.ancestor_in(block)
        for op in block if top else ():
            if op is top:
                break
            if isinstance(op, arith.Constant) and op.result.type is i32 and op.value == number:
                return op.result
    return arith.constant(Builder.before(user), number)
