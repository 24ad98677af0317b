"""CPU time of the PTX simulator over the corpus, with parsing and all checks.

    python benchmarks/simulator.py DIRECTORY [--arch sm_90] [--every 1]

The compiled kernels are kept in DIRECTORY, so that two versions of the simulator can be timed on the same PTX: run it
again with the other checkout in PYTHONPATH.
"""

import argparse
import json
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support import corpus_cases, triton_oracle

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.runtime.sim import Launcher


def artifacts_of(case: corpus_cases.Case, arch: str, directory: Path) -> Artifacts:
    path = directory / f"{case.name}.{arch}.json"
    if not path.exists():
        compiled = triton_oracle.compile_case(case, arch)
        path.write_text(json.dumps([triton_oracle.with_copies_fenced(compiled.asm["ptx"]), compiled.metadata]))
    ptx, metadata = json.loads(path.read_text())
    return Artifacts({"ptx": ptx}, metadata)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--every", type=int, default=1, help="take only each n-th case")
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    seconds = {}
    for case in corpus_cases.cases()[:: options.every]:
        launcher, arguments = Launcher(artifacts_of(case, options.arch, options.directory)), case.arguments()
        start = time.process_time()
        launcher(case.grid, arguments)
        seconds[case.name] = time.process_time() - start
        case.check(arguments)
    for name in sorted(seconds, key=lambda name: -seconds[name])[:8]:
        print(f"{seconds[name]:7.3f} s  {name}")
    print(f"{sum(seconds.values()):7.3f} s  all {len(seconds)} cases")


if __name__ == "__main__":
    main()
