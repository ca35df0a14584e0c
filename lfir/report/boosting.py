"""Gradient boosting on a table's steps, as a yardstick for the rules. It needs scikit-learn."""

from typing import Any

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.task import Task
from lfir.logic.formula import ANY_ACTION
from lfir.logic.packed import Array, Labels, unpack
from lfir.logic.predicates import Category, Column, Past
from lfir.logic.terms import Predicate, Term

_MOST_STEPS = 20_000
_MOST_INPUTS = 300
_MOST_ACTIONS = 30
_TREES = (4, 8, 16, 30, 50, 80, 120, 200, 300)  # Tried in turn, while the validation steps gain.
_LEAVES = (4, 12)
_FLOOR = 1e-4  # The least chance of an action, so that one that training lacked costs finitely.


def can_boost(task: Task) -> bool:
    """Whether the steps are a table's, with named actions and something to learn from."""
    actions = [decision.options.actions for decision in task.data.decisions]
    named = all(len(some) <= _MOST_ACTIONS and ANY_ACTION not in some for some in actions)
    plain = not any(action.arity for some in actions for action in some)
    return named and plain and not task.vocabulary.relational and bool(_inputs(task))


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
    validation = task.part("validation")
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
    weight = data.weight[kept]
    return peer.fit(x[kept], taken, None if (weight == 1).all() else weight)


def _log_policy(peer: Any, data: Demonstrations, x: Array, number: int) -> Array:
    options = data.decisions[number].options
    chances = np.zeros((options.steps, len(options.actions)))
    if peer:
        chances[:, peer.classes_] = peer.predict_proba(x)
    return options.log_softmax(np.log(chances[options.step, options.kind] + _FLOOR))
