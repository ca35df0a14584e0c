"""An action's chance, or a mean amount, along the quantities that matter most.

Each bin holds 10 groups or more.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from lfir.choice.forecasts import forecasts, ordered
from lfir.choice.intervals import mean_interval
from lfir.data.demonstrations import Demonstrations, total
from lfir.data.episodes import FEWEST, draw_whole
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.curves import Axis
from lfir.logic.formula import Action, Ramp, Rule
from lfir.logic.packed import Array
from lfir.logic.printing import number_text
from lfir.model import Model
from lfir.report.evidence import HIDDEN, rate
from lfir.report.wording import action_words
from lfir.search.effects import decision_of

_MOST_CURVES = 4
_BINS = (10, 6, 4, 3)  # Fewer, while over a quarter of the observed rates would be hidden.
_MAP_BINS = 4
_MOST_VALUES = 8
_ALONE_STEPS = 3000
_ALONE_POINTS = 12


class Cell(NamedTuple):
    """The rules' mean chance of some options, and their observed rate unless it is hidden.

    For an amount or levels, both are its means, and `middle` holds the observed 10th and 90th
    percentiles. `interval` is the observed rate's or mean's, over groups.
    """

    predicted: float
    observed: float | None
    interval: tuple[float, float] | None = None
    middle: tuple[float, float] | None = None


def cell_of(predicted: Array, observed: Array, step: Array, data: Demonstrations) -> Cell | None:
    """From some cases (n,) and their steps. Observed rates are booleans. None for a few groups."""
    group, weight = data.group[step], data.weight[step]
    if len(np.unique(group)) < FEWEST:
        return None
    expected = float(np.average(predicted, weights=weight))
    mean, low, high = mean_interval(observed, weight, group)
    if observed.dtype != bool:
        tenth, last_tenth = np.quantile(observed, [0.1, 0.9]).tolist()
        return Cell(expected, mean, (low, high), (tenth, last_tenth))
    if rate(observed, group) == HIDDEN:
        return Cell(expected, None)
    return Cell(expected, mean, (max(low, 0.0), min(high, 1.0)))


class Point(NamedTuple):
    """A category or a range of values, whose mean is `x`."""

    label: str
    x: float
    cell: Cell


class Curve(NamedTuple):
    """`what` is an action or an amount, and `along` the quantity by which its cases are binned.

    `alone` gives the mean prediction if every step had some value, and all else stayed.
    """

    along: str
    what: str
    points: list[Point]
    categorical: bool
    alone: list[tuple[float, float]]
    of_amount: bool


class Map(NamedTuple):
    """`cells[row][column]`, with the first axis across and the second up."""

    axes: tuple[Axis, Axis]
    labels: tuple[list[str], list[str]]
    cells: list[list[Cell | None]]


class Curves:
    """Bins some steps by the quantities that a model's rules read.

    Args:
        model: The rules.
        data: The steps.
        importance: How much each rule matters.
    """

    def __init__(
        self, model: Model, data: Demonstrations, importance: Mapping[Rule, float]
    ) -> None:
        self.model = model
        self.data = data
        self.policy = model.log_policy(data)
        self._graded = {k: x for made in data.decisions for k, x in made.options.graded.items()}
        self._means = {
            name: (forecast.mean(), taken)
            for made, log_policy in zip(data.decisions, self.policy, strict=True)
            for name, (forecast, taken) in ordered(made, log_policy, data.states).items()
        }
        self._cuts: dict[Axis, set[float]] = {}
        weights = defaultdict[Axis, float](float)
        for rule in (weighted.rule for weighted in model.rules):
            found = self._axes(rule)
            for axis, cuts in found.items():
                self._cuts.setdefault(axis, set()).update(cuts)
                weights[axis] += max(importance.get(rule, 0), 1e-9) / len(found)
        self.axes = sorted(weights, key=lambda axis: -weights[axis])

    def _axes(self, rule: Rule) -> dict[Axis, list[float]]:
        found: dict[Axis, list[float]] = {}
        slots = set(range(rule.action.arity))
        if rule.action in self._graded:  # All the heads of an amount meet in one picture.
            rule = rule._replace(action=Action(self._graded[rule.action]))
        if scale := rule.scale:
            ends = [scale.start, scale.end] if isinstance(scale, Ramp) else []
            found[Axis(rule.action, scale.quantity, scale.args)] = ends
        quantified = any(isinstance(node, f.Quantified) for node in f.walk(rule.body))
        for test, args, _ in () if quantified else f.literals(rule.body):
            if isinstance(test, p.Compare) and slots >= set(args):
                found.setdefault(Axis(rule.action, test.quantity, args), []).append(test.value)
            elif isinstance(test, p.Category):
                found[Axis(rule.action, test.column, args)] = []
            elif isinstance(test, p.Fact) and test.name in self.data.states.columns:
                found[Axis(rule.action, p.Column(test.name, bool(args)), args)] = []
        return found

    def _options(self, axis: Axis) -> tuple[int, Array]:
        """The decision, and the action's options at the steps where something was decided."""
        number = decision_of(Rule(axis.action), self.data)
        options = self.data.decisions[number].options
        where = options.groundings[axis.action].where
        where = options.starts[:-1] if axis.action in self._graded else where
        return number, where[self.data.weight[options.step[where]] > 0]

    def _values(self, axis: Axis) -> Array:
        number, where = self._options(axis)
        options = self.data.decisions[number].options
        objects = options.objects(where)
        return self.data.states.values_at(axis.quantity, axis.args, options.step[where], objects)

    def _cell(self, axis: Axis, inside: Array) -> Cell | None:
        number, where = self._options(axis)
        decision = self.data.decisions[number]
        where = where[inside]
        step = decision.options.step[where]
        if axis.action in self._graded:
            mean, taken = self._means[axis.action.name]
            return cell_of(mean[step], taken[step], step, self.data)
        chances = np.exp(self.policy[number][where])
        return cell_of(chances, decision.chosen[step] == where, step, self.data)

    def _bins(self, axis: Axis, most: int) -> dict[str, Array]:
        """By its label, which options fall in each bin. Edges are round, or the rules' own."""
        values = self._values(axis)
        known = values[~np.isnan(values)]
        distinct, counts = np.unique(known, return_counts=True)
        if labels := self.data.states.labels(axis.quantity):
            common = distinct[np.argsort(-counts, kind="stable")[: min(most, _MOST_VALUES)]]
            return {labels.names[int(code)]: values == code for code in np.sort(common)}
        facts = self.model.schema.signature.facts
        if isinstance(axis.quantity, p.Column) and axis.quantity.name in facts:
            return {"no": values == 0, "yes": values == 1}
        if len(distinct) <= most:
            return {number_text(float(f"{x:.6g}")): values == x for x in distinct}
        digits = 1 - int(np.floor(np.log10(np.ptp(np.quantile(known, [0.05, 0.95])) or 1.0)))
        edges = np.quantile(known, np.arange(1, most) / most).round(digits)
        for cut in sorted(self._cuts[axis]):  # A step shows best at a bin's edge.
            edges[np.abs(edges - cut).argmin()] = cut
        edges = np.unique(edges[(edges >= known.min()) & (edges < known.max())])
        texts = [*map(number_text, edges)]
        if not texts:
            return {}
        middle = [f"{a} to {b}" for a, b in pairwise(texts)]
        names = [f"up to {texts[0]}", *middle, f"above {texts[-1]}"]
        index = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
        return {name: index == number for number, name in enumerate(names)}

    def curves(self) -> list[Curve]:
        found: list[Curve] = []
        for axis in self.axes[: 2 * _MOST_CURVES]:
            values = self._values(axis)
            labelled = bool(self.data.states.labels(axis.quantity))
            for most in _BINS:
                points = [
                    Point(label, float(values[inside].mean()), cell)
                    for label, inside in self._bins(axis, most).items()
                    if (cell := self._cell(axis, inside))
                ]
                hidden = sum(point.cell.observed is None for point in points)
                if labelled or (len(points) > 1 and 4 * hidden <= len(points)):
                    break
            if len(points) > 1 and len(found) < _MOST_CURVES:
                categorical = labelled or len(points) == 2
                alone = [] if categorical else self._alone(axis, points)
                names = axis.name, action_words(axis.action)
                found.append(Curve(*names, points, categorical, alone, axis.action in self._graded))
        return found

    def _alone(self, axis: Axis, points: Sequence[Point]) -> list[tuple[float, float]]:
        """All of a column's rules as one curve.

        Where people differ, each person's own chance is moved by the mean weights. The chance at
        the mean weights alone would be that of nobody in particular, and not the mean chance.
        """
        if not isinstance(axis.quantity, p.Column) or axis.args:
            return []
        steps = draw_whole(self.data.episode, _ALONE_STEPS)
        data = self.data.take(steps)
        number = decision_of(Rule(axis.action), data)
        options = data.decisions[number].options
        where, step, *_ = options.groundings[axis.action]
        if not data.weight[step].any():
            return []
        actual = self.policy[number][self.data.decisions[number].options.indices(steps)]
        personal = actual - total(self.model.rules, data.states, options)
        low, high = points[0].x, points[-1].x
        cuts = [x for cut in self._cuts[axis] for x in (cut, cut + (high - low) / 1000)]
        grid = sorted(
            {*np.linspace(low, high, _ALONE_POINTS), *(x for x in cuts if low < x < high)}
        )
        found = []
        for value in grid:
            columns = {**data.states.columns, axis.quantity.name: np.full(len(data), value)}
            scores = total(self.model.rules, replace(data.states, columns=columns), options)
            log_policy = options.log_policy(scores + personal)
            if axis.action in self._graded:
                mean = forecasts(options, log_policy, data.states)[axis.action.name].mean()[step]
            else:
                mean = np.exp(log_policy[where])
            found.append((float(value), float(np.average(mean, weights=data.weight[step]))))
        return found

    def map(self) -> Map | None:
        """Over the two strongest quantities of the first action that has two."""
        for first in (axis for axis in self.axes if axis.action not in self._graded):
            for second in (x for x in self.axes if x.action == first.action and x != first):
                across, up = (self._bins(axis, _MAP_BINS) for axis in (first, second))
                cells = [[self._cell(first, a & b) for a in across.values()] for b in up.values()]
                rows = [any(row) for row in cells]
                columns = [any(column) for column in zip(*cells, strict=True)]
                if sum(rows) > 1 and sum(columns) > 1:  # A rare category is not even named.
                    kept = [[*compress(row, columns)] for row in [*compress(cells, rows)]]
                    return Map(
                        (first, second),
                        ([*compress([*across], columns)], [*compress([*up], rows)]),
                        kept,
                    )
        return None
