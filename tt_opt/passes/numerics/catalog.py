"""The passes that spell out numerics."""

from tt_opt.passes.info import PassInfo, PassOption

PASSES = (
    PassInfo(
        "expand-math",
        "numerics.expand:expand_math",
        "Replace math functions and libdevice calls by inline arithmetic",
        options=(
            PassOption("only", help="the operations to expand, such as exp+tanh; by default all"),
            PassOption("keep", help="those to leave: an operation, an op name, or one with a type (math.exp2:f32)"),
            PassOption("fma", bool, "whether the target has a fused multiply-add"),
        ),
    ),
    PassInfo(
        "expand-casts",
        "numerics.expand:expand_casts",
        "Replace casts from and to narrow floats by integer arithmetic",
        options=(
            PassOption("types", help="the float types to handle, such as bf16+f8E5M2; by default all narrow ones"),
        ),
    ),
)
