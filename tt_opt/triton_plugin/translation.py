"""Compiling the IR that Triton hands over into a binary that carries its own metadata."""

import json
from typing import Any

from triton.runtime.errors import OutOfResources

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler.compilation import Request, compile_program
from tt_opt.dialects import arith
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.diagnostics import OutOfChipMemory
from tt_opt.syntax import parse
from tt_opt.targets.options import Options
from tt_opt.triton_plugin import BINARY, selected_device
from tt_opt.triton_plugin.options import TritonOptions

_LAUNCHED = {"cpu": "so", "cuda": "cubin", "sim": "ptx"}


def compile_ir(text: str, given: TritonOptions, metadata: dict[str, Any]) -> dict[str, Any]:
    """Each stage's output. Fills in the metadata that Triton reads."""
    device, module = selected_device() or "cpu", parse(text, "<triton>")
    options = Options(given.arch)
    if device != "cpu":
        options = Options(f"sm_{given.arch[2:]}", given.num_warps, given.num_stages, given.num_ctas, given.maxnreg)
    if not given.enable_fp_fusion:
        for op in module.walk():
            if isinstance(op, arith.AddF | arith.SubF | arith.MulF):
                op.attrs[arith.EXACT] = UNIT
    try:
        artifacts = compile_program(module, Request(options, device=device, keep_ir=True), cached=False)
    except OutOfChipMemory as error:  # The autotuner skips a config on this error alone.
        raise OutOfResources(error.needed, error.limit, error.memory) from error
    # Programs divide by this to estimate occupancy, so it is never zero.
    shared = max(1, artifacts.metadata.get("shared", 0))
    metadata.update(name=artifacts.metadata["name"], shared=shared, cluster_dims=(given.num_ctas, 1, 1))
    code = artifacts.asm[_LAUNCHED[device]]
    header = json.dumps([device, artifacts.metadata]).encode()
    return artifacts.asm | {BINARY: header + b"\n" + (code.encode() if device == "sim" else code)}


def unpack(binary: bytes) -> tuple[str, Artifacts]:
    """The device, and what its launcher needs."""
    header, _, code = binary.partition(b"\n")
    device, metadata = json.loads(header)
    return device, Artifacts({_LAUNCHED[device]: code.decode() if device == "sim" else code}, metadata)
