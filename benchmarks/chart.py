"""Draws docs/peers.svg from the first table of docs/benchmarks.md."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
QUICKER, SLOWER, INK = "#2a7f62", "#c2703d", "#24292f"

if __name__ == "__main__":
    lines = (DOCS / "benchmarks.md").read_text().partition("| work |")[2].partition("\n\n")[0].splitlines()[2:]
    cells = [[cell.strip(" *") for cell in line.replace("`", "").split("|")[1:-1]] for line in lines]
    rows = [(work, peer, float(ratio)) for work, peer, _, _, ratio, target in cells if target]

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "peers", "font.size": 9, "text.color": INK})
    figure = Figure(figsize=(8.6, 0.42 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    for place, (work, peer, ratio) in enumerate(rows):
        axes.barh(place, ratio - 1, left=1, height=0.55, color=QUICKER if ratio <= 1 else SLOWER)
        axes.text(max(ratio, 1) * 1.08, place, f"{ratio:g} ×", va="center")
        label = {"transform": axes.get_yaxis_transform(), "ha": "right"}
        axes.text(-0.01, place, work, va="bottom", **label)
        axes.text(-0.01, place + 0.06, f"beside {peer}", va="top", size=7.5, color="#656d76", **label)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.set(xscale="log", xlim=(0.01, 12), ylim=(len(rows) - 0.4, -0.6), yticks=[])
    axes.set_xticks([0.01, 0.1, 1, 10], ["0.01 ×", "0.1 ×", "the same", "10 ×"])
    axes.minorticks_off()
    axes.set_title("Our time ÷ theirs. To the left is quicker.", loc="left")
    axes.spines[["left", "right", "top"]].set_visible(False)
    figure.savefig(DOCS / "peers.svg", metadata={"Date": None, "Creator": None})
