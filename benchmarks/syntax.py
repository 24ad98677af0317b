"""How fast IR is parsed, verified and printed, and how soon tt-opt starts. Prints the table in docs/ir.md."""

import json
import re
import resource
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

KERNELS = sorted((Path(__file__).parent.parent / "tests/corpus/cases").glob("*/kernel.ttir"))
RUNS = 5
MEASURE = """
import json, resource, sys, time
from tt_opt.syntax import parse, print_module
texts = [open(path).read() for path in sys.argv[1:]]
parse("module {}")
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
for text in texts:
    print_module(parse(text))
seconds, grown = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
print(json.dumps([seconds, grown / 1024, sum(text.count("\\n") for text in texts)]))
"""


def joined(lines: int, *, locations: bool) -> str:
    """The corpus's kernels in one module, over and over under new names."""
    from tt_opt.syntax import parse, print_module

    texts = [path.read_text() for path in KERNELS]
    body: list[str] = []
    aliases: list[str] = []
    for number, text in enumerate(cycle(texts if locations else [print_module(parse(text)) for text in texts])):
        for line in re.sub(r"(#loc|@)(?!%)", rf"\1k{number}_", text).splitlines():
            if not line.startswith(("module", "}")):
                (aliases if line.startswith("#") else body).append(line)
        if len(body) + len(aliases) >= lines:
            break
    return "\n".join(["module {", *body, "}", *aliases, ""])


def report(label: str, paths: list[Path]) -> None:
    command = [sys.executable, "-c", MEASURE, *map(str, paths)]
    seconds, megabytes, lines = min(json.loads(subprocess.check_output(command)) for _ in range(RUNS))
    print(f"| {label} | {lines:,} | {lines / seconds:,.0f} | {megabytes:.0f} |")


def cpu_seconds(*arguments: str) -> float:
    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(2 * RUNS))


def main() -> None:
    print("| input | lines | lines/s | added MiB |\n| --- | ---: | ---: | ---: |")
    report(f"the corpus's {len(KERNELS)} files, one by one", KERNELS)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "joined.ttir"
        for locations in (True, False):
            for lines in (10_000, 100_000):
                path.write_text(joined(lines, locations=locations))
                report(f"its kernels in one file, {'with' if locations else 'without'} locations", [path])
    small = next(path for path in KERNELS if path.parent.name == "vector_add")
    ours = cpu_seconds("-c", "from tt_opt.cli.opt import main; main()", str(small))
    floor = cpu_seconds("-c", "import click, lark")
    print(f"\ntt-opt on a small file: {ours * 1000:.0f} ms, {ours / floor:.1f} times `import click, lark`")


if __name__ == "__main__":
    main()
