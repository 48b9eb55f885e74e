"""Draws the rows of a report that have peers. Usage: python3 chart.py REPORT.json CHART.svg"""

import json
import sys

import matplotlib

matplotlib.use("svg")
from matplotlib import pyplot

with open(sys.argv[1]) as file:
    report = json.load(file)
rows = [row for row in report["rows"] if len(row["contenders"]) > 1]
pyplot.rcParams.update({"svg.fonttype": "none", "font.size": 9})
heights = [len(row["contenders"]) for row in rows]
figure, axes = pyplot.subplots(
    len(rows), figsize=(8, 0.5 + 0.42 * sum(heights)), height_ratios=heights, layout="constrained", squeeze=False
)
for (panel,), row in zip(axes, rows):
    names, figures = zip(*row["contenders"].items())
    medians = [f["median"] for f in figures]
    spread = [[f["median"] - f["min"] for f in figures], [f["max"] - f["median"] for f in figures]]
    colours = ["#1f6feb" if name == "Warpline" else "#9aa4b2" for name in names]
    bars = panel.barh(names, medians, xerr=spread, color=colours)
    panel.bar_label(bars, [f"{value:.3g} {row['unit']}" for value in medians], padding=4)
    panel.set_title(f"{row['title']} ({row['better']} is better)", loc="left", fontsize=9, weight="bold")
    panel.set(xticks=[], xlim=(0, 1.2 * max(f["max"] for f in figures)))
    panel.invert_yaxis()
    panel.spines[["top", "right", "bottom"]].set_visible(False)
figure.suptitle(f"{report['device']}: medians, with the least and greatest round", fontsize=10)
figure.savefig(sys.argv[2], metadata={"Date": None})
