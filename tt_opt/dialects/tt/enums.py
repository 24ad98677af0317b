"""The keywords of enumerated attributes, with the numbers that the generic form writes."""

from tt_opt.ir.fields import keywords

CACHE_MODIFIERS = keywords("none ca cg wb cs wt cv", 1)
EVICTION_POLICIES = keywords("evict_normal evict_first evict_last", 1)
PADDINGS = keywords("zero nan", 1)
SEMANTICS = keywords("relaxed acquire release acq_rel", 1)
SCOPES = keywords("gpu cta sys", 1)
PRECISIONS = keywords("tf32 tf32x3 ieee bf16x3 bf16x6")
SCALED_TYPES = keywords("e4m3 e5m2 e2m3 e3m2 e2m1 bf16 fp16")
DESCRIPTOR_REDUCTIONS = keywords("add min max inc dec and or xor", 1)
ATOMIC_KINDS = keywords("and or xor add fadd max min umax umin exch", 1)
AXES = keywords("x y z")
