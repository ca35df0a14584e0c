"""Finds slopes and ramps.

Between some knots, every slope and ramp on a quantity is a weighted sum of the same few hat
functions, each of which is 1 at its own knot and falls to 0 at the next. So one pass over the
steps gives the gradient and curvature of them all.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from lfir.choice.logit import hat_terms, tempered_gain
from lfir.choice.problem import Fit, Problem
from lfir.logic.formula import Ramp, Rule, Scale, Slope
from lfir.logic.packed import Array
from lfir.logic.thresholds import Thresholds, in_order
from lfir.search.cost import Cost

_KNOTS = (0.02, 0.07, 0.15, 0.25, 0.37, 0.5, 0.63, 0.75, 0.85, 0.93, 0.98)
_LEAST_INSIDE = 0.08  # A ramp over fewer of the values than this is a step.
_SAMPLE = 20_000


class _Shapes(NamedTuple):
    """The scales on one quantity: (B,) knots, and (C, B) each scale's values there."""

    knots: Array
    scales: list[Scale]
    values: Array
    units: Array
    costs: Array


class ScaleScreen:
    """Scores scaled rules against a fit, as its other weights adjust."""

    def __init__(self, problem: Problem, cost: Cost) -> None:
        self.problem = problem
        self.cost = cost
        self._shapes: dict[Slope, _Shapes | None] = {}

    def best(
        self, fit: Fit, parent: Rule, slopes: Sequence[Slope], instead: int | None = None
    ) -> list[tuple[float, Rule]]:
        """For each quantity, the parent's best slope or ramp, with its gain net of cost.

        With `instead`, the gain is that of putting it in the place of that rule of the fit.
        """
        found = []
        for shapes, gradient, fresh, overlap in self._terms(fit, parent, slopes):
            own = np.maximum(((shapes.values @ fresh) * shapes.values).sum(1), 0)
            own += self.problem.ridge * shapes.units**2
            if instead is None:
                gains = tempered_gain(gradient / shapes.units, own / shapes.units**2)
            else:
                shared = shapes.values @ overlap[:, instead]
                weight = fit.weights[instead]
                variance = fit.covariance[instead, instead]
                gains = (gradient + shared * weight / variance) ** 2 / (own + shared**2 / variance)
                gains = (gains - weight**2 / variance) / 2 + self.cost(fit.rules[instead])
            best = int((gains - shapes.costs).argmax())
            rule = parent._replace(scale=shapes.scales[best])
            found.append((float(gains[best]) - self.cost(rule), rule))
        return found

    def best_pair(self, fit: Fit, parent: Rule, slope: Slope) -> list[Rule]:
        """The two ramps that do not overlap and gain most together, as for a peak or a dip."""
        for shapes, gradient, fresh, _ in self._terms(fit, parent, [slope]):
            rising = [
                i for i, x in enumerate(shapes.scales) if isinstance(x, Ramp) and x.start < x.end
            ]
            ends = np.array([shapes.scales[i][2:] for i in rising]).reshape(-1, 2)
            g = gradient[rising]
            h = shapes.values[rising] @ fresh @ shapes.values[rising].T
            own = np.maximum(h.diagonal(), 0) + self.problem.ridge
            gains = np.outer(g**2, own) + np.outer(own, g**2) - 2 * h * np.outer(g, g)
            gains /= 2 * np.maximum(np.outer(own, own) - h**2, 1e-12)
            gains -= np.add.outer(shapes.costs[rising], shapes.costs[rising])
            gains[ends[:, 1, None] > ends[:, 0]] = -np.inf
            if np.isfinite(gains).any():
                pair = np.unravel_index(gains.argmax(), gains.shape)
                return [parent._replace(scale=shapes.scales[rising[i]]) for i in pair]
        return []

    def _terms(
        self, fit: Fit, parent: Rule, slopes: Sequence[Slope]
    ) -> Iterator[tuple[_Shapes, Array, Array, Array]]:
        """Per quantity: its scales, their gradients (C,), and for the hats the `fresh` curvature
        (B, B) and `overlap` (B, K) that `Selector.rank` derives; all in the head's unit."""
        problem = self.problem
        where, sizes = problem.fires(parent)
        sizes = sizes / problem.unit_of(parent.action)
        step = problem.options.step[where]
        objects = [*problem.options.args[where].T]
        for slope in slopes:
            if shapes := self._shapes_of(slope):
                values = problem.states.values_at(slope.quantity, slope.args, step, objects)
                gradient, own, cross = hat_terms(
                    values, shapes.knots, where, sizes, problem.derivatives(fit)
                )
                overlap = cross @ fit.covariance
                gradient = shapes.values @ (gradient - overlap @ fit.point.gradient)
                yield shapes, gradient, own - overlap @ cross.T, overlap

    def _shapes_of(self, slope: Slope) -> _Shapes | None:
        if slope not in self._shapes:
            self._shapes[slope] = self._make_shapes(slope)
        return self._shapes[slope]

    def _make_shapes(self, slope: Slope) -> _Shapes | None:
        every = self.problem.states.values(slope.quantity)[..., self.problem.visits > 0]
        if not slope.quantity.takes_ramps:
            return self._straight(slope, every[~np.isnan(every)])
        ordered = in_order(every)
        if len(ordered) > _SAMPLE:
            ordered = ordered[np.linspace(0, len(ordered) - 1, _SAMPLE).astype(int)]
        if not (thresholds := Thresholds.of(ordered)):
            return None
        extremes = [thresholds.low, thresholds.high]
        ends = [*thresholds.at(ordered, _KNOTS), *thresholds.round(extremes)]
        knots = np.unique([*extremes, *ends])
        scales: list[Scale] = [slope]
        values = [knots - slope.origin]
        for start, end in permutations(sorted(set(ends)), 2):
            low, high = sorted((start, end))
            inside = np.searchsorted(ordered, high) - np.searchsorted(ordered, low, side="right")
            if inside >= _LEAST_INSIDE * len(ordered):
                scales.append(Ramp(slope.quantity, slope.args, start, end))
                values.append(np.clip((knots - start) / (end - start), 0, 1))
        units = np.ones(len(scales))
        units[0] = np.sqrt(np.mean((ordered - slope.origin) ** 2))
        costs = np.array([self.cost.shape(scale) for scale in scales])
        return _Shapes(knots, scales, np.array(values), units, costs)

    def _straight(self, slope: Slope, known: Array) -> _Shapes | None:
        if not len(known) or known.min() == known.max():
            return None
        knots = np.array([known.min(), known.max()])
        unit = np.sqrt(np.mean((known - slope.origin) ** 2))
        cost = self.cost.shape(slope)
        return _Shapes(
            knots, [slope], knots[None] - slope.origin, np.array([unit]), np.array([cost])
        )
