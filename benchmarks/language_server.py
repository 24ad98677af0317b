"""How soon tt-lsp answers a client, on large dumps. Prints the table in docs/editors.md. Needs Triton, for its log."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from syntax import joined

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))
from support.lsp_client import Editor  # noqa: E402

LINES = 5000
QUESTIONS = ("first hover", "errors on opening", "errors after an edit", "hover after an edit", "definition", "uses")


def tritons_log(folder: str) -> str:
    kernel = str(ROOT / "tests/corpus/cases/matmul_f16/kernel.ttir")
    script = f"import triton; triton.compile({kernel!r}, triton.backends.compiler.GPUTarget('cuda', 90, 32))"
    variables = os.environ | {"MLIR_ENABLE_DUMP": "1", "TRITON_CACHE_DIR": folder}
    return subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True).stderr


def one_module(log: str) -> str:
    """The TTGIR of the pipelined kernel, many times over in one module."""
    section = log.split("// -----// IR Dump Before TritonGPUCoalesceAsyncCopy")[1].split("// -----//")[0]
    head, function, tail = re.split(r"(?ms)^(  tt\.func .*?^  \}[^\n]*\n)", section.partition("\n")[2])
    copies = (function.replace("@matmul", f"@matmul{n}") for n in range(LINES // function.count("\n") + 1))
    return head + "".join(copies) + tail


def middle_sections(log: str) -> str:
    sections = re.split(r"(?m)^(?=// -----// IR Dump)", log)[20:]
    text = ""
    while text.count("\n") < LINES:
        text += sections.pop(0)
    return text


def seconds(question: Callable[[], object], since: float | None = None) -> float:
    start = since or time.perf_counter()
    assert question() is not None
    return time.perf_counter() - start


def measure(text: str, path: Path) -> list[float]:
    """With a server of its own, so that nothing is warm."""
    editor = Editor()
    line = re.findall(r"= tt\.addptr %[^\n]*\n", text)[-1]
    before, _, after = text.rpartition(line)
    text = f"{before}{line[:-1]} // asked\n{after}"
    place = f"{line[:-1]} // asked".replace("%", "|%", 1)
    start = time.perf_counter()
    file = editor.open(path, text)
    times = [seconds(lambda: file.hover(place) or None, start), seconds(file.diagnostics, start)]
    start = time.perf_counter()
    file.change(text.replace("// asked\n", "// asked\n%broken = arith.addi\n"))
    times.append(seconds(lambda: file.diagnostics() or None, start))
    start = time.perf_counter()
    file.change(text.replace("// asked", "// asked again"))
    times.append(seconds(lambda: file.hover(place) or None, start))
    times += [seconds(lambda: file.definition(place) or None), seconds(lambda: file.uses(place) or None)]
    editor.quit()
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = tritons_log(folder)
        inputs = {
            "one module of TTIR": joined(LINES, locations=False),
            "one module of TTGIR": one_module(log),
            "a part of Triton's log": middle_sections(log),
            "the whole log": log,
        }
        print(f"| ms for | lines | {' | '.join(QUESTIONS)} |\n| --- |{' ---: |' * (len(QUESTIONS) + 1)}")
        for label, text in inputs.items():
            runs = [measure(text, Path(folder, "dump.mlir")) for _ in range(3)]
            worst = " | ".join(f"{max(times) * 1000:.0f}" for times in zip(*runs))
            print(f"| {label} | {len(text.splitlines()):,} | {worst} |")
    start = time.perf_counter()
    editor = Editor()
    print(f"\nThe server starts in {(time.perf_counter() - start) * 1000:.0f} ms.")
    editor.quit()


if __name__ == "__main__":
    main()
