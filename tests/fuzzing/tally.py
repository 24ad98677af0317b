"""What a run of the fuzzer has covered and found."""

import re
import time
from collections import Counter, defaultdict
from itertools import groupby
from typing import NamedTuple

from fuzzing.comparing import Failure
from fuzzing.trials import Trial

# What to look for in a kernel's text. Those that all failures of a kind share are the first suspects.
FEATURES = {
    "dots": r"tt\.dot",
    "routed rows": r"%shuffled\d",
    "while loops": r"scf\.while",
    "calls": r"tt\.call",
    "noinline": r"noinline = true",
    "early returns": r"cf\.cond_br",
    "descriptors": r"make_tensor_descriptor",
    "passed descriptors": r"(select|scf\.|tt\.call).*tensordesc",
    "gathers by descriptor": r"descriptor_(gather|scatter)",
    "inline PTX": r"fuzz\.ptx",
    "libdevice": r"extern_elementwise",
    "division": r"divf",
    "sums that round": r"%sum\d",
    "histograms": r"tt\.histogram",
    "gathers": r"tt\.gather",
    "compare-and-swap": r"atomic_cas",
    "volatile loads": r"isVolatile = true",
    "waits": r"%program_\d",
    "num_programs": r"get_num_programs",
    "negative scalars": r"%minus_\d",
    "negative steps": r"step %minus_\d",
    "aliases": r"_from\d",
}
SHOWN = 4


def features(trial):
    return [name for name, pattern in FEATURES.items() if re.search(pattern, trial.text)]


class Finding(NamedTuple):
    seed: int
    target: str
    trial: Trial
    failure: Failure

    @property
    def kind(self):
        family = re.sub(r"[_\d].*", "", self.target)
        return f"{family}: {self.failure.symptom}"

    @property
    def file_name(self):
        return f"{self.seed}-{self.target.replace(':', '-')}.mlir"


class Tally:
    def __init__(self):
        self.started, self.seeds, self.features = time.monotonic(), [], Counter()
        self.outcomes, self.reached, self.kinds = defaultdict(Counter), defaultdict(Counter), defaultdict(list)
        self.seconds = Counter()  # CPU time, by seed and target.

    def add(self, seed, trial, checks):
        """Returns the findings among the outcomes."""
        findings = [Finding(seed, target, trial, o) for target, (o, *_) in checks.items() if isinstance(o, Failure)]
        for finding in findings:
            self.kinds[finding.kind].append(finding)
        for target, (outcome, seconds, reached) in checks.items():
            self.outcomes[target]["FAIL" if isinstance(outcome, Failure) else str(outcome or "agree")] += 1
            self.seconds[seed, target] = seconds
            self.reached[target].update(reached)
        self.features.update(features(trial))
        self.seeds.append(seed)
        return findings

    def smallest(self, kind):
        return sorted(self.kinds[kind], key=lambda finding: len(finding.trial.text))

    def lines(self):
        for kind, findings in sorted(self.kinds.items(), key=lambda item: -len(item[1])):
            shares = Counter(name for finding in findings for name in features(finding.trial))
            yield f"{len(findings)} × {kind}"
            yield "    smallest: " + " ".join(finding.file_name for finding in self.smallest(kind)[:SHOWN])
            yield "    most have: " + ", ".join(
                f"{name} {n}" for name, n in shares.most_common() if 2 * n > len(findings)
            )
        yield "kernels with: " + ", ".join(f"{name} {self.features[name]}" for name in FEATURES)
        slowest = self.seconds.most_common(SHOWN)
        yield "slowest: " + ", ".join(f"{seed} on {target} {seconds:.1f} s" for (seed, target), seconds in slowest)
        for target, counts in sorted(self.outcomes.items()):
            yield f"{target}: " + ", ".join(f"{number} {name}" for name, number in counts.most_common())
            if reached := self.reached[target]:
                yield "    ran with: " + ", ".join(f"{name} {number}" for name, number in reached.most_common())
        elapsed = time.monotonic() - self.started
        yield f"{len(self.seeds)} kernels in {elapsed:.0f} s, {self.seconds.total():.0f} s of CPU time"
        yield f"seeds done: {self._ranges()}"

    def _ranges(self):
        runs = [[seed for _, seed in run] for _, run in groupby(enumerate(sorted(self.seeds)), lambda x: x[1] - x[0])]
        return ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs) or "none"
