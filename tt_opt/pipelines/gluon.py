"""From what Gluon's front end makes to TTGIR. The author has chosen layouts and schedule, and they stay."""

from tt_opt.pipelines.steps import Step

IMPORT_GLUON = [
    Step("inline"),  # A helper's tensors get their layouts from each of its callers.
    Step("canonicalize"),  # Coalescing has to see constants, and the checks for overflow need no layouts.
    Step("resolve-auto-layouts"),
    Step("expand-gluon-ops", required_for=("ttng.packed_arith", "ttng.tmem_load")),
    Step("cse"),  # Only now: values that look equal may have been meant for different layouts.
    Step("canonicalize"),
    Step("symbol-dce"),
    Step("synchronize-ctas"),  # On the ops that are left.
]

PIPELINE = {"import-gluon": IMPORT_GLUON}
