"""Times other people's work on the CPU: through tt-opt, through Inductor's C++, and in eager PyTorch.

python benchmarks/cpu/field/run.py [NAME | graph | model | operator …] [--threads N] [--set-aside] [--rows FILE]

A run in parts appends to one FILE; the summary is of all its rows. Inductor's builds stay in TORCHINDUCTOR_CACHE_DIR.
"""

import argparse
import json
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, quantiles
from typing import NamedTuple

OURS = "tt-opt"
PEERS = {"graph": ["C++", "eager"], "model": ["C++", "eager"], "operator": ["eager"]}
_ROUNDS = 11
_SETTLE_SECONDS = 0.02  # For the last contestant's threads to stop spinning.
_ERROR_FLOOR, _ERROR_RATIO = 1e-6, 4  # Our error may be that many times the peers' greatest, or the floor.


class Row(NamedTuple):
    name: str
    kind: str
    set_aside: bool
    threads: int
    seconds: dict[str, float]
    errors: dict[str, float]

    @property
    def ratio(self) -> float:
        """A graph is set against Inductor's C++, and the rest against their fastest peer."""
        peers = ["C++"] if self.kind == "graph" else PEERS[self.kind]
        return min(self.seconds[peer] for peer in peers) / self.seconds[OURS]

    def __str__(self) -> str:
        times = [f"{1e3 * self.seconds[who]:.3g}" if who in self.seconds else "" for who in (OURS, "C++", "eager")]
        errors = f"{self.errors[OURS]:.0e} / {self.errors[PEERS[self.kind][0]]:.0e}"
        return f"| {self.name}{'*' * self.set_aside} | {' | '.join(times)} | {self.ratio:.2f} | {errors} |"


def measure(name: str, ours: ProcessPoolExecutor, theirs: ProcessPoolExecutor, threads: int, seconds: float) -> Row:
    """The contestants take turns, and each one's lower quartile counts: other jobs can only add time."""
    from cases import CASES
    from contestants import prepare, turn

    kind = CASES[name].kind
    builds = ours.submit(prepare, name, [OURS]), theirs.submit(prepare, name, PEERS[kind])
    errors = builds[0].result() | builds[1].result()
    if not errors[OURS] <= max(_ERROR_FLOOR, *(_ERROR_RATIO * errors[peer] for peer in PEERS[kind])):
        raise SystemExit(f"{name} gives a wrong result; the errors are {errors}")
    turns: dict[str, list[float]] = {who: [] for who in errors}
    for _ in range(_ROUNDS):
        for who, times in turns.items():
            time.sleep(_SETTLE_SECONDS)
            process = ours if who == OURS else theirs
            times.append(process.submit(turn, who, seconds / _ROUNDS).result())
    typical = {who: quantiles(times)[0] for who, times in turns.items()}
    return Row(name, kind, CASES[name].set_aside, threads, typical, errors)


def summary(rows: list[Row]) -> list[str]:
    groups: dict[str, list[Row]] = {}
    for row in {(row.name, row.threads): row for row in rows}.values():
        groups.setdefault(f"{row.kind}s, {row.threads} threads", []).append(row)
        if row.set_aside:
            groups.setdefault(f"{row.kind}s set aside, {row.threads} threads", []).append(row)
    return [
        f"{len(group)} {title}: geometric mean {geometric_mean(row.ratio for row in group):.2f}, "
        + "least {:.2f} ({})".format(*min((row.ratio, row.name) for row in group))
        for title, group in sorted(groups.items())
    ]


def processor() -> str:
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    return ", ".join(f"{key} {value}" for key, value in facts.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of cases, or of their kinds")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.25, help="for each contestant on each case")
    parser.add_argument("--set-aside", action="store_true", help="also run the cases that are kept from tuning")
    parser.add_argument("--bind", action="store_true", help="pin everybody's threads to cores, on a busy machine")
    parser.add_argument("--rows", type=Path, help="a file of JSON lines, to which the figures are added")
    flags = parser.parse_args()
    os.environ.update(dict.fromkeys(("TT_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(flags.threads)))
    import torch
    from cases import CASES
    from contestants import start

    if flags.bind:  # Only now, or PyTorch would pin this process, and with it the two that it starts.
        os.environ["OMP_PROC_BIND"] = "true"
    if unknown := set(flags.names) - {*CASES, *PEERS}:
        parser.error(f"there is no case {', '.join(unknown)}; the cases are {', '.join(CASES)}")
    chosen = [name for name, case in CASES.items() if not flags.names or {name, case.kind} & {*flags.names}]
    rows = []
    print(f"{processor()}; {flags.threads} threads; PyTorch {torch.__version__}")
    print("| case | tt-opt, ms | C++ | eager | ratio | our error / the peer's |\n" + "| --- " * 6 + "|")
    ours, theirs = (ProcessPoolExecutor(1, get_context("spawn"), start, (is_ours,)) for is_ours in (True, False))
    with ours, theirs:
        for name in [name for name in chosen if flags.set_aside or not CASES[name].set_aside]:
            rows.append(measure(name, ours, theirs, flags.threads, flags.seconds))
            print(rows[-1], flush=True)
            if flags.rows:
                with flags.rows.open("a") as file:
                    print(json.dumps(rows[-1]._asdict()), file=file)
    if flags.rows:
        rows = [Row(**json.loads(line)) for line in flags.rows.read_text().splitlines()]
    print("\n".join(summary(rows)))


if __name__ == "__main__":
    main()
