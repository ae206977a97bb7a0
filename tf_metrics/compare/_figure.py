"""Draws a comparison: the groups' curves with their bands, and their final scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from tf_metrics import _extras
from tf_metrics._core.text import printable
from tf_metrics.compare._seeds import Band
from tf_metrics.compare._verdict import Group

# Colours and dashes both differ, for colour-blind readers and for print in grey.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_DASHES = "-", "--", "-.", ":"
_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.alpha": 0.3,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "text.parse_math": False,  # A "$" in a tag stays text.
    "text.usetex": False,
}


def check_format(path: Path) -> None:
    known = _extras.require("matplotlib.backend_bases", "cli").FigureCanvasBase.filetypes
    if path.suffix[1:].lower() not in known:
        raise ValueError(f"{path}: expected a figure's ending, such as .pdf, .svg or .png.")


def draw(
    path: Path, tag: str, score: str, groups: Sequence[Group], bands: Mapping[str, Band]
) -> None:
    """`score` is an axis label."""
    import matplotlib
    from matplotlib import figure, ticker

    with matplotlib.rc_context(_STYLE):
        page = figure.Figure(figsize=(7, 2.8), layout="constrained")
        curves, finals = page.subplots(1, 2, width_ratios=[3, 2])
        lines = []
        for index, group in enumerate(groups):
            colour, band = _COLOURS[index % len(_COLOURS)], bands[group["name"]]
            dashes = _DASHES[index % len(_DASHES)]
            marker = "o" if len(band.steps) == 1 else ""
            curves.fill_between(band.steps, band.low, band.high, color=colour, alpha=0.2, lw=0)
            lines += curves.plot(band.steps, band.centre, dashes + marker, color=colour, lw=1.4)
            scores = list(group["scores"].values())
            finals.barh(
                index, group["high"] - group["low"], 0.4, group["low"], color=colour, alpha=0.35
            )
            finals.vlines(group["estimate"], index - 0.2, index + 0.2, color=colour, lw=2)
            finals.plot(scores, [index + 0.32] * len(scores), "o", color=colour, ms=2.5, alpha=0.7)

        names = [printable(group["name"]) for group in groups]
        # Matplotlib leaves out a label that starts with "_", so the text is set afterwards.
        legend = curves.legend(lines, ["-"] * len(lines), frameon=False)
        for text, name, group in zip(legend.get_texts(), names, groups, strict=True):
            counts = bands[group["name"]].counts
            fewest, most = counts[counts > 0].min(initial=counts.max()), counts.max()
            text.set_text(f"{name} (n = {most if fewest == most else f'{fewest} to {most}'})")
        curves.set(xlabel="Step", ylabel=printable(tag))
        curves.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        curves.grid()
        finals.use_sticky_edges = False
        finals.set_yticks(range(len(groups)), names)
        finals.set(xlabel=score, ylim=(len(groups) - 0.4, -0.5))
        finals.grid(axis="x")
        path.parent.mkdir(parents=True, exist_ok=True)
        page.savefig(path, dpi=300)
