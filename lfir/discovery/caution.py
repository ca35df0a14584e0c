"""Second thoughts on discovered rules, taken on all the steps that the weights are fitted on."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from lfir.data.demonstrations import Demonstrations, feature
from lfir.discovery.effects import decision_of
from lfir.irl.intervals import clustered_errors
from lfir.irl.objectives import observed
from lfir.irl.problem import Fit, Problem
from lfir.logic import formula as f
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.printing import rule_text
from lfir.logic.terms import Term
from lfir.logic.weighted import WeightedRule
from lfir.people.dispersion import varies_within
from lfir.search.dependence import Dependence
from lfir.search.search import Weighted, weighted

_CLUSTERED = 1.5  # The ratio of variances above which a rule's evidence comes in groups.
_ENOUGH = 6.0  # The squared z-score over groups that such a rule then needs.
_ENOUGH_FOR_WHO = 12.0  # That of a rule about who is deciding: about twice its price.
_SELECTION = 4.0
_DETERMINED = 0.15  # The share of the doubt about an action that may remain.
_SAMPLE = 20_000


def held_by_groups(
    rules: Weighted, fixed: Collection[Rule], data: Demonstrations, decision: int, l2: float
) -> Weighted:
    """Drop, weakest first, the rules that many steps support but too few groups do."""
    problem = Problem(observed(data, decision), None, (), (), l2)
    while len(np.unique(data.group)) > 2:
        fit = problem.fit(list(rules), list(rules.values()))
        variance = clustered_errors(problem, fit, data.group) ** 2
        scores = fit.weights**2 / variance
        doubtful = (scores < _ENOUGH) & (variance > _CLUSTERED * fit.covariance.diagonal())
        doubtful &= [not rule.is_intercept and rule not in fixed for rule in fit.rules]
        if not doubtful.any():
            break
        rules = weighted(fit)
        del rules[fit.rules[int(np.where(doubtful, scores, np.inf).argmin())]]
    return rules


def held_without_the_past(
    rules: Weighted, fixed: Collection[Rule], dependence: Dependence, decision: int, l2: float
) -> Weighted:
    """Drop, weakest first, the rules about who is deciding that a chance draw of people explains.

    Rules on earlier choices take up people's own leanings, so that beside them the steps look
    independent and such a rule comes cheap. It is therefore tested without them.
    """
    data = dependence.data
    present = [r for r in rules if all(dependence.exempt.isdisjoint(t.names) for t in r.terms)]
    if len(present) == len(rules):
        return rules
    doubted = {rule for rule in present if rule not in fixed and not varies_within(rule, data)}
    problem = Problem(observed(data, decision), None, (), (), l2)
    while doubted.intersection(present):
        fit = problem.fit(present, [rules[rule] for rule in present])
        dependence.update(fit.point.probabilities)
        effects = np.array(
            [max(map(dependence.design_effect, r.terms), default=1) for r in present]
        )
        scores = fit.weights**2 / (effects * fit.covariance.diagonal())
        scores[(effects < _CLUSTERED) | [rule not in doubted for rule in present]] = np.inf
        if scores.min() > _ENOUGH_FOR_WHO:
            break
        weakest = present.pop(int(scores.argmin()))
        rules = {rule: weight for rule, weight in rules.items() if rule != weakest}
    return rules


def shrinkage(fit: Fit, design_effects: Mapping[Rule, float]) -> dict[Rule, float]:
    """A ridge strength for each discovered rule, against the winner's curse.

    A rule was chosen partly for its luck, so its weight w is too large, the more so the weaker its
    z-score. A ridge of c / w^2 multiplies the weight by z^2 / (z^2 + c): with c = 4, by 0.8 at
    z = 4 and by 0.96 at z = 10.
    """
    weights = weighted(fit)
    return {
        rule: _SELECTION * effect / weights[rule] ** 2
        for rule, effect in design_effects.items()
        if weights[rule]
    }


def giveaways(
    rules: Sequence[WeightedRule], data: Demonstrations, suspects: Collection[str]
) -> list[str]:
    """Warnings about actions that some rules all but determine from the present row.

    The rules' conditions on the present row are refitted without the others. An action counts as
    determined when that leaves under 15% of the doubt about whether it is taken.
    """
    data = data.sample(_SAMPLE)
    notes = []
    for number, decision in enumerate(data.decisions):
        options = decision.options
        present = [
            _on_the_row(r.rule, suspects) for r in rules if r.rule.action in options.groundings
        ]
        kept = list(dict.fromkeys(rule for rule in present if rule))
        if not any(rule.terms for rule in kept):
            continue
        problem = Problem(observed(data, number), None, (), (), 0.05)
        fit = problem.fit(kept, np.zeros(len(kept)))
        plain = [rule for rule in kept if rule.is_intercept]
        doubts = [_doubt(problem, x) for x in (fit, problem.fit(plain, np.zeros(len(plain))))]
        enough = np.bincount(options.kind, problem.counts, len(options.actions)) >= 10
        sure = np.flatnonzero(enough & (doubts[0] < _DETERMINED * doubts[1]))
        actions = [options.actions[kind] for kind in sure if kind >= decision.binary]
        strength = abs(fit.weights) * problem.units(kept)
        strong = [
            rule for rule, size in zip(kept, strength, strict=True) if size > strength.max() / 3
        ]
        strong = [rule for rule in strong if rule.action in actions and rule.terms] or strong
        names = list(dict.fromkeys(n for rule in strong for term in rule.terms for n in term.names))
        if actions and names:
            notes.append(
                f"The present row all but determines {', '.join(a.name for a in actions[:5])}, "
                f"through {', '.join(map(repr, names[:6]))}. If a column is filled in after the "
                "decision, list it in --data.outcomes or --data.ignore."
            )
    return notes


def _on_the_row(rule: Rule, suspects: Collection[str]) -> Rule | None:
    """The rule without its conditions that read no suspect column at the present step."""

    def reads(terms: Sequence[Term]) -> bool:
        return any(name in suspects for term in terms for name in term.present_names)

    if rule.is_intercept:
        return rule
    parts = [
        x for x in f.parts_of("and", rule.body) if reads(rule._replace(body=x, scale=None).terms)
    ]
    scale = rule.scale if rule.scale and reads([rule.scale.quantity]) else None
    return Rule(rule.action, f.join("and", parts), scale) if parts or scale else None


def _doubt(problem: Problem, fit: Fit) -> Array:
    """For each action, the log loss of taking it or not, summed over its options."""
    options = problem.options
    p = fit.point.probabilities.clip(1e-12, 1 - 1e-12)
    passed = problem.visits[options.step] - problem.counts
    loss = -problem.counts * np.log(p) - passed * np.log1p(-p)
    return np.bincount(options.kind, loss, len(options.actions))


def against_raw_rates(
    rule: WeightedRule, others: Sequence[WeightedRule], data: Demonstrations
) -> str | None:
    """Why a rule's sign contradicts the raw rates, if it does.

    Then other rules already push further in the raw direction where this one applies. The
    sentence names the one that pushes most.
    """
    number = decision_of(rule.rule, data)
    options = data.decisions[number].options
    where, step, *_ = options.groundings[rule.rule.action]
    weight = data.weight[step]
    if rule.rule.is_intercept or not weight.any():
        return None

    def relative(values: Array) -> Array:
        """At the rule's options, less the mean over the same step's options."""
        return (values - (options.per_step(values) / np.diff(options.starts))[options.step])[where]

    own = feature(rule.rule, data.states, options).dense(len(options))[where]
    own = weight * (own - np.average(own, weights=weight))
    if rule.weight * (own @ relative(1.0 * (data.counts(number) > 0))) >= 0:
        return None
    pushes = {
        other: other.weight
        * (own @ relative(feature(other.rule, data.states, options).dense(len(options))))
        for other in others
        if other is not rule and not other.rule.is_intercept
    }
    strongest = min(pushes, key=lambda other: pushes[other] * rule.weight, default=None)
    direction = "rarer" if rule.weight > 0 else "commoner"
    reason = f", chiefly {rule_text(strongest.rule)}" if strongest else ""
    return (
        f"In the raw counts the action is {direction} where this rule applies. The rule corrects "
        f"others that go further there{reason}. Read them together."
    )
