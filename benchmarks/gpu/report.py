"""The table and the plot of a run."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

HEADING = "| kernel | unit | Triton | tt-opt | library or copy | vs Triton | same options |\n" + "| --- " * 7 + "|"
_COLUMNS = ("Triton", "", "library", "same options")


def speedup(result: dict[str, Any], key: str = "") -> float:
    return result["ms"]["Triton"] / result["ms"][key]


def row_text(name: str, result: dict[str, Any]) -> str:
    def rate(key: str) -> str:
        return f"{result['work'] / result['ms'][key] / 1e9:.4g}" if key in result["ms"] else ""

    ratios = [f"{speedup(result, key):.2f}" if key in result["ms"] else "" for key in ("", "same options")]
    return f"| {' | '.join([name, result['unit'], *map(rate, _COLUMNS[:3]), *ratios])} |"


def variant_rows(workloads: dict[str, Any]) -> list[str]:
    """For each variant: how many times as fast the default is, on the kernels whose code the variant changes."""
    gains: dict[str, dict[str, float]] = {}
    for name, result in workloads.items():
        for key in [key for key in result["ms"] if key not in _COLUMNS]:
            gains.setdefault(key, {})[name] = result["ms"][key] / result["ms"][""]
    rows = ["| variant | kernels changed | the default's speed-up | most | least |", "| --- " * 5 + "|"]
    for key, found in gains.items():
        ends = [f"{found[name]:.2f} ({name})" for name in (max(found, key=found.get), min(found, key=found.get))]
        rows.append(f"| {key} | {len(found)} | {geometric_mean(found.values()):.2f} | {' | '.join(ends)} |")
    return ["", *rows] if gains else []


def print_summary(results: dict[str, Any]) -> str:
    """Returns the whole table."""
    workloads, lines = results["workloads"], []
    for label, key in (("each at its best warps and stages", ""), ("both at Triton's best", "same options")):
        ratios = [speedup(result, key) for result in workloads.values() if key in result["ms"]]
        lines.append(f"Against Triton, {label}: geometric mean {geometric_mean(ratios):.3f}, least {min(ratios):.2f}.")
    lines.append(
        "A launch takes " + ", ".join(f"{us:.1f} µs in {key}" for key, us in results["launch_us"].items()) + "."
    )
    lines.append(f"{results['gpu']}, Triton {results['triton']}.")
    lines += variant_rows(workloads)
    print("\n".join(lines))
    return "\n".join([HEADING, *(row_text(name, result) for name, result in workloads.items()), "", *lines, ""])


def write_plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib import figure, rcParams

    rcParams["svg.fonttype"] = "none"
    workloads = results["workloads"]
    plot = figure.Figure(figsize=(8, 1 + 0.22 * len(workloads)), layout="constrained")
    axes = plot.subplots()
    axes.barh(list(workloads), [speedup(result) for result in workloads.values()], color="#3b7dd8", label="tt-opt")
    libraries = {name: speedup(result, "library") for name, result in workloads.items() if "library" in result["ms"]}
    axes.scatter(libraries.values(), list(libraries), color="black", marker="|", label="cuBLAS, cuDNN or a copy")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xlabel=f"speed relative to Triton {results['triton']} on an {results['gpu']}", ylim=(len(workloads), -1))
    axes.legend(loc="lower right")
    plot.savefig(path, metadata={"Date": None})
