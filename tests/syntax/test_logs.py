"""Every section of a log that Triton writes under MLIR_ENABLE_DUMP=1 is read."""

import os
import re
import subprocess
import sys

import pytest
from support import triton_reader
from support.corpus_cases import case

from tt_opt.compiler.translation import translate
from tt_opt.ir import CompileError
from tt_opt.ir.locations import Source
from tt_opt.syntax import parse, print_module
from tt_opt.syntax.files import split_log
from tt_opt.targets.options import Options

COMPILE = """import sys, triton
from triton.backends.compiler import GPUTarget
path, arch = sys.argv[1:]
target = GPUTarget("hip", arch, 64) if arch.startswith("gfx") else GPUTarget("cuda", int(arch[3:]), 32)
triton.compile(path, target=target, options={"num_warps": 4, "num_stages": 2})
"""
LOGS = {
    "sm_100": "matmul_tma_warp_specialize",  # The only one without `--all`: it has every kind of section.
    "sm_90": "matmul_tma_warp_specialize",
    "sm_80": "matmul_f16_small_tile",
    "gfx942": "matmul_f16_small_tile",
}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("arch", list(LOGS) if metafunc.config.getoption("--all") else ["sm_100"])


def lines_of(text):
    """But for those with aliases, which we may number otherwise."""
    return [line for line in text.splitlines() if line and not re.search("#[a-z]", line)]


def test_every_section_is_read(arch, tmp_path):
    environment = os.environ | {"MLIR_ENABLE_DUMP": "1", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", COMPILE, case(LOGS[arch]).ttir, arch]
    log = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stderr
    texts = list(dict.fromkeys(section.text.partition("\n")[2] for section in split_log(Source("log", log))))
    modules = [parse(text) for text in texts]
    assert len(modules) > 10 and ("nvws." in log) == ("specialize" in LOGS[arch])
    lowered = next(number for number, text in enumerate(texts) if "llvm.func" in text)
    assert lines_of(print_module(modules[lowered])) == lines_of(triton_reader.without_locations(texts[lowered]))
    for text, module in zip(texts, modules):
        if "nvws." in text or "llvm.func" in text:
            with pytest.raises(CompileError, match="can only be printed and compared"):
                translate(module, Options())
