"""Gradient boosting on a table's steps, as a yardstick for the rules. It needs scikit-learn."""

from typing import Any

import numpy as np

from lfir.data.amounts import last_of
from lfir.data.demonstrations import Demonstrations
from lfir.data.task import Task
from lfir.logic.formula import ANY_ACTION, Action, Rule
from lfir.logic.packed import Array, Labels, unpack
from lfir.logic.predicates import Category, Column, Past
from lfir.logic.terms import Predicate, Term
from lfir.report.amounts import Errors
from lfir.search.effects import decision_of

_MOST_STEPS = 20_000
_MOST_INPUTS = 300
_MOST_ACTIONS = 30
_TREES = (4, 8, 16, 30, 50, 80, 120, 200, 300)  # Tried in turn, while the validation steps gain.
_LEAVES = (4, 12)
_FLOOR = 1e-4  # The least chance of an action, so that one that training lacked costs finitely.


def boosting_name(task: Task) -> str:
    """It says if boosting sees only a sample, since that flatters the rules."""
    if len(task.seen) <= _MOST_STEPS:
        return "Gradient boosting"
    return f"Gradient boosting (trained on about {_MOST_STEPS:,} of the steps)"


def can_boost(task: Task) -> bool:
    """Whether the steps are a table's, with named actions and something to learn from."""
    actions = [decision.options.actions for decision in task.data.decisions]
    named = all(len(some) <= _MOST_ACTIONS and ANY_ACTION not in some for some in actions)
    plain = not any(action.arity for some in actions for action in some)
    amounts = any(decision.options.amount for decision in task.data.decisions)
    return named and plain and not amounts and has_inputs(task)


def has_inputs(task: Task) -> bool:
    return not task.vocabulary.relational and bool(_inputs(task))


def _inputs(task: Task) -> list[Term]:
    """What rules may read: the row's columns first, and then the past."""
    vocabulary = task.vocabulary
    columns = task.data.states.columns
    read = {name for test in vocabulary.arities for name in test.present_names}
    terms: list[Term] = [
        Column(name, values.ndim == 2)
        for name, values in columns.items()
        if name in read and not isinstance(values, Labels)
    ]
    terms += [test for test in vocabulary.arities if isinstance(test, Category)]
    past: list[Term] = [test for test in vocabulary.arities if isinstance(test, Past)]
    past += [x for x in (*vocabulary.thresholds, *(s.quantity for s in vocabulary.scales))]
    terms += sorted((x for x in past if x.looks_back), key=lambda term: len(term.names))
    return list(dict.fromkeys(terms))[:_MOST_INPUTS]


def _matrix(terms: list[Term], data: Demonstrations) -> Array:
    """(S, inputs), with one input for each alternative where a term is about those."""
    states = data.states
    parts = [
        unpack(states.truth(x), states.steps) if isinstance(x, Predicate) else states.values(x)  # type: ignore[arg-type]
        for x in terms
    ]
    return np.concatenate([part.reshape(-1, states.steps) for part in parts], dtype=np.float32).T


def boosted_policy(task: Task, test: Demonstrations) -> list[Array]:
    """Per decision, (P,) log-probabilities on `test`.

    The validation steps choose the trees' size and number. They then join the training steps, as
    they do for the rules' weights.
    """
    terms = _inputs(task)
    validation = (held := task.part("validation")) and held.sample(_MOST_STEPS)
    train, seen = (part.sample(_MOST_STEPS) for part in (task.train, task.seen))
    x = _matrix(terms, train)
    varied = np.nanmax(x, 0, initial=-np.inf) > np.nanmin(x, 0, initial=np.inf)
    varied |= np.isnan(x).any(0) & ~np.isnan(x).all(0)
    x_train = x[:, varied]
    x_seen, x_test = (_matrix(terms, part)[:, varied] for part in (seen, test))
    x_held = _matrix(terms, validation)[:, varied] if validation else x_test
    found = []
    for number in range(len(test.decisions)):
        leaves, trees = _LEAVES[0], 30
        if validation:
            leaves, trees = _tuned(train, x_train, validation, x_held, number)
        peer = _fit(_peer(leaves, trees), seen, x_seen, number)
        found.append(_log_policy(peer, test, x_test, number))
    return found


def boosted_errors(task: Task, test: Demonstrations, name: str) -> Errors:
    """For an amount, those of boosted quantiles.

    They start from the last amount if that helps on the validation steps.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor

    terms, number = _inputs(task), decision_of(Rule(Action(name)), test)
    usual = np.median(task.seen.decisions[number].taken(name, task.seen.states))

    def target(steps: Demonstrations, carried: bool) -> Array:
        taken = steps.decisions[number].taken(name, steps.states)
        return taken - np.nan_to_num(last_of(name, steps.states), nan=usual) if carried else taken

    def boosted(seen: Demonstrations, new: Demonstrations, share: float, carried: bool) -> Array:
        """How far the quantile lies above each new amount."""
        seen = seen.sample(_MOST_STEPS)
        x, decided = _matrix(terms, seen), seen.weight > 0
        usable = ~np.isnan(x[decided]).all(0)
        y, y_new = target(seen, carried), target(new, carried)
        # Where many amounts tie, the quantile loss has no slope to follow.
        y = y + np.random.default_rng(0).normal(0, 1e-3 * y.std(), len(y))
        peer = HistGradientBoostingRegressor(
            "quantile", quantile=share, max_iter=_TREES[-1], early_stopping=True, random_state=0
        )
        peer.fit(x[decided][:, usable], y[decided], _weights(seen))
        return peer.predict(_matrix(terms, new)[:, usable]) - y_new

    carried = False
    if (held := task.part("validation")) and task.vocabulary.spans and name in test.states.columns:
        carried = min(
            (False, True), key=lambda x: abs(boosted(task.train, held, 0.5, x)) @ held.weight
        )
    low, median, high = (boosted(task.seen, test, share, carried) for share in (0.1, 0.5, 0.9))
    return Errors(abs(median), 1.0 * ((low <= 0) & (high >= 0)))


def _peer(leaves: int, trees: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        max_iter=trees,
        max_leaf_nodes=leaves,
        max_bins=63,
        max_features=0.3,
        l2_regularization=1.0,
        early_stopping=False,
        warm_start=True,
        random_state=0,
    )


def _tuned(
    train: Demonstrations, x: Array, validation: Demonstrations, x_held: Array, number: int
) -> tuple[int, int]:
    losses = {}
    for leaves in _LEAVES:
        peer = _peer(leaves, 1)
        before = np.inf
        for trees in _TREES:
            fitted = _fit(peer.set_params(max_iter=trees), train, x, number)
            log_p = _log_policy(fitted, validation, x_held, number)
            loss = losses[leaves, trees] = -float(validation.counts(number) @ log_p)
            if loss > 0.999 * before:
                break
            before = loss
    return min(losses, key=losses.__getitem__)


def _fit(peer: Any, data: Demonstrations, x: Array, number: int) -> Any:
    """None if there is nothing to tell apart."""
    made = data.decisions[number]
    kept = data.weight > 0
    taken = made.options.kind[made.chosen][kept]
    if len(np.unique(taken)) < 2 or not x.shape[1]:
        return None
    return peer.fit(x[kept], taken, _weights(data))


def _weights(data: Demonstrations) -> Array | None:
    """Those of the steps that count. With None, scikit-learn bins the inputs far faster."""
    weight = data.weight[data.weight > 0]
    return None if (weight == 1).all() else weight


def _log_policy(peer: Any, data: Demonstrations, x: Array, number: int) -> Array:
    options = data.decisions[number].options
    chances = np.zeros((options.steps, len(options.actions)))
    if peer:
        chances[:, peer.classes_] = peer.predict_proba(x)
    return options.log_softmax(np.log(chances[options.step, options.kind] + _FLOOR))
