"""The benchmark's ratios as a bar chart."""

from pathlib import Path

import numpy as np


def draw(ratios: dict[str, dict[int, float]], path: Path) -> None:
    """`ratios` has, for each model, the ratio at each number of threads."""
    import matplotlib
    from matplotlib.figure import Figure

    counts = list(next(iter(ratios.values())))
    figure = Figure(figsize=(7, 1.2 + 0.18 * len(counts) * len(ratios)), layout="constrained")
    axes, places, height = figure.subplots(), np.arange(len(ratios)), 0.8 / len(counts)
    for position, threads in enumerate(counts):
        lengths = [row[threads] for row in ratios.values()]
        label = f"{threads} thread" + "s" * (threads > 1)
        bars = axes.barh(places + position * height, lengths, height, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.set_yticks(places + (0.8 - height) / 2, list(ratios))
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("Time over the faster of ONNX Runtime and OpenVINO")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(counts), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "stepwell"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
