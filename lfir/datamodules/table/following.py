"""Finds columns that seem to follow from the row's own choice, whatever they are called.

If an input drives the choice and the choice drives an outcome, the two columns are related, but
not once the action is known. Two inputs show the opposite: unrelated, until the action is known.
These are the tests by which the PC algorithm orients edges (Spirtes, Glymour and Scheines), here
as partial correlations of ranks.

Axes: N rows, F features.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import scipy  # Its `stats` loads when first used, which spares other commands half a second.

from lfir.data.episodes import first_steps
from lfir.data.merging import codes_of
from lfir.datamodules.association import EVIDENCE, determines
from lfir.datamodules.table.choices import Choices, mean_so_far
from lfir.logic.packed import Array

ERROR_RATE = 0.01
"""The chance of taking unrelated columns for related, over all the tests of one kind in a log.
Also that of finding a remaining relation between two columns, where there is none."""

# These bound the time alone. What is most related to the action is kept.
_MOST_FEATURES = 64
_MOST_LEVELS = 16
_MOST_KEYS = 4
_PREVIOUS = "the earlier actions"
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class _Feature:
    """A column as standardised numbers (N,). One that is `past` was surely there beforehand."""

    name: str
    past: bool
    values: Array

    @property
    def text(self) -> str:
        if self.name == _PREVIOUS:
            return self.name
        return f"the previous {self.name!r}" if self.past else repr(self.name)


def followers(
    rows: Choices,
    labels: Collection[str],
    suspects: Mapping[str, Collection[str]],
    outcomes: Collection[str],
) -> dict[str, str]:
    """The columns that seem to follow from the choice, each with the reason.

    Args:
        rows: The training steps.
        labels: The columns whose numbers are codes.
        suspects: The columns to judge, each with the columns that may not speak against it.
        outcomes: The columns of which only the past is known before the choice.
    """
    suspects = {
        name: barred for name, barred in suspects.items() if np.ndim(rows.now.get(name, 0)) == 1
    }
    action = codes_of(*rows.taken)
    if not suspects or not action.any():
        return {}
    actions = _basis(np.column_stack([x for made in rows.taken for x in _levels(made)]))
    features = _strongest(_features(rows, labels, outcomes), actions, _MOST_FEATURES)
    present = [*dict.fromkeys(x.name for x in features if not x.past)]
    keys = {
        name: _bins(rows.now[name], name in labels)
        for name in present[:_MOST_KEYS]
        if rows.now[name].ndim == 1
        and _related(next(x for x in features if x.name == name and not x.past), actions)
    }
    tested = [name for name in present if name in suspects]
    found = {}
    for name, barred in suspects.items():
        values = rows.now[name]
        reason = _filled_by_action(values, rows)
        reason = reason or _marks_action(values, action, keys, {name, *barred})
        if not reason and name in tested:
            column = _basis(np.column_stack(list(_encoded(values, name in labels))))
            others = [x for x in features if x.name != name or x.past]
            if rows.alternatives or _lasts(column, actions, rows.group):
                # Both such a column and the earlier choices follow from who a person is.
                others = [x for x in others if not x.past]
            if not others:
                continue
            others += [_Feature(name, True, x) for x in _encoded(rows.before[name], name in labels)]
            reason = _screened_off(column, others, barred, actions, rows, len(tested))
        if reason:
            found[name] = reason
    return found


def _lasts(column: Array, actions: Array, group: Array) -> bool:
    """Whether a column (N, F) differs between people beyond their actions, as shops' prices do.

    What the action leaves of it is then related to its own mean over the person's earlier rows.
    """
    opens = first_steps(group)
    scores = [
        _scores(left, mean_so_far(left, opens)[:, None], np.flatnonzero(opens))[0]
        for left in _less(column, actions).T
    ]
    return bool(max(scores) > scipy.stats.norm.isf(ERROR_RATE / len(scores)))


def _filled_by_action(values: Array, rows: Choices) -> str | None:
    """As a dose, which only a treatment has, or what is written on the chosen row alone."""
    empty = np.isnan(values).astype(int)
    if empty.any() and any(determines(made, empty) for made in rows.taken):
        return "whether it is empty goes with the action"
    if rows.alternatives:
        codes = codes_of(values)
        blank = np.unique(codes[rows.taken[0] == 0])
        if len(blank) == 1 and (codes != blank[0]).sum() >= EVIDENCE:
            return "it is filled in on chosen rows alone"
    return None


def _marks_action(
    values: Array, action: Array, keys: Mapping[str, Array], barred: Collection[str]
) -> str | None:
    """As `correct`, which compares the action with a stimulus, and is related to neither alone.

    An expert who follows two columns without fail leaves the same trace only by letting one
    reverse the other. With over two actions, that the columns give the action tells them apart.
    """
    mark = np.unique(values, return_inverse=True)[1]
    if mark.max() >= _MOST_LEVELS or determines(action, mark):
        return None
    for name, key in keys.items():
        if name in barred or not determines(key * (action.max() + 1) + action, mark):
            continue
        expert = action.max() > 1 and determines(codes_of(key, mark), action)
        if not expert and not determines(key, mark):
            return f"the action and {name!r} together give its value"
    return None


class _Relations:
    """Partial correlations with some features, in standard errors.

    Attributes:
        values: (N, F) the features.
        clear: The score that none of them reaches by chance.
    """

    def __init__(self, features: list[_Feature], group: Array) -> None:
        self.values = np.column_stack([x.values for x in features])
        self.clear = scipy.stats.norm.isf(ERROR_RATE / 2 / len(features))
        self._starts = np.flatnonzero(first_steps(group))

    def scores(self, target: Array, tested: Array, held: list[int], *given: Array) -> Array:
        """Of `tested` (N, F) with `target` (N,), given the `held` features and further columns."""
        basis = _basis(np.column_stack([self.values[:, held], *given]))
        return _scores(_less(target, basis), _less(tested, basis), self._starts)

    def related(self, target: Array, tested: list[int], held: list[int], *given: Array) -> bool:
        """Whether any of some features is clearly related to the target."""
        return bool(
            (abs(self.scores(target, self.values[:, tested], held, *given)) > self.clear).any()
        )

    def select(self, target: Array, level: float, held: list[int], given: Array) -> list[int]:
        """Features that predict the target, the best first, while each adds a score of `level`."""
        picked: list[int] = []
        while (score := abs(self.scores(target, self.values, held + picked, given))).max() > level:
            picked.append(int(score.argmax()))
        return picked


def _screened_off(
    column: Array,
    others: list[_Feature],
    barred: Collection[str],
    actions: Array,
    rows: Choices,
    tests: int,
) -> str | None:
    """Whether something that predicts the action is related to a column (N, F) only through it."""
    left, strength, right = np.linalg.svd(column.T @ actions, full_matrices=False)
    if strength[0] > 1 - _NEGLIGIBLE:  # An expert who copies a column leaves nothing to test.
        return None
    own, lean = column @ left[:, 0], actions @ right[0]  # Of each, what the other predicts best.
    among = _Relations(others, rows.group)
    chance = scipy.stats.norm.isf(ERROR_RATE / 2)

    def alone_and_given_the_action(values: Array, held: list[int]) -> Iterator[float]:
        return (among.scores(own, values[:, None], held, *x)[0] for x in ((), (actions,)))

    # What bears on the column directly is held fixed, so that an outcome may depend on it too.
    fixed = [i for i, x in enumerate(others) if x.name in barred and not x.past]
    direct = among.select(own, chance, fixed, actions)
    held = fixed + direct
    for index in direct:
        rest = [i for i in held if i != index]
        alone, beside = alone_and_given_the_action(among.values[:, index], rest)
        if abs(beside) > max(among.clear, 2 * abs(alone)):
            return None  # Two inputs.
    if not (witnesses := among.select(lean, among.clear, held, own)):
        return None
    known = _basis(np.column_stack([own, among.values[:, held]]))
    weights = np.linalg.lstsq(_less(among.values[:, witnesses], known), lean, rcond=None)[0]
    foreseen = among.values[:, witnesses] @ weights
    alone, beside = alone_and_given_the_action(foreseen, held)
    if alone < scipy.stats.norm.isf(ERROR_RATE / tests) or abs(beside) > min(chance, alone / 2):
        return None
    present, inputs = ([i for i in some if not others[i].past] for some in (witnesses, direct))
    # Among many correlated inputs, some pair cancels given the rest. It must do so alone as well.
    if among.related(own, present, [i for i in held if i not in inputs], actions):
        return None
    given = _basis(np.column_stack([actions, among.values[:, held]]))
    if present and _related_within(_less(own, given), _less(foreseen, given), rows):
        return None
    return f"it is related to {others[witnesses[0]].text}, but not once the action is known"


def _related_within(first: Array, second: Array, rows: Choices) -> bool:
    """Whether two columns (N,) are related among the rows of some action, if only in spread.

    Choosing on two correlated inputs can cancel their correlation. It does not make them
    independent, least of all where the expert draws a sharp line.
    """
    action = codes_of(*rows.taken)
    found = []
    for code in np.argsort(-np.bincount(action))[:_MOST_LEVELS]:
        among = action == code
        starts = np.flatnonzero(first_steps(rows.group[among]))
        for powers in ((1, 1), (1, 2), (2, 1)) if among.sum() > EVIDENCE else ():
            a, b = (
                _power(x[among], power) for x, power in zip((first, second), powers, strict=True)
            )
            found += [score for score in _scores(a, b[:, None], starts) if score]
    return bool(found and scipy.stats.chi2.sf(np.sum(np.square(found)), len(found)) < ERROR_RATE)


def _power(values: Array, power: int) -> Array:
    """What the lower powers leave of it, with length 1; zeros if they leave nothing."""
    values = (values - values.mean()) / (values.std() or 1)
    lower = _basis(np.vander(values, power))
    left = _less(values**power, lower)
    return left / max(float(np.linalg.norm(left)), 1)


def _scores(target: Array, features: Array, starts: Array) -> Array:
    """(F,) each feature's covariance with a target (N,), in standard errors.

    The error is the larger of two: with independent rows, and with independent groups, whose rows
    begin at `starts`. The second alone is too small by chance where groups are few.
    """
    products = target[:, None] * features
    total = products.sum(0)
    products -= total / len(target)
    by_group = (np.add.reduceat(products, starts) ** 2).sum(0) * len(starts)
    variance = np.maximum((products**2).sum(0), by_group / max(len(starts) - 1, 1))
    left = (features**2).sum(0) > _NEGLIGIBLE
    return np.where(left & (target @ target > _NEGLIGIBLE), total / np.sqrt(variance + 1e-30), 0)


def _features(
    rows: Choices, labels: Collection[str], outcomes: Collection[str]
) -> Iterator[_Feature]:
    """All that might be known before the choice. Products such as win-stay are among it."""
    previous = [x for made in rows.previous for x in _levels(np.where(made < 0, np.nan, made))]
    for values in [*previous, *_standardised(rows.habit)]:
        yield _Feature(_PREVIOUS, True, values)
    for name in rows.now:
        for values in () if name in outcomes else _encoded(rows.now[name], name in labels):
            yield _Feature(name, False, values)
        for values in (before := list(_encoded(rows.before[name], name in labels))):
            yield _Feature(name, True, values)
        for made in previous[:_MOST_KEYS] if before else ():
            for values in _standardised(made * before[0]):
                yield _Feature(name, True, values)


def _strongest(features: Iterator[_Feature], actions: Array, count: int) -> list[_Feature]:
    """Those most related to the actions, strongest first, without holding all at once."""
    kept: list[tuple[float, _Feature]] = []
    for feature in features:
        kept.append((np.sum((feature.values @ actions) ** 2), feature))
        kept = sorted(kept, key=lambda pair: -pair[0])[:count]
    return [feature for _, feature in kept]


def _related(feature: _Feature, actions: Array) -> bool:
    statistic = len(actions) * np.sum((feature.values @ actions) ** 2)
    return bool(scipy.stats.chi2.sf(statistic, actions.shape[1]) < ERROR_RATE / _MOST_FEATURES)


def _encoded(values: Array, labelled: bool) -> Iterator[Array]:
    """A column's labels, or its ranks and their squares; and where it is empty."""
    if values.ndim > 1:
        yield from (x for some in values[:_MOST_LEVELS] for x in _encoded(some, labelled))
        return
    empty = np.isnan(values)
    if labelled:
        yield from _levels(values)
    elif not empty.all():
        ranks = np.zeros(len(values))
        ranks[~empty] = scipy.stats.rankdata(values[~empty]) - ((~empty).sum() + 1) / 2
        yield from _standardised(ranks)
        if ((values > np.nanmin(values)) & (values < np.nanmax(values))).any():
            yield from _standardised(ranks**2)
    yield from _standardised(empty)


def _levels(codes: Array) -> Iterator[Array]:
    """For each of the commonest codes, where it stands. A missing one is none and all."""
    known = ~np.isnan(codes)
    levels, counts = np.unique(codes[known], return_counts=True)
    for level in levels[np.argsort(-counts)[: 1 if len(levels) == 2 else _MOST_LEVELS]]:
        yield from _standardised(np.where(known, codes == level, np.mean(codes[known] == level)))


def _standardised(values: Array) -> Iterator[Array]:
    """With mean 0 and length 1; nothing if they are all the same."""
    if values.min() < values.max():
        centred = values - values.mean()
        yield centred / np.linalg.norm(centred)


def _bins(values: Array, labelled: bool) -> Array:
    """(N,) codes. A number shares its code with its neighbours, until it has enough rows."""
    codes = codes_of(values)
    return codes if labelled else codes_of(scipy.stats.rankdata(codes, "min") // EVIDENCE)


def _basis(features: Array) -> Array:
    """Orthonormal columns that span the same space."""
    spread, directions = np.linalg.eigh(features.T @ features)
    kept = spread > _NEGLIGIBLE
    return features @ (directions[:, kept] / np.sqrt(spread[kept]))


def _less(values: Array, basis: Array) -> Array:
    """What a regression on an orthonormal basis leaves."""
    return values - basis @ (basis.T @ values)
