"""Does a column matter? Its effect on each action, whether or not a rule reads it.

A term that is fixed in advance takes the place of the column's rules, and all weights are refitted.
The columns that predict this one join them, so that one which the search left out cannot lend it
its effect (double selection; Belloni, Chernozhukov and Hansen, 2014).
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from lfir.choice.intervals import reach_of
from lfir.choice.refits import Refit, refit
from lfir.data.amounts import CENTRE, NONE
from lfir.data.demonstrations import Decision, Demonstrations, feature, log_of
from lfir.errors import InputError, nearest
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import ANY_ACTION, Action, Literal, Rule, Slope
from lfir.logic.packed import Array, Labels
from lfir.logic.signature import Signature
from lfir.logic.states import States

if TYPE_CHECKING:
    from lfir.model import Model

_MOST_LABELS = 12
_MOST_CONTROLS = 10
_CLEARLY = 10  # Cases that chance would have brought, where there are none.
_NUDGE = 1e-4  # Of a standard error.


class _Term(NamedTuple):
    """One way in which a column differs, as a rule that still lacks its head."""

    change: str
    rule: Rule
    values: Array


def _terms(name: str, signature: Signature, data: Demonstrations, fewest: int) -> list[_Term]:
    """A slope; yes against no; or each label of `fewest` groups or more, against the commonest."""
    column, cells = signature.column(name), data.states.columns[name]
    args, values = (0,) * column.arity, data.states.numbers(name)
    known = values[~np.isnan(values)]
    if not len(known) or not np.ptp(known):
        return []

    def holders(where: Array) -> int:
        return len(np.unique(np.broadcast_to(data.group, where.shape)[where]))

    if isinstance(cells, Labels):
        codes = [x for x in np.argsort(-np.bincount(known.astype(int)), kind="stable")]
        usual, *others = (
            x for x in codes[: _MOST_LABELS + 1] if x == codes[0] or holders(values == x) >= fewest
        )
        return [
            _Term(
                f"{cells.names[code]}, against {cells.names[usual]}",
                Rule(ANY_ACTION, Literal(p.Category(column, cells.names[code]), args)),
                1.0 * (values == code),
            )
            for code in others
        ]
    if name in signature.numbers:
        slope = Rule(ANY_ACTION, scale=Slope(column, args, float(known.mean())))
        return [_Term("1 more", slope, np.nan_to_num(values - known.mean()))]
    flag = _Term(
        "yes, against no", Rule(ANY_ACTION, Literal(p.Fact(name), args)), 1.0 * (values == 1)
    )
    return [flag] * (min(holders(values == 0), holders(values == 1)) >= fewest)


def _controls(own: Sequence[_Term], others: Sequence[_Term], group: Array) -> list[_Term]:
    """The terms that predict any of a column's own: the best first, while Schwarz's criterion
    favours them. A column that is fixed for each group counts once for each."""
    found: dict[int, _Term] = {}
    for term in own:
        rivals = [(i, x) for i, x in enumerate(others) if x.values.shape == term.values.shape]
        left = term.values.ravel() - term.values.mean()
        rest = np.array([x.values.ravel() - x.values.mean() for _, x in rivals])
        fixed = left.shape == group.shape and not pd.Series(left).groupby(group).std().max() > 0
        count = len(np.unique(group)) if fixed else len(left)
        for _ in range(min(len(rivals), _MOST_CONTROLS)):
            sizes = (rest**2).sum(1)
            explained = (rest @ left) ** 2 / np.maximum(sizes * (left @ left), 1e-300)
            best = int(np.where(sizes > 1e-12 * sizes.max(), explained, 0).argmax())
            if count * explained[best] < np.log(count):
                break
            found[rivals[best][0]] = rivals[best][1]
            along = rest[best] / np.sqrt(sizes[best])
            left, rest = left - along * (along @ left), rest - np.outer(rest @ along, along)
    return list(found.values())


def _details(own: _Term, other: _Term) -> bool:
    """Whether another column varies only where a test holds, as a score does that exists only if
    it is shown. Adjusting for it would compare cases that cannot occur."""
    if own.rule.scale or own.values.shape != other.values.shape:
        return False
    outside = other.values[own.values == 0]
    expected = len(outside) * (other.values != outside[0]).mean()
    return bool(not np.ptp(outside) and expected >= _CLEARLY)


def _without(rules: Mapping[Rule, float], names: Collection[str]) -> dict[Rule, float]:
    """Some rules, less the tests and scales that read certain columns on the present row."""

    def reads(rule: Rule) -> bool:
        return any(name in names for term in rule.terms for name in term.present_names)

    kept = {rule: weight for rule, weight in rules.items() if not reads(rule)}
    for rule in filter(reads, rules):
        parts = [x for x in f.parts_of("and", rule.body) if not reads(Rule(rule.action, x))]
        scale = None if reads(rule._replace(body=f.TRUE)) else rule.scale
        if not (rest := Rule(rule.action, f.join("and", parts), scale)).is_intercept:
            kept.setdefault(rest, 0.0)
    return kept


def _heads(model: Model, made: Decision) -> tuple[list[Action], Action | None]:
    """Those that get a term, and the action that their log-odds are against, if there is one."""
    options = made.options
    if amount := options.amount:
        return [x for x in options.actions if amount.role(x) in (CENTRE, NONE)], None
    if ordered := [x.heads[CENTRE] for x in options.levels if x.name in model.graded]:
        return ordered, None
    actions = [x for x in options.actions if x != ANY_ACTION and len(options.groundings[x].where)]
    levelled = {x.rule.action for x in model.rules if x.rule.is_intercept and x.weight}
    reference = next((x for x in actions if x not in levelled), actions[0] if actions else None)
    return [action for action in actions if action != reference], reference


class ColumnEffects:
    """Estimates them on some steps, which hold every column. Rare labels are left out.

    Args:
        model: The rules.
        data: The steps.
        ignored: Columns to leave out of the rules and of the adjustment.
        fewest: The groups that a label needs.
        exact: As for `refit`. It takes several times as long.
    """

    def __init__(
        self,
        model: Model,
        data: Demonstrations,
        ignored: Collection[str] = (),
        fewest: int = 1,
        exact: bool = True,
    ) -> None:
        self.model, self.data, self.ignored, self.exact = model, data, ignored, exact
        self.signature = signature = model.schema.signature
        known = [x for x in data.states.columns if x not in (*signature.outcomes, *ignored)]
        self.terms = {name: _terms(name, signature, data, fewest) for name in known}

    def of(self, name: str) -> pd.DataFrame:
        """A row for each action, and each way in which the column differs."""
        if name in self.signature.outcomes:
            raise InputError(f"{name!r} is known only after the choice. Pin a rule on its past.")
        if name not in self.terms:
            raise InputError(f"The fit had no column {name!r}. {nearest(name, self.terms)}")
        barred = {name, *self.ignored}
        for other, terms in self.terms.items() if len(self.terms[name]) == 1 else ():
            barred |= {other for x in terms if len(terms) == 1 and _details(self.terms[name][0], x)}
        others = [x for other, terms in self.terms.items() if other not in barred for x in terms]
        states = self.data.states
        barred |= {*states.tests} - states.readable({*states.columns} - barred)
        kept = _without({x.rule: x.weight for x in self.model.rules}, barred)
        controls = [x.rule for x in _controls(self.terms[name], others, self.data.group)]
        column = self.signature.column(name)
        if not column.per_object and np.isnan(self.data.states.numbers(name)).any():
            controls.append(Rule(ANY_ACTION, Literal(p.Missing(column))))
        decisions = range(len(self.data.decisions))
        rows = [row for number in decisions for row in self._rows(name, kept, controls, number)]
        if not rows:
            raise InputError(f"{name!r} cannot tell any actions apart here. Name another column.")
        return pd.DataFrame(rows).set_index("action")

    def _rows(
        self, name: str, kept: Mapping[Rule, float], controls: list[Rule], decision: int
    ) -> Iterator[dict[str, object]]:
        made, terms = self.data.decisions[decision], self.terms[name]
        heads, reference = _heads(self.model, made)
        if self.signature.column(name).per_object:
            heads, reference = [ANY_ACTION], None
        if not (terms and heads):
            return
        added = [[term.rule._replace(action=head) for head in heads] for term in terms]
        rules = dict(kept)
        for rule in controls:
            if not any(_same_column(rule, other) for other in rules if other.action == heads[0]):
                rules |= {rule._replace(action=head): 0.0 for head in heads}
        rules |= {rule: 0.0 for some in added for rule in some}
        found = refit(rules, self.model.population, self.data, decision, self.exact)
        reach = reach_of(len(np.unique(self.data.group)))
        for term, some in zip(terms, added, strict=True):
            where = [*map(found.fit.rules.index, some)]
            shown = [*heads, reference] if reference and not made.binary else heads
            changes, errors = _changes(found, added, some, shown, made, self.data)
            contrasts = _against_the_rest(made, self.data, heads, reference)[: len(shown)]
            weights = contrasts @ found.weights[where]
            doubts = (
                np.diag(contrasts @ found.covariance[np.ix_(where, where)] @ contrasts.T) ** 0.5
            )
            for head, weight, error, change, doubt in zip(
                shown, weights, doubts, changes, errors, strict=True
            ):
                yield {
                    "action": head.name,
                    "change": term.change,
                    "estimate": weight,
                    "error": error,
                    "low": weight - reach * error,
                    "high": weight + reach * error,
                    "mean_change": change,
                    "mean_low": change - reach * doubt,
                    "mean_high": change + reach * doubt,
                }


def _against_the_rest(
    made: Decision, data: Demonstrations, heads: Sequence[Action], reference: Action | None
) -> Array:
    """From the heads' weights to each action's, the reference's last, less the mean of the others.

    That mean goes by how often they are taken, so the result does not depend on the reference.
    """
    if reference is None:
        return np.eye(len(heads))
    options = made.options
    taken = np.bincount(options.kind[made.chosen], data.weight, len(options.actions)) + 1e-9
    others = taken[[*map(options.actions.index, [*heads, reference])]] * (
        1 - np.eye(len(heads) + 1)
    )
    return (np.eye(len(others)) - others / others.sum(1, keepdims=True))[:, :-1]


def _same_column(control: Rule, rule: Rule) -> bool:
    """Whether a rule says what a control would: the same test either way round, or slope."""
    if isinstance(control.scale, Slope):
        return rule.body == f.TRUE and isinstance(rule.scale, Slope) and rule.terms == control.terms
    return not rule.scale and control.body in (rule.body, f.negate(rule.body))


def _changes(
    found: Refit,
    added: list[list[Rule]],
    own: list[Rule],
    shown: Sequence[Action],
    made: Decision,
    data: Demonstrations,
) -> tuple[Array, Array]:
    """For each shown head, the mean change in its chance, level or amount, with its error.

    For a test, all steps are set to the baseline and then to the test. A slope's is its derivative.
    """
    options, fit, states = made.options, found.fit, data.states
    base = fit.point.policy if options.amount else log_of(fit.point.policy)
    where = [*map(fit.rules.index, own)]
    heads = np.array([feature(Rule(x.action), states, options).dense(len(base)) for x in own])
    step = 1.0
    if own[0].scale:
        step = _NUDGE / max(abs(feature(own[0], states, options).values).max(), 1e-300)
    else:
        for rule in (rule for some in added for rule in some):
            base = base - fit.weighted[rule] * feature(rule, states, options).dense(len(base))

    def change(weights: Array) -> Array:
        before, after = (
            _means(base + x * weights @ heads, shown, made, data, x * weights[0]) for x in (0, step)
        )
        return (after - before) / step

    weights, covariance = found.weights[where], found.covariance[np.ix_(where, where)]
    nudges = np.diag(_NUDGE * found.errors[where] * 100)
    slopes = np.array([(change(weights + x) - change(weights - x)) / (2 * x.sum()) for x in nudges])
    return change(weights), np.sqrt(np.einsum("ah,ab,bh->h", slopes, covariance, slopes))


def _means(
    scores: Array, shown: Sequence[Action], made: Decision, data: Demonstrations, shift: float
) -> Array:
    """Each head's mean chance, level or amount. Any option X is moved by `shift` on its own."""
    options, states = made.options, data.states
    log_policy = options.log_policy(scores)
    found = []
    for head in shown:
        where, step, *_ = options.groundings[head]
        found.append(
            np.average(
                _value(head, log_policy, made, states, shift)[where], weights=data.weight[step]
            )
        )
    return np.array(found)


def _value(head: Action, log_policy: Array, made: Decision, states: States, shift: float) -> Array:
    options = made.options
    if options.amount:
        return log_policy if options.amount.role(head) == CENTRE else expit(log_policy)
    chances = np.exp(log_policy)
    if head == ANY_ACTION:
        return chances * np.exp(shift) / (1 + chances * np.expm1(shift))
    sizes = options.sizes(head, states)
    return chances if sizes is None else options.per_step(chances * sizes)[options.step]
