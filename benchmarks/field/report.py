"""The tables of a run. A row is one launch; it holds the kernel's TTIR too, so that it can be studied with no GPU."""

from statistics import geometric_mean
from typing import Any

Row = dict[str, Any]

LARGEST_ERROR = 0.02  # Of the result's norm. Both compilers sum bf16 and tf32 products, each in its own order.
SHORTEST_US = 10  # Shorter launches time the events around them.


def is_right(row: Row) -> bool:
    return "failure" not in row and row.get("error", 0) <= LARGEST_ERROR


def faults(rows: list[Row]) -> list[str]:
    wrong = [row for row in rows if not is_right(row)]
    return [f"{row['step']} {row['kernel']}: {row.get('failure') or 'off by ' + str(row['error'])}" for row in wrong]


def _line(label: str, rows: list[Row]) -> str:
    ratios = [row["triton_us"] / row["ours_us"] for row in rows]
    faster = [min(row["triton_us"], row["newer_us"]) / row["ours_us"] for row in rows if "newer_us" in row]
    against_both = f"{geometric_mean(faster):.3f} ({len(faster)})" if faster else ""
    of_copy = geometric_mean(row["copy_us"] / row["ours_us"] for row in rows)
    spread = f"{geometric_mean(ratios):.3f} | {min(ratios):.2f} | {max(ratios):.2f}"
    return f"| {label} | {len(rows)} | {spread} | {against_both} | {of_copy:.2f} |"


def summary(rows: list[Row]) -> str:
    wholes = {row["step"]: row["whole_step_us"] for row in rows if "whole_step_us" in row}
    rows = [row for row in rows if is_right(row) and row.get("triton_us", 0) >= SHORTEST_US]
    groups: dict[str, list[Row]] = {}
    for column in ("step", "origin"):
        for row in sorted(rows, key=lambda row: row[column]):
            groups.setdefault(row[column], []).append(row)
    groups["without a dot"] = plain = [row for row in rows if not row["dot"]]
    groups["without a dot, tuning jobs"] = [row for row in plain if not row["set_aside"]]
    groups["without a dot, jobs set aside"] = [row for row in plain if row["set_aside"]]
    groups["with a dot"] = dots = [row for row in rows if row["dot"]]
    groups["with a dot, tuning jobs"] = [row for row in dots if not row["set_aside"]]
    groups["with a dot, jobs set aside"] = [row for row in dots if row["set_aside"]]
    attention = [row for row in dots if row["origin"] == "flex"]
    groups["FlexAttention, forward"] = [row for row in attention if "backward" not in row["kernel"]]
    groups["FlexAttention, backward"] = [row for row in attention if "backward" in row["kernel"]]
    groups["all"] = rows
    header = "| | launches | geometric mean | least | most | against the faster Triton | of a copy's speed |"
    lines = [header, "| --- " + "| ---: " * 6 + "|", *(_line(label, group) for label, group in groups.items() if group)]
    lines += ["", "| whole step | Triton, µs | tt-opt, µs | ratio |", "| --- " + "| ---: " * 3 + "|"]
    for step, times in wholes.items():
        lines.append(
            f"| {step} | {times['triton']:.0f} | {times['ours']:.0f} | {times['triton'] / times['ours']:.3f} |"
        )
    return "\n".join(lines) + "\n"
