"""Real against predicted behaviour, as episodes go on."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from lfir.choice.forecasts import ordered
from lfir.data.demonstrations import Decision, Demonstrations, in_time
from lfir.data.episodes import first_steps
from lfir.logic.history import places
from lfir.logic.packed import Array
from lfir.model import Model
from lfir.report.curves import Curve, Point, cell_of
from lfir.report.wording import action_words

_BINS = 12
_MOST_PANELS = 3
_SHORTEST = 3  # Steps of the usual episode. Shorter ones are followed along each person instead.


def courses(model: Model, data: Demonstrations, policy: Sequence[Array]) -> list[Curve]:
    """For a few actions and amounts, and for repeating the last choice."""
    unit, place, name = data.episode, np.arange(len(data)), "step of the episode"
    if np.median(np.unique(unit, return_counts=True)[1]) < _SHORTEST:
        unit, place, name = data.group, places(in_time(data)), "step of the person"
    turn = place - pd.Series(place).groupby(unit).transform("min").to_numpy() + 1
    edges = np.unique(np.quantile(turn, np.arange(1, _BINS) / _BINS, method="lower"))
    bins = np.searchsorted(edges, turn)
    found = []
    for made, log_policy in zip(data.decisions[:_MOST_PANELS], policy, strict=False):
        for what, predicted, observed, counted in _measures(model, made, log_policy, data):
            points = []
            for number in range(len(edges) + 1):
                step = np.flatnonzero((bins == number) & counted & (data.weight > 0))
                if cell := cell_of(predicted[step], observed[step], step, data):
                    label = " to ".join(map(str, np.unique([turn[step].min(), turn[step].max()])))
                    points.append(Point(label, float(turn[step].mean()), cell))
            if len(points) > 1:
                found.append(Curve(name, what, points, False, [], observed.dtype != bool))
    return found[: _MOST_PANELS + 1]


def _measures(
    model: Model, made: Decision, log_policy: Array, data: Demonstrations
) -> Iterator[tuple[str, Array, Array, Array]]:
    """A name; and (S,) what is predicted, what was observed, and the steps that count."""
    options, everywhere = made.options, np.ones(len(data), bool)
    graded = [x for x in ordered(made, log_policy, data.states).items() if x[0] in model.graded]
    for name, (forecast, taken) in graded:
        yield name, forecast.mean(), taken, everywhere
    if options.amount or any(action.arity for action in options.actions):
        return
    chances, kind = np.exp(log_policy), options.kind[made.chosen]
    if not made.binary:
        follows = ~first_steps(data.episode) & (np.roll(data.weight, 1) > 0)
        last = np.roll(kind, 1)
        repeated = options.per_step(chances * (options.kind == last[options.step]))
        yield "repeating the last choice", repeated, kind == last, follows
    commonest = np.argsort(-np.bincount(kind), kind="stable")[: len(options.actions) - 1]
    for number in () if graded else [1] if made.binary else commonest[:2]:
        predicted = options.per_step(chances * (options.kind == number))
        yield action_words(options.actions[number]), predicted, kind == number, everywhere
