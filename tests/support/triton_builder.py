"""IR as a Triton compiles it, be that the installed one or one in a folder. Needs no GPU.

As a script, it answers each line of JSON with one. Each kernel gets a process of its own, since Triton aborts on some
input, and keeps the float conversions that it chose for the first target.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path


@contextmanager
def started(folder):
    """Gives the release, such as "3.9", and a function from IR, its stage and an arch to PTX and metadata."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": folder, "TRITON_CACHE_DIR": cache, "TRITON_DEFAULT_FP_FUSION": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-P", __file__], env=environment, text=True, **pipes) as server:

            def build(text, stage, arch):
                print(json.dumps([text, stage, arch]), file=server.stdin, flush=True)
                answer = json.loads(server.stdout.readline())
                assert "error" not in answer, answer["error"]
                return answer["ptx"], answer["metadata"]

            yield server.stdout.readline().strip(), build


def _build(text, stage, arch):
    import triton
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler.compiler import IRSource, make_backend

    os.dup2(2, 1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"kernel.{stage}")
        path.write_text(text)
        target = GPUTarget("cuda", int(arch[3:]), 32)
        backend, context = make_backend(target), ir.context()
        if stage == "ttir":  # Triton would take it that the passes on TTIR have run, and one of them adds parameters.
            source = IRSource(str(path), context, backend)
            module = source.make_ir(target, None, None, None, context)
            path.write_text(str(backend.make_ttir(module, {}, backend.parse_options({}), target.arch)))
        kernel = triton.compile(str(path), target=target)
        path.write_text(kernel.asm["ttgir"])
        # Triton notes this while it makes TTGIR, and so not when it is given some.
        source = IRSource(str(path), context, backend)
        descriptors = {"tensordesc_meta": source.module.get_tensordesc_metadata()}
    assert kernel.asm["cubin"]
    return {"ptx": kernel.asm["ptx"], "metadata": kernel.metadata._asdict() | descriptors}


if __name__ == "__main__":
    import triton

    print(".".join(triton.__version__.split(".")[:2]), flush=True)
    for line in sys.stdin:
        try:
            with ProcessPoolExecutor(1, get_context("fork")) as fresh:
                answer = fresh.submit(_build, *json.loads(line)).result()
        except Exception as error:
            answer = {"error": repr(error)}
        print(json.dumps(answer, default=vars), flush=True)
