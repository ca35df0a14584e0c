"""The counts behind each rule. Anything that rests on fewer than 10 groups is withheld."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lfir.data.demonstrations import Decision, Demonstrations, feature, logits
from lfir.data.task import Task
from lfir.logic.formula import TRUE, Literal, Ramp, Rule, Scale
from lfir.logic.packed import Array
from lfir.logic.predicates import Compare
from lfir.logic.printing import number_text
from lfir.logic.thresholds import in_order
from lfir.model import Model
from lfir.search.effects import decision_of

FEWEST = 10
HIDDEN = "hidden"


def few(groups: Array) -> bool:
    """Whether some steps come from at least one, but fewer than 10, groups."""
    return 0 < len(np.unique(groups)) < FEWEST


def count(number: int) -> str:
    return f"fewer than {FEWEST}" if 0 < number < FEWEST else f"{number:,}"


def rate(hits: Array, groups: Array) -> str:
    """A share. Both its sides must be large, as either would give the other away."""
    if not len(hits):
        return "no cases"
    return HIDDEN if few(groups[hits]) or few(groups[~hits]) else f"{hits.mean():.1%}"


class _Cases(NamedTuple):
    """For each option of a rule's action: whether it fires, was chosen, its step and group."""

    fires: Array
    chosen: Array
    step: Array
    group: Array


def _cases(rule: Rule, data: Demonstrations) -> _Cases:
    decision = data.decisions[decision_of(rule, data)]
    where, step, *_ = decision.options.groundings[rule.action]
    fires = np.zeros(len(decision.options), bool)
    fires[feature(rule, data.states, decision.options).where] = True
    decided = data.weight[step] > 0
    where = where[decided]
    step = step[decided]
    return _Cases(fires[where], decision.chosen[step] == where, step, data.group[step])


def _sides(cases: _Cases) -> list[str]:
    """The share of options chosen where the rule fires, and where it does not."""
    rates = [rate(cases.chosen[side], cases.group[side]) for side in (cases.fires, ~cases.fires)]
    return [HIDDEN] * 2 if HIDDEN in rates else rates  # With the overall rate, one gives the other.


def _followed(cases: _Cases) -> str:
    """Of the steps at which the rule fires, the share in which such an option was chosen."""
    fires, chosen, step, group = cases
    steps, first = np.unique(step[fires], return_index=True)
    return rate(np.isin(steps, step[fires & chosen]), group[fires][first])


def evidence(rule: Rule, task: Task) -> dict[str, str]:
    """Support and raw rates over all steps; precision and recall over held-out ones.

    Where a step can hold several of the action's options, a rate says which of the two it counts.
    """
    fires, chosen, step, group = cases = _cases(rule, task.data)
    steps = np.unique(step[fires])
    elsewhere = np.delete(task.data.group, steps)
    support = HIDDEN
    if not few(group[fires]) and not few(elsewhere):
        episodes = len(np.unique(task.data.episode[steps]))
        exact = not 0 < len(np.unique(task.data.episode)) - episodes < FEWEST
        support = f"{len(steps):,} steps in {f'{episodes:,}' if exact else 'nearly all'} episodes"
    found = {"Applies to": support}
    rates = _sides(cases)
    if rule.is_intercept:
        return {"Chosen where it is allowed": _followed(cases)}
    if rule.scale and rule.body == TRUE:
        cut = _middle(rule.scale, task)
        above = Literal(Compare(rule.scale.quantity, ">", cut), rule.scale.args)
        rates = _sides(_cases(Rule(rule.action, above), task.data))
        chosen_is = "Options chosen" if rule.action.arity else "Chosen"
        found = {f"{chosen_is} above {number_text(cut)}": rates[0]}
        found[f"{chosen_is} otherwise"] = rates[1]
    elif rule.body != TRUE:
        if rule.action.arity:
            found["Of those, an option that it holds for is chosen"] = _followed(cases)
        else:
            found |= {"Chosen when it applies": rates[0], "Chosen otherwise": rates[1]}
        if test := task.part("test"):
            fires, chosen, step, group = cases = _cases(rule, test)
            found["Held-out precision"] = _followed(cases)
            found["Held-out recall"] = rate(fires[chosen], group[chosen])
    return found


def _middle(scale: Scale, task: Task) -> float:
    """Where to divide a slope's or a ramp's cases."""
    if isinstance(scale, Ramp):
        return float(f"{(scale.start + scale.end) / 2:.10g}")
    ordered = in_order(task.data.states.values(scale.quantity))
    return scale.origin or float(f"{np.median(ordered) if len(ordered) else 0:.2g}")


def log_loss(
    rules: Sequence[Rule],
    weights: Array | Sequence[float],
    data: Demonstrations,
    decision: Decision,
) -> float:
    scores = logits(rules, weights, data.states, decision.options)
    return -float(
        np.average(decision.options.log_softmax(scores)[decision.chosen], weights=data.weight)
    )


def calibration(model: Model, data: Demonstrations) -> list[tuple[float, float]]:
    """Predicted and observed rates, in bins that are merged until both outcomes are common."""
    parts = []
    for number, log_p in enumerate(model.log_policy(data)):
        options = data.decisions[number].options
        shown = (options.kind >= data.decisions[number].binary) & (data.weight[options.step] > 0)
        taken = data.counts(number) > 0
        parts.append((np.exp(log_p[shown]), taken[shown], data.group[options.step][shown]))
    p, chosen, group = map(np.concatenate, zip(*parts, strict=True))
    bins = np.minimum((p * 10).astype(int), 9)
    points = []
    waiting = np.zeros(len(p), bool)
    for index in np.unique(bins):
        waiting |= bins == index
        enough = len(np.unique(group[waiting])) >= FEWEST
        if enough and rate(chosen[waiting], group[waiting]) != HIDDEN:
            points.append((float(p[waiting].mean()), float(chosen[waiting].mean())))
            waiting[:] = False
    return points
