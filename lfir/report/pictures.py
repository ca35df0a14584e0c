"""Draws the report's pictures with Matplotlib, as SVG in which text stays text."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lfir.logic.packed import Array
from lfir.report.curves import Curve, Map

P = ParamSpec("P")
_BLUE, _ORANGE, _GREY = "#1f62b0", "#b4500f", "#5a6675"
_SIZE = (4.4, 2.9)
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "lfir",
    "text.parse_math": False,  # A user's "$" is a dollar.
    "text.usetex": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
}


def _svg(draw: Callable[P, Figure]) -> Callable[P, Markup]:
    """Turns a function's figure into an element for a page. Matplotlib escapes its text."""

    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> Markup:
        file = io.StringIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About glyphs that only the browser's fonts have.
            metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            draw(*args, **kwargs).savefig(file, format="svg", metadata=metadata)
        text = file.getvalue()
        return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"', "", text[text.index("<svg") :], count=2))

    return drawn


def _axes(size: tuple[float, float] = _SIZE) -> tuple[Figure, Any]:
    figure = Figure(size, layout="constrained")
    return figure, figure.add_subplot()


def _wrapped(text: str, width: int = 50) -> str:
    return textwrap.fill(text, width, max_lines=2)


@_svg
def along(curve: Curve) -> Figure:
    """The rules' chance or mean along one quantity, and what was observed."""
    figure, axes = _axes()
    points = curve.points
    xs = np.arange(len(points)) if curve.categorical else [point.x for point in points]
    predicted = [point.cell.predicted for point in points]
    if curve.categorical:
        axes.bar(xs, predicted, 0.6, color=_BLUE, alpha=0.5, label="predicted")
        axes.set_xticks(xs, [_wrapped(point.label, 48 // len(points)) for point in points])
    else:
        axes.plot(xs, predicted, color=_BLUE, label="predicted")
    if curve.alone:
        axes.plot(*zip(*curve.alone, strict=True), "--", color=_GREY, label="if only this changed")
    observed = np.array([point.cell.observed for point in points], float)
    axes.plot(xs, observed, "o", color=_ORANGE, markersize=4, label="observed", clip_on=False)
    ends = np.array([point.cell.interval or (np.nan, np.nan) for point in points])
    axes.vlines(xs, *ends.T, color=_ORANGE, linewidth=1.2)
    axes.set(xlabel=_wrapped(curve.along))
    if curve.of_amount:
        low, high = np.array([point.cell.middle for point in points]).T
        axes.vlines(xs, low, high, color=_ORANGE, alpha=0.2, linewidth=6)
        axes.set(ylabel=_wrapped(curve.what, 32))
    else:
        axes.set(ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1, handlelength=1.5)
    return figure


@_svg
def over(grid: Map) -> Figure:
    """The rules' chance over two quantities, with the observed rate in brackets."""
    figure, axes = _axes()
    chances = np.array([[x.predicted if x else np.nan for x in row] for row in grid.cells])
    top = 1.8 * np.nanmax(chances)  # Light enough for dark text.
    axes.pcolormesh(chances, cmap="Blues", vmin=0, vmax=top, edgecolors="white")
    for (row, column), _ in np.ndenumerate(chances):
        if cell := grid.cells[row][column]:
            seen = "" if cell.observed is None else f"\n({cell.observed:.0%})"
            text = f"{cell.predicted:.0%}{seen}"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center")
    for axis, labels, quantity, width in zip(
        (axes.xaxis, axes.yaxis), grid.labels, grid.axes, (50, 32), strict=True
    ):
        axis.set_ticks(np.arange(len(labels)) + 0.5, [_wrapped(label, 9) for label in labels])
        axis.set_label_text(_wrapped(quantity.name, width))
    return figure


def _rows(labels: Sequence[str]) -> tuple[Figure, Any]:
    """Axes with a row for each label, from the top, and a line at 0."""
    texts = [_wrapped(label, 40) for label in labels]
    tall = 0.32 if any("\n" in text for text in texts) else 0.2
    figure, axes = _axes((6.2, 0.7 + tall * len(texts)))
    axes.set_yticks(range(len(texts)), texts, fontsize=8)
    axes.set_ylim(len(texts) - 0.5, -0.5)
    axes.axvline(0, color=_GREY, linewidth=0.8)
    return figure, axes


@_svg
def forest(
    labels: Sequence[str], ends: Array, what: str, rates: bool, filled: Sequence[bool] = ()
) -> Figure:
    """Estimates with their intervals, as rows of `ends` (N, 3). A dot is hollow unless `filled`."""
    figure, axes = _rows(labels)
    rows = np.arange(len(labels))
    axes.hlines(rows, ends[:, 1], ends[:, 2], color=_BLUE)
    faces = [_BLUE if x else "white" for x in filled] or _BLUE
    axes.scatter(ends[:, 0], rows, 22, faces, edgecolors=_BLUE, zorder=3, clip_on=False)
    reach = 1.1 * max(3 * np.nanmedian(abs(ends)), np.nanmax(abs(ends[:, 0])))
    left, right = axes.get_xlim()  # One vast interval would hide all the others.
    axes.set(xlabel=_wrapped(what), xlim=(max(left, -2 * reach), min(right, 2 * reach)))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    if rates:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


@_svg
def spreads(rules: Sequence[tuple[str, float, float, float]]) -> Figure:
    """One and two standard deviations around each mean weight; see `People.spreads`."""
    figure, axes = _rows([text for text, *_ in rules])
    mean, spread, size = np.array([numbers for _, *numbers in rules]).T
    rows = np.arange(len(rules))
    for reach, width in ((2, 1), (1, 5)):
        ends = (mean - reach * spread) * size, (mean + reach * spread) * size
        axes.hlines(rows, *ends, color=_BLUE, alpha=0.5, linewidth=width)
    axes.plot(mean * size, rows, "o", color=_BLUE, markersize=4)
    axes.set(xlabel="weight, at the rule's typical value")
    return figure


@_svg
def line(points: Sequence[tuple[float, ...]], labels: tuple[str, str], rates: bool) -> Figure:
    """With `rates`, both axes are shares and the diagonal is drawn; otherwise x counts things.

    A point of rates also has the ends of its interval.
    """
    figure, axes = _axes()
    xs, ys, *ends = zip(*points, strict=True)
    axes.plot(xs, ys, "o-", color=_BLUE, markersize=4)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    if rates:
        axes.vlines(xs, *ends, color=_BLUE, linewidth=1.2)
        axes.axline((0, 0), slope=1, color=_GREY, linestyle="--", linewidth=0.8)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
