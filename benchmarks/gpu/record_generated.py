"""Save the kernels that `torch.compile` writes for some small functions, with their launches. Needs a GPU.

python benchmarks/gpu/record_generated.py [FOLDER]
"""

import json
import re
import sys
from pathlib import Path

import torch
import triton
from torch._inductor.runtime.triton_heuristics import CachingAutotuner, GridExpr
from torch.nn import functional
from workloads import BF16, F32, GENERATED, random


def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def adam(weight, gradient, mean, square):
    mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square.abs() + 0.01 * gradient * gradient
    return weight - 1e-3 * mean / (square.sqrt() + 1e-8), mean, square


def add_layernorm(x, y, weight, bias):
    return functional.layer_norm(x + y, weight.shape, weight, bias)


def log_softmax(x):
    return functional.log_softmax(x, -1)


def permute_silu(x):
    return functional.silu(x).permute(0, 2, 1).contiguous()


PROGRAMS = {
    rotary: [(BF16, 8, 32, 2048, 128), (BF16, 2048, 128), (BF16, 2048, 128)],
    adam: [(F32, 1 << 24)] * 4,
    add_layernorm: [(BF16, 8192, 5120), (BF16, 8192, 5120), (BF16, 5120), (BF16, 5120)],
    log_softmax: [(BF16, 4096, 16384)],
    permute_silu: [(BF16, 64, 1024, 1024)],
}


def save(path, tuner, args):
    config = tuner.launchers[0].config
    (result,) = [result for result in tuner.compile_results if result.config is config]
    meta = result.compile_meta
    source = triton.compiler.ASTSource(tuner.fn, meta["signature"], meta["constants"], meta["configs"][0])
    ttir = triton.compile(source).asm["ttir"]
    path.with_suffix(".ttir").write_text(re.sub(r'"/[^"]*/([^"/]*)"', r'"\1"', ttir))
    named = dict(zip(tuner.fn.arg_names, args))
    grid = GridExpr.from_meta(tuner.inductor_meta, config).eval_slow(named | config.kwargs)
    kept = {name: arg for name, arg in named.items() if name not in meta["constants"]}
    launch = {
        "grid": grid,
        "args": [{"dtype": str(a.dtype)[6:], "size": a.numel()} if torch.is_tensor(a) else a for a in kept.values()],
        "outputs": [index for index, name in enumerate(kept) if "out_ptr" in name],
    }
    path.with_suffix(".json").write_text(json.dumps(launch) + "\n")


def main(folder):
    folder.mkdir(exist_ok=True)
    torch.set_default_device("cuda")
    launches, run = [], CachingAutotuner.run

    def recording(tuner, *args, **named):
        launches.append((tuner, args))
        return run(tuner, *args, **named)

    CachingAutotuner.run = recording
    for function, inputs in PROGRAMS.items():
        torch.compile(function, options={"compile_threads": 1})(*(random(*spec) for spec in inputs))
        save(folder / function.__name__, *launches[-1])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else GENERATED)
