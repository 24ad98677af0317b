"""Has Triton launch the corpus kernels on their recorded inputs, and checks the results.

TRITON_DEFAULT_BACKEND=tt_opt python tests/triton_plugin/launch_corpus.py [GLOB …]
"""

import ast
import fnmatch
import functools
import re
import runpy
import sys
from pathlib import Path

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.corpus_cases import CORPUS, cases

DTYPES = {"u1": torch.bool, "bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}


@functools.cache
def kernels_in(source):
    return runpy.run_path(str(CORPUS / source), run_name=Path(source).stem)


def launch(case, device):
    recorded, tensors, args = case.arguments(), {}, []
    remaining = iter(recorded)

    def next_tensor(element):
        array = next(remaining)
        tensor = tensors.setdefault(id(array), torch.from_numpy(array).to(device, copy=True))
        return tensor.view(DTYPES[element]) if element in DTYPES else tensor

    for entry in re.findall(r"(?:\[[^\]]*\]|[^,])+", case.spec["signature"]):
        if descriptor := re.fullmatch(r"tensordesc<(\w+)(\[.*\])>", entry):
            base, block = next_tensor(descriptor[1]), ast.literal_eval(descriptor[2])
            shape, strides = ([next(remaining) for _ in block] for _ in range(2))
            args.append(TensorDescriptor(base, shape, strides, block))
        elif entry.startswith("*"):
            args.append(next_tensor(entry[1:].partition(":")[0]))
        elif entry[0] in "-0123456789":
            args.append(ast.literal_eval(entry))
        else:
            args.append(bool(next(remaining)) if entry == "u1" else next(remaining))
    kernels_in(case.spec["source"])[case.spec["kernel"]][case.grid](*args, **case.options)
    case.check([tensors[id(arg)].cpu().numpy() if id(arg) in tensors else arg for arg in recorded])


def main(patterns):
    driver = triton.runtime.driver.active
    assert driver.get_current_target.__module__.startswith("tt_opt"), "set TRITON_DEFAULT_BACKEND=tt_opt"
    chosen = cases(without_tag="nvidia-only" if driver.get_current_target().backend == "cpu" else None)
    chosen = [c for c in chosen if "source" in c.spec and any(fnmatch.fnmatch(c.name, each) for each in patterns)]
    failures = 0
    for case in chosen:
        try:
            launch(case, driver.get_active_torch_device())
        except Exception as error:
            failures += 1
            print(f"{case.name}: {type(error).__name__}: {str(error).strip()[:600]}", flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} cases pass with Triton {triton.__version__}")
    return bool(failures) or not chosen


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["*"]))
