"""The report's sections that rest on pictures: curves, people and columns."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from lfir.choice.kinds import Kinds
from lfir.data.demonstrations import Demonstrations
from lfir.data.episodes import FEWEST
from lfir.data.task import Task
from lfir.errors import InputError
from lfir.logic.printing import number_text
from lfir.model import Model
from lfir.report import pictures
from lfir.report.columns import ColumnEffects
from lfir.report.curves import Curve, Curves, Map
from lfir.report.estimates import shares_in
from lfir.report.evidence import HIDDEN
from lfir.report.people import describe_people
from lfir.report.wording import action_words
from lfir.search.effects import round_amount
from lfir.search.findings import Conclusion

_MOST_REFITS = 60  # Columns times decisions.
_MOST_ACTIONS = 12
_MOST_PANELS = 3

Figure = dict[str, Any]
"""A `title`, an `svg`, and its numbers as `rows`, the first of which is the header."""


def rate_text(value: float | None) -> str:
    return HIDDEN if value is None else f"{value:.1%}"


def curve_figure(curve: Curve) -> Figure:
    number = "{:.3g}".format if curve.of_amount else rate_text
    rows = [[curve.along, "Predicted", "Observed", "95% interval"]]
    for label, _, cell in curve.points:
        doubt = " to ".join(map(number, cell.interval)) if cell.interval else HIDDEN
        rows.append([label, number(cell.predicted), number(cell.observed), doubt])
    what = f"The mean {curve.what}" if curve.of_amount else f"The rate of {curve.what}"
    return {"title": f"{what}, by {curve.along}", "svg": pictures.along(curve), "rows": rows}


def _map_figure(grid: Map) -> Figure:
    rows = [[*(axis.name for axis in grid.axes), "Predicted", "Observed"]]
    for up, row in zip(grid.labels[1], grid.cells, strict=True):
        cells = zip(grid.labels[0], row, strict=True)
        rows += [[across, up, *map(rate_text, cell[:2])] for across, cell in cells if cell]
    title = f"The rate of {action_words(grid.axes[0].action)}: predicted (observed)"
    return {"title": title, "svg": pictures.over(grid), "rows": rows}


def curve_figures(curves: Curves) -> list[Figure]:
    grid = curves.map()
    return [*map(curve_figure, curves.curves()), *([_map_figure(grid)] if grid else ())]


def people_section(conclusion: Conclusion, task: Task, sample: Demonstrations) -> dict[str, Any]:
    """Empty if all are alike. It tells of no kind or trait that only a few groups have."""
    people, population = describe_people(conclusion), conclusion.model.population
    if people is None:
        return {}
    groups = len(np.unique(task.seen.group))
    shown = [x for x in people.portraits if groups * (x.share if people.kinds else 1) >= FEWEST]
    rows = [["Rule", "Mean weight", "Standard deviation between people"]]
    rows += [[text, f"{mean:+.3g}", f"{spread:.2g}"] for text, mean, spread, _ in people.spreads]
    title = "Each weight: its mean, and where two in three people and nearly all of them lie"
    found: dict[str, Any] = {
        "figures": [{"title": title, "svg": pictures.spreads(people.spreads), "rows": rows}],
        "kinds": people.kinds,
        "ranges": people.ranges,
        "hidden": len(people.portraits) - len(shown),
        "headers": ["Rule", *(portrait.name for portrait in shown)],
        "rows": [
            [text, *(f"{portrait.numbers[index]:+.3g}" for portrait in shown)]
            for index, text in enumerate(people.differing * bool(shown))
        ],
    }
    if isinstance(population, Kinds):
        shares = shares_in(conclusion.model, sample)
        ends = shares[["estimate", "low", "high"]].to_numpy()
        rows = [["Kind", "Share", "95% interval"]]
        for name, (share, low, high) in zip(shares.index, ends, strict=True):
            rows.append([name, f"{share:.0%}", f"{low:.0%} to {high:.0%}"])
        svg = pictures.forest([*shares.index], ends, "share of people", rates=True)
        found["figures"].insert(0, {"title": "How common each kind is", "svg": svg, "rows": rows})
        found["named"] = bool(population.names)
    return found


def column_table(
    model: Model, task: Task, sample: Demonstrations, forbidden: Collection[str]
) -> pd.DataFrame | None:
    """`Model.effect` of each column that is not forbidden, those with rules first, if any."""
    widest = max(len(made.options.actions) for made in sample.decisions)
    if not task.known_before or widest > _MOST_ACTIONS or task.simulation:
        return None
    read = {name for rule in model.rules for x in rule.rule.terms for name in x.present_names}
    hidden = {*forbidden} - read  # The user may have pinned a rule on one.
    effects = ColumnEffects(model, sample, hidden, FEWEST, exact=False)
    names = sorted((x for x in task.known_before if x not in hidden), key=lambda x: x not in read)
    parts = {}
    for name in names[: max(_MOST_REFITS // len(sample.decisions), 1)]:
        try:
            parts[name] = effects.of(name).reset_index().assign(has_rule=name in read)
        except InputError:  # It is constant, or too few groups have its values.
            continue
    return pd.concat(parts, names=["column"]).droplevel(1) if parts else None


def columns_section(table: pd.DataFrame, model: Model, sample: Demonstrations) -> list[Figure]:
    """For a few actions, each column's mean change. That of a number is for a round amount."""
    found = []
    for action, rows in table.groupby("action", sort=False):
        ends = rows[["mean_change", "mean_low", "mean_high"]].to_numpy(float, copy=True)
        labels = []
        for index, (name, change) in enumerate(rows.change.items()):
            if name in model.schema.signature.numbers:
                amount = round_amount(sample.states.numbers(name))
                ends[index] *= amount
                change = f"{number_text(amount)} more"
            labels.append(f"{name}: {change}".removesuffix(": yes, against no"))
        rates = action not in model.graded
        number = (lambda x: f"{100 * x:+.1f}") if rates else "{:+.3g}".format
        what = f"the chance of {action_words(action)}" if rates else f"the mean {action}"
        numbers = [["Column", "Points" if rates else "Change", "95% interval", "Has a rule"]]
        for label, (change, low, high), ruled in zip(labels, ends, rows.has_rule, strict=True):
            numbers.append(
                [label, number(change), f"{number(low)} to {number(high)}", ("no", "yes")[ruled]]
            )
        svg = pictures.forest(labels, ends, f"change in {what}", rates, rows.has_rule.tolist())
        found.append({"title": f"What each column does to {what}", "svg": svg, "rows": numbers})
        pair = len(sample.decisions) == 1 and len(sample.decisions[0].options.actions) == 2
        if len(found) == (1 if pair else _MOST_PANELS):  # The second would mirror the first.
            break
    return found


def as_files(sections: dict[str, list[Figure]]) -> dict[str, str]:
    """By its file's name, each picture as an SVG document."""
    namespaces = Markup(
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    )
    return {
        f"{name}_{number}.svg": str(namespaces + figure["svg"][len("<svg") :])
        for name, figures in sections.items()
        for number, figure in enumerate(figures, 1)
    }
