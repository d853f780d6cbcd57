"""Draws the chart of docs/benchmarks.md from `millpond_bench --json`. Needs matplotlib."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

OURS, THEIRS = "#1f6fb2", "#a3abb3"


def over_traces(cells: list[dict[str, Any]], figure: str) -> dict[str, float]:
    """Each contender's geometric mean. One that failed on any trace is left out."""
    runs: dict[str, list[dict[str, Any]]] = {}
    for cell in cells:
        if cell["suite"] == "traces":
            runs.setdefault(cell["contender"], []).append(cell)
    return {
        name: statistics.geometric_mean(cell["figures"][figure] for cell in each)
        for name, each in runs.items()
        if all(figure in cell["figures"] for cell in each)
    }


def draw_bars(axes: Any, values: dict[str, float], title: str, pattern: str) -> None:
    names = sorted(values, key=values.__getitem__, reverse=True)
    colours = [OURS if name.startswith("millpond") else THEIRS for name in names]
    axes.bar_label(
        axes.barh(names, [values[name] for name in names], color=colours), fmt=pattern, padding=3
    )
    axes.margins(x=0.2)
    axes.set_title(title, loc="left")


def draw_uploads(axes: Any, cells: list[dict[str, Any]]) -> None:
    figures: dict[str, float] = next(
        (cell["figures"] for cell in cells if cell["suite"] == "copies"), {}
    )
    for method, label, colour, line in [
        ("pinned", "cudaMemcpy, pinned", THEIRS, "--"),
        ("pageable", "cudaMemcpy, pageable", THEIRS, "-"),
        ("millpond", "Millpond, pageable", OURS, "-"),
    ]:
        seconds = {
            int(key.split(".")[1]): value
            for key, value in figures.items()
            if key.startswith("to_device.") and key.endswith(f".{method}.seconds")
        }
        rates = sorted((size / 2**20, size / value / 1e9) for size, value in seconds.items())
        axes.plot(
            [size for size, _ in rates],
            [rate for _, rate in rates],
            line,
            color=colour,
            label=label,
        )
    axes.set_xscale("log", base=2)
    axes.set_xlim(1 / 16, 1024)
    axes.set_xticks([1 / 16, 1, 32, 1024], ["64 KiB", "1 MiB", "32 MiB", "1 GiB"])
    axes.set_title("To the device, GB/s", loc="left")
    axes.legend(frameon=False, fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path)
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    cells = results["cells"]

    chart = Figure(figsize=(12, 3.4), layout="constrained")
    time, memory, uploads = chart.subplots(1, 3)
    draw_bars(time, over_traces(cells, "ns_per_pair"), "ns per allocate + free", "%.0f")
    reserved = over_traces(cells, "reserved_over_live")
    # The arena takes half of the GPU, whatever the trace needs.
    reserved.pop("rmm-arena", None)
    draw_bars(memory, reserved, "Reserved / live", "%.3f")
    draw_uploads(uploads, cells)
    for axes in chart.axes:
        axes.spines[["top", "right"]].set_visible(False)
    chart.suptitle(results["conditions"]["device"], fontsize=9, color="#555555", x=0.01, ha="left")
    chart.savefig(options.image, dpi=110)


if __name__ == "__main__":
    main()
