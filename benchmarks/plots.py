"""Bars of ratios, for the manual."""

from collections.abc import Mapping
from pathlib import Path


def bars(file: Path, title: str, groups: Mapping[str, Mapping[str, float]]) -> None:
    """Save a bar chart with one panel for each group of ratios, and a line at 1."""
    from matplotlib.figure import Figure

    rows = max(map(len, groups.values()))
    figure = Figure(figsize=(2.2 + 2.1 * len(groups), max(2.3, 0.7 + 0.22 * rows)), layout="constrained")
    figure.suptitle(title, fontsize=10)
    same_names = len({tuple(ratios) for ratios in groups.values()}) == 1
    panels = figure.subplots(1, len(groups), sharey=same_names, squeeze=False)[0]
    for axes, (name, ratios) in zip(panels, groups.items(), strict=True):
        colours = [
            "#1f77b4" if label.startswith(("fix", "check")) or name.startswith(("fix", "--")) else "#aaaaaa"
            for label in ratios
        ]
        axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color=colours), fmt=" %.2f", fontsize=8)
        axes.axvline(1, color="black", linewidth=0.6, zorder=0)
        axes.set(xticks=[], xlim=(0, 1.35 * max(ratios.values())), ylim=(len(ratios) - 0.4, -0.6))
        axes.set_title(name, fontsize=9)
        axes.tick_params(labelsize=8, length=0)
        axes.spines[:].set_visible(False)
    figure.savefig(file, dpi=110)
