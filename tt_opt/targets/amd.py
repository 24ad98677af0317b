"""AMD's matrix instructions: MFMA on CDNA 3 (gfx942) and WMMA on RDNA 3 (gfx1100)."""

from typing import NamedTuple


class MatrixInstruction(NamedTuple):
    """Adds the product of a `size` x `depth` and a `depth` x `size` matrix. Types are named as in the IR."""

    a: str
    b: str
    accumulator: str
    size: int
    depth: int
    intrinsic: str


_FP8 = {"f8E4M3FNUZ": "fp8", "f8E5M2FNUZ": "bf8"}
# Operands, accumulator, depth at size 16, and how the name ends.
_MFMA = [
    ("f16", "f16", "f32", 16, "f16"),
    ("bf16", "bf16", "f32", 16, "bf16.1k"),
    ("f32", "f32", "f32", 4, "f32"),
    ("tf32", "tf32", "f32", 8, ".xf32"),
    ("i8", "i8", "i32", 32, ".i8"),
    *((a, b, "f32", 32, f".{_FP8[a]}.{_FP8[b]}") for a in _FP8 for b in _FP8),
]

MATRIX_INSTRUCTIONS = {
    "gfx942": [
        *(
            MatrixInstruction(a, b, c, size, depth * 16 // size, f"mfma.{c}.{size}x{size}x{depth * 16 // size}{suffix}")
            for a, b, c, depth, suffix in _MFMA
            for size in (32, 16)
        ),
        MatrixInstruction("f64", "f64", "f64", 16, 4, "mfma.f64.16x16x4f64"),
    ],
    "gfx1100": [
        MatrixInstruction("f16", "f16", "f32", 16, 16, "wmma.f32.16x16x16.f16"),
        MatrixInstruction("bf16", "bf16", "f32", 16, 16, "wmma.f32.16x16x16.bf16"),
        MatrixInstruction("i8", "i8", "i32", 16, 16, "wmma.i32.16x16x16.iu8"),
    ],
}


def matrix_instructions(arch: str, a: str, b: str, allows_tf32: bool) -> list[MatrixInstruction]:
    """Those for these operands, the fastest first."""
    kinds = [("tf32", "tf32")] * (allows_tf32 and a == b == "f32") + [(a, b)]
    return [found for kind in kinds for found in MATRIX_INSTRUCTIONS.get(arch, ()) if found[:2] == kind]
