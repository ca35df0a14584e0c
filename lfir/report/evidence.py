"""The counts behind each rule. Anything that rests on fewer than 10 groups is withheld."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lfir.choice.forecasts import chances, log_chances
from lfir.choice.intervals import mean_interval
from lfir.data.demonstrations import Demonstrations, feature, logits
from lfir.data.episodes import FEWEST
from lfir.data.task import Task
from lfir.logic.formula import TRUE, Literal, Ramp, Rule, Scale
from lfir.logic.packed import Array
from lfir.logic.predicates import Compare
from lfir.logic.printing import number_text
from lfir.logic.thresholds import in_order
from lfir.model import Model
from lfir.report.amounts import holds_at, observations
from lfir.search.effects import decision_of

HIDDEN = "hidden"


def few(groups: Array) -> bool:
    """Whether some steps come from at least one, but fewer than 10, groups."""
    return 0 < len(np.unique(groups)) < FEWEST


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
    if rule.action in task.data.decisions[decision_of(rule, task.data)].options.graded:
        return _graded(rule, task)
    fires, chosen, step, group = cases = _cases(rule, task.data)
    found = {"Applies to": _support(np.unique(step[fires]), task.data)}
    rates = _sides(cases)
    if rule.is_intercept:
        return {"Chosen where it is allowed": _followed(cases)}
    if rule.scale and rule.body == TRUE:
        cut, above = _upper_half(rule.scale, task)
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


def _support(steps: Array, data: Demonstrations) -> str:
    if few(data.group[steps]) or few(np.delete(data.group, steps)):
        return HIDDEN
    episodes = len(np.unique(data.episode[steps]))
    exact = not 0 < len(np.unique(data.episode)) - episodes < FEWEST
    return f"{len(steps):,} steps in {f'{episodes:,}' if exact else 'nearly all'} episodes"


def _graded(rule: Rule, task: Task) -> dict[str, str]:
    """For a head of an amount or of levels: raw means, or rates, with the rule and without."""
    data, decision = task.data, decision_of(rule, task.data)
    values, counted = observations(rule.action, data, decision)
    holds = holds_at(rule, data, decision)
    if rule.is_intercept:
        return {}
    found = {"Applies to": _support(np.flatnonzero(holds & counted), data)}
    if values is None:
        return found
    what, where = "Rate" if values.dtype == bool else "Mean", "when it applies"
    if rule.scale and rule.body == TRUE:
        cut, above = _upper_half(rule.scale, task)
        holds = holds_at(Rule(rule.action, above), data, decision)
        found, where = {}, f"above {number_text(cut)}"
    sides = []
    for side in (holds & counted, ~holds & counted):
        if values.dtype == bool or not side.any():
            sides.append(rate(values[side], data.group[side]))
        else:
            sides.append(HIDDEN if few(data.group[side]) else f"{values[side].mean():.3g}")
    sides = [HIDDEN] * 2 if HIDDEN in sides else sides
    return found | {f"{what} {where}": sides[0], f"{what} otherwise": sides[1]}


def _upper_half(scale: Scale, task: Task) -> tuple[float, Literal]:
    """Where to divide a slope's or a ramp's cases, and the test for those above."""
    if isinstance(scale, Ramp):
        cut = float(f"{(scale.start + scale.end) / 2:.10g}")
    else:
        ordered = in_order(task.data.states.values(scale.quantity))
        cut = scale.origin or float(f"{np.median(ordered) if len(ordered) else 0:.2g}")
    return cut, Literal(Compare(scale.quantity, ">", cut), scale.args)


def log_loss(rules: Mapping[Rule, float], data: Demonstrations, decision: int) -> float:
    options = data.decisions[decision].options
    log_policy = options.log_policy(logits([*rules], [*rules.values()], data.states, options))
    return -float(np.average(log_chances(data, decision, log_policy), weights=data.weight))


def calibration(model: Model, data: Demonstrations) -> list[tuple[float, ...]]:
    """Predicted and observed rates, and the latter's 95% interval, in bins that are merged until
    both outcomes are common."""
    parts = []
    for number, log_p in enumerate(model.log_policy(data)):
        p = chances(data.decisions[number].options, log_p, data.states)
        options = data.decisions[number].options.discrete
        shown = (options.kind >= data.decisions[number].binary) & (data.weight[options.step] > 0)
        taken = data.discrete.counts(number) > 0
        parts.append((p[shown], taken[shown], data.group[options.step][shown]))
    p, chosen, group = map(np.concatenate, zip(*parts, strict=True))
    bins = np.minimum((p * 10).astype(int), 9)
    points: list[tuple[float, ...]] = []
    waiting = np.zeros(len(p), bool)
    for index in np.unique(bins):
        waiting |= bins == index
        enough = len(np.unique(group[waiting])) >= FEWEST
        if enough and rate(chosen[waiting], group[waiting]) != HIDDEN:
            observed = mean_interval(chosen[waiting], np.ones(waiting.sum()), group[waiting])
            points.append((float(p[waiting].mean()), *np.clip(observed, 0, 1).tolist()))
            waiting[:] = False
    return points
