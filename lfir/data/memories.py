"""What the training steps offer for learned values: what to remember, by what, and from when."""

from collections.abc import Collection

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import ANY_ACTION, Action, Formula, Literal
from lfir.logic.packed import Labels
from lfir.logic.signature import Signature
from lfir.logic.terms import Quantity
from lfir.logic.thresholds import Thresholds, in_order

_MOST_KEYS = 8
_MOST_CODES = 12  # A numeric column with more values is taken as an amount.
_MOST_LABELS = 6  # Of an outcome, each of which may be learned.


def memories(
    train: Demonstrations, signature: Signature, summaries: Collection[str]
) -> list[p.Memory]:
    """The ways to remember that reach some earlier step, the plainest first.

    A column gets a memory for each value if its values come back after others have come between.
    """
    states = train.states
    episodes, groups = (len(np.unique(unit)) for unit in (train.episode, train.group))
    plain = [p.EPISODE] * (episodes < len(train)) + [p.Memory(None, True)] * (groups < episodes)
    returns: dict[p.Memory, int] = {}
    for name in states.columns:
        if name in (*signature.outcomes, *signature.per_object, *summaries):
            continue
        values = states.numbers(name)
        if name in signature.numbers and len(np.unique(values)) > _MOST_CODES:
            continue
        for reach in plain:
            memory = reach._replace(each=p.Column(name))
            series = states.timeline(0, memory)
            ago = series.since(np.ones(len(train), bool), states.timeline(0, reach).turn)
            if count := int((ago > 1).sum()):
                returns[memory] = count
    return plain + sorted(returns, key=lambda x: (x.across, -returns[x]))[:_MOST_KEYS]


def learnable(
    train: Demonstrations, signature: Signature, summaries: Collection[str]
) -> dict[Quantity, tuple[float, ...]]:
    """Each outcome, with the starts to try: 0, and its typical value.

    A log without outcomes can show the result of a choice only at the next step.
    """
    states = train.states
    actions = {action.name for made in train.decisions for action in made.options.actions}
    decided = {*signature.outcomes[:1], *actions, *signature.ordered}
    outcomes = [name for name in signature.outcomes if name not in decided]
    found: list[Quantity] = []
    for name in outcomes:
        column, cells = signature.column(name), states.columns[name]
        if not isinstance(cells, Labels):
            found += [column, *[p.Sign(column)] * _has_both_signs(in_order(cells))]
            continue
        counts = np.bincount(cells.codes[cells.codes >= 0], minlength=len(cells.names))
        for code in np.argsort(-counts, kind="stable")[:_MOST_LABELS]:
            test = Literal(p.Category(column, cells.names[code]), (0,) * column.arity)
            found += [p.Holds(test)] * int(counts[code] > 1)
    if not any(name in signature.numbers for name in outcomes):
        shown = [x for x, arity in signature.facts.items() if not arity and not outcomes]
        barred = {*signature.outcomes, *signature.per_object, *summaries}
        for name in (x for x in [*signature.numbers, *shown] if x not in barred):
            if _changes(train, p.Next(p.Column(name))):
                found.append(p.Next(p.Column(name)))
    starts: dict[Quantity, tuple[float, ...]] = {}
    for target in found:
        ordered = in_order(states.values(target))
        if thresholds := Thresholds.of(ordered):
            typical = float(f"{ordered.mean():.1g}")
            far = thresholds.low - thresholds.spread > 0 or thresholds.high + thresholds.spread < 0
            starts[target] = (typical, 0.0) if far else (0.0, typical)
    return starts


def _has_both_signs(ordered: np.ndarray) -> bool:
    """Whether the sign says anything that the number does not."""
    return bool(len(np.unique(ordered)) > 3 and ordered[0] < 0 < ordered[-1])


def _changes(train: Demonstrations, following: p.Next) -> bool:
    now, then = train.states.values(following.column), following.evaluate(train.states)
    return bool((np.abs(then - now) > 0).any())


def taken(train: Demonstrations, signature: Signature) -> dict[Action, list[Formula]]:
    """By head, the tests that say when its action was taken; for yes/no, also when it was not.

    An amount or a level is taken at every step.
    """
    found: dict[Action, list[Formula]] = {Action(name): [f.TRUE] for name in signature.ordered}
    if signature.alternatives:
        chosen = signature.taken(ANY_ACTION)
        return found | {ANY_ACTION: [chosen]} if chosen else found
    for made in train.decisions:
        for action in made.options.actions[made.binary :]:
            if test := signature.taken(action):
                found[action] = [test, *[f.negate(test)] * made.binary]
    return found
