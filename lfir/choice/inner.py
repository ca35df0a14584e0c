"""Fits the numbers inside rules, and gives their intervals.

A rule's value is smooth in a rate, a half-life or a ramp's end. The derivative is then one more
feature of the logit, so a Gauss-Newton step moves all such numbers and the weights together.
A threshold has no derivative, and its likelihood is scanned instead.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from lfir.choice.intervals import clustered_errors, reach_of
from lfir.choice.logit import Point, solve
from lfir.choice.problem import Fit, Problem
from lfir.choice.profiles import gain_of, scan, within_reach
from lfir.choice.ranges import Range, range_of, values_behind
from lfir.logic.formula import Ramp, Rule
from lfir.logic.packed import Array
from lfir.logic.parameters import Holder, Parameter, with_values
from lfir.logic.thresholds import Thresholds, snap
from lfir.logic.weighted import Fitted

_NUDGE = 1e-4  # Of the prior's spread.
_BACKTRACKS = 3
_COARSE = np.linspace(0.05, 0.95, 10)


class Tuning:
    """A fit, as some of the numbers in its rules are moved.

    Attributes:
        fit: With the best weights for the present numbers. Its rules keep their order.
        free: The parameters, as they are now.
    """

    def __init__(self, problem: Problem, fit: Fit, free: Sequence[Parameter]) -> None:
        self.problem = problem
        self.fit = fit
        self.free = list(free)
        self._smooth = [index for index, x in enumerate(free) if x.kind != "threshold"]
        self._ranges = [range_of(free[index], problem.states) for index in self._smooth]
        self._spreads = np.array([x.spread for x in self._ranges])
        self._usual = np.array([x.coordinate(x.usual) for x in self._ranges])
        self._precision = np.diag(self._spreads**-2.0) * (1.0 if problem.l2 else 1e-9)
        self._linear: tuple[Fit, Fit] | None = None

    @property
    def _coordinates(self) -> Array:
        pairs = zip(self._ranges, self._smooth, strict=True)
        return np.array([known.coordinate(self.free[index].value) for known, index in pairs])

    def _posterior(self) -> float:
        away = self._coordinates - self._usual
        likeliest = self.problem.evidence(self.fit) + self.fit.occam
        return likeliest - float(away @ self._precision @ away) / 2

    def move(self, values: Mapping[int, float], start: Array | None = None) -> bool:
        """Give some of `free` other values, unless two rules or a ramp's ends would then meet."""
        old = self.fit.rules
        rules, renamed = with_values(old, {self.free[i]: x for i, x in values.items()})
        for before, after in zip(old, rules, strict=True):
            if _direction(before) != _direction(after):
                return False
            self.problem.inherit(before, after)
        for index, known in zip(self._smooth, self._ranges, strict=True):
            holder = renamed(self.free[index]).holder
            if _width(holder) < 0.99 * known.grain:
                return False
        if len(set(rules)) < len(rules):
            return False
        if tuple(rules) != old:
            self.fit = self.problem.fit(rules, self.fit.weights if start is None else start)
            self.free = list(map(renamed, self.free))
        return True

    def linear(self) -> Fit:
        """The fit as a logit in the K weights and then the coordinates of the smooth numbers."""
        if self._linear and self._linear[0] is self.fit:
            return self._linear[1]
        fit, problem = self.fit, self.problem
        mostly_zero = sparse.issparse(fit.features)
        slopes = []
        for index, known, at in zip(self._smooth, self._ranges, self._coordinates, strict=True):
            nudge = _NUDGE * known.spread * (-1 if self.free[index].value >= known.high else 1)
            value = math.exp(at + nudge) if known.log else at + nudge
            nudged, _ = with_values(fit.rules, {self.free[index]: value})
            slope = problem.response(fit, nudged) / nudge
            slopes.append(sparse.csc_array(slope[:, None]) if mostly_zero else slope)
        logits = problem.distribution.log_policy(fit.point.policy)
        away = np.concatenate([fit.weights, self._coordinates - self._usual])
        if mostly_zero:
            features = sparse.hstack([fit.features, *slopes], format="csr")
        else:
            features = np.vstack([fit.features.T, *slopes]).T
        point = problem.distribution.point(features if mostly_zero else features.T, logits, away)
        precision = block_diag(problem.precision(fit.rules), self._precision)
        self._linear = fit, Fit(fit.rules, point.with_prior(precision), features, 0.0)
        return self._linear[1]

    def climb(self, tolerance: float, steps: int) -> None:
        """Gauss-Newton steps in the smooth numbers, until one promises less than `tolerance`."""
        for _ in range(steps if self._smooth else 0):
            point = self.linear().point
            step = self._step(point)
            if step @ point.gradient < 2 * tolerance or not self._take(step):
                break

    def _step(self, point: Point) -> Array:
        """Newton's. A number at a bound that it would cross stays there."""
        count = len(self.fit.rules)
        values = np.array([self.free[index].value for index in self._smooth])
        low, high = np.reshape([known[:2] for known in self._ranges], (-1, 2)).T
        signed = np.array([bool(self.problem.signs.get(rule, 0)) for rule in self.fit.rules])
        free = np.concatenate([~signed | (self.fit.weights != 0), np.ones(len(values), bool)])
        while True:
            step = np.zeros(len(free))
            step[free] = solve(point.curvature[np.ix_(free, free)], point.gradient[free])
            outward = np.where(step[count:] > 0, values >= high, values <= low) & free[count:]
            if not outward.any():
                return step / max(np.abs(step[count:] / self._spreads).max(initial=0), 1.0)
            free[count:] &= ~outward

    def _take(self, step: Array) -> bool:
        before = self.fit, self.free
        level, at, count = self._posterior(), self._coordinates, len(self.fit.rules)
        for tried in range(_BACKTRACKS):
            some = step / 3**tried
            values = map(Range.value, self._ranges, at + some[count:])
            moved = dict(zip(self._smooth, values, strict=True))
            if self.move(moved, self.fit.weights + some[:count]) and self._posterior() > level:
                return True
            self.fit, self.free = before
        return False

    def round(self) -> None:
        """Keep the digits of each smooth number down to the first digit of its standard error."""
        if not self._smooth:
            return
        errors = np.sqrt(self.linear().covariance.diagonal())[len(self.fit.rules) :]
        sizes = {}
        for index, known, error in zip(self._smooth, self._ranges, errors, strict=True):
            holder, value = self.free[index].holder, self.free[index].value
            # A number that is barely determined still keeps one digit, and a ramp its two ends.
            size = min(error, 1.0) * value if known.log else min(error, known.spread / 2)
            size = max(size, known.grain)
            sizes[index] = min(size, _width(holder))
        for finer in (1, 10, 100):  # Where two rules would become the same.
            if self.move({i: _to_digit(self.free[i].value, x / finer) for i, x in sizes.items()}):
                return

    def place_thresholds(self, anywhere: bool) -> None:
        """Move each threshold to the roundest of its best places, nearby or `anywhere`."""
        for index in (i for i in range(len(self.free)) if i not in self._smooth):
            ordered = values_behind(self.free[index], self.problem.states)
            if not (thresholds := Thresholds.of(ordered)):
                continue
            start = best = self.fit, self.free
            for cut in thresholds.at(ordered, _COARSE.tolist()) if anywhere else ():
                self.fit, self.free = start
                if self.move({index: cut}) and self.fit.point.value > best[0].point.value:
                    best = self.fit, self.free
            self.fit, self.free = best
            gain = gain_of(self.problem, self.fit, self.free[index])
            profile = scan(gain, np.unique(ordered), self.free[index].value)
            top = max(profile, key=profile.__getitem__)
            cuts = (snap(top, grid) for grid in thresholds.grids())
            self.move({index: next((x for x in cuts if gain(x) > profile[top] - 0.5), top)})

    def intervals(self, group: Array) -> tuple[Array, list[tuple[float, float]]]:
        """(K,) the weights' errors, with the doubt about the smooth numbers; and a 95% interval
        for each of `free`. `group` (S,) tells whose each step is."""
        count = len(self.fit.rules)
        errors = clustered_errors(self.problem, self.linear(), group)
        reach = errors[count:] * reach_of(len(np.unique(group)))
        found = {}
        # The numbers have been rounded, so their best values lie a step away.
        best = self._coordinates + self._step(self.linear().point)[count:]
        for index, known, at, half in zip(self._smooth, self._ranges, best, reach, strict=True):
            half, value = min(half, 10 * known.spread), self.free[index].value
            found[index] = min(known.value(at - half), value), max(known.value(at + half), value)
        for index, parameter in enumerate(self.free):
            if index not in found:
                distinct = np.unique(values_behind(parameter, self.problem.states))
                profile = scan(
                    gain_of(self.problem, self.fit, parameter), distinct, parameter.value
                )
                found[index] = within_reach(profile, parameter.value)
        return errors[:count], [found[index] for index in range(len(self.free))]


def _width(holder: Holder) -> float:
    return abs(holder.end - holder.start) if isinstance(holder, Ramp) else math.inf


def _direction(rule: Rule) -> float:
    return np.sign(rule.scale.end - rule.scale.start) if isinstance(rule.scale, Ramp) else 0.0


def _to_digit(value: float, size: float) -> float:
    """Rounded at the first digit of `size`."""
    return snap(value, 10.0 ** math.floor(math.log10(size))) if size > 0 else value


def described(parameter: Parameter, interval: tuple[float, float]) -> Fitted:
    """For the reader: with the interval's ends rounded outward."""
    low, high = interval
    grid = 10.0 ** math.floor(math.log10((high - low) / 20 or 1.0))
    ends = (
        snap(math.floor(low / grid + 1e-9) * grid, grid),
        snap(math.ceil(high / grid - 1e-9) * grid, grid),
    )
    return Fitted(parameter.kind, parameter.value, ends if high > low else interval)
