"""How far a reward can be trusted, in figures and in plain words."""

from typing import Any

import numpy as np

from lfir.choice.problem import Fit
from lfir.data.demonstrations import feature, logits
from lfir.irl.reward import RewardProblem, log_likelihood
from lfir.irl.soft import anchor_reward
from lfir.irl.verdict import RARE, Policy, failed_checks, rare_anchor_share
from lfir.logic.formula import REACH, Rule
from lfir.logic.printing import formula_text, rule_text, short_text
from lfir.logic.state_rules import state_rule

_FEW = 10


def diagnose(
    problem: RewardProblem, fit: Fit, temperature: float, policy: Policy
) -> dict[str, Any]:
    """Plain data: the failed checks, weights and held-out fit at several discounts, and notes."""
    mdp = problem.mdp
    test = problem.mdp.counts["test"]
    found: dict[str, Any] = {"transitions": mdp.transitions, "rules": [*map(rule_text, fit.rules)]}
    found |= {"failures": failed_checks(problem, fit, policy), "anchored": bool(mdp.anchor)}
    found["log_likelihood"] = log_likelihood(problem.counts, fit)
    if test.any():
        found["log_loss"] = -log_likelihood(test, fit) / test.sum()
    if mdp.measures_progress:
        return found | {"by_discount": {}, "notes": [_PROGRESS, *_vague_notes(problem, fit)]}
    fits = {problem.discount: fit}
    horizon = 1 - problem.discount
    for discount in (0.0, max(0.0, 1 - 2 * horizon), 1 - horizon / 2) if horizon else (0.9, 0.99):
        fits.setdefault(discount, problem.at(discount).converge(fit.rules, fit.weights))
    by_discount = {discount: fits[discount].weights for discount in sorted(fits)}
    found["by_discount"] = {f"{d:.6g}": (temperature * w).tolist() for d, w in by_discount.items()}
    notes = _anchor_notes(problem, fit, policy) if mdp.anchor else [_SHAPING]
    notes += _state_notes(problem, fit, temperature)
    notes += [f"{x.name!r} always ends its episode, so nothing follows it." for x in mdp.endings]
    if test.any():
        losses = {d: -log_likelihood(test, fits[d]) / test.sum() for d in by_discount}
        shown = ", ".join(f"{loss:.3f} at {discount:.6g}" for discount, loss in losses.items())
        notes.append(f"Held-out log loss by discount, with these rules refitted: {shown}.")
    found["notes"] = [*notes, *_discount_notes(fit, by_discount), *_vague_notes(problem, fit)]
    return found


_SHAPING = (
    "There is no anchor action, so this reward holds only up to shaping: adding any potential of "
    "the next state and taking away that of this one explains the same behaviour."
)
_PROGRESS = (
    "This reward is a measure of progress: the expert prefers moves that raise these counts. It "
    "shapes a reward that is paid only at the goal. The discount and a move's cost are not "
    "identified."
)


def _state_notes(problem: RewardProblem, fit: Fit, temperature: float) -> list[str]:
    arrivals = problem.mdp.arrivals
    if not arrivals or not problem.mdp.vocabulary.relational:
        return []
    if arrivals.goal is None:
        return [
            'No short formula says where episodes end. If they have a goal, end each with a "done" '
            "line that gives its last state."
        ]
    bonus = state_rule(REACH, arrivals.goal)
    if bonus not in fit.rules or not 0 < problem.discount < 1:
        return []
    cost = temperature * fit.weights[fit.rules.index(bonus)] * (1 / problem.discount - 1)
    return [
        "A bonus at the goal and a cost for every move cause the same haste, so only their sum "
        f"shows. The bonus could as well be a cost of {cost:.3g} a move."
    ]


def _anchor_notes(problem: RewardProblem, fit: Fit, policy: Policy) -> list[str]:
    mdp = problem.mdp
    visits = problem.visits
    assert mdp.anchor
    name = mdp.anchor.name
    anchor = mdp.on_anchor
    rare = rare_anchor_share(policy, name)
    notes = [
        f"Rewards are relative to {name!r}, which is taken to be worth 0 in every state. "
        "Demonstrations do not reveal their scale.",
        f"The policy rules give the anchor a chance below {RARE:.0%} in {rare:.0%} of steps.",
    ]
    for body in dict.fromkeys(rule.body for rule in fit.rules):
        where = feature(Rule(mdp.anchor, body), mdp.states, mdp.options).where
        if problem.counts[where].sum() < _FEW:
            notes.append(
                f"Where {formula_text(body)}, the anchor was chosen fewer than {_FEW} times: "
                "too rarely to trust the reward there."
            )
    if problem.discount < 1:
        rough = anchor_reward(mdp.dynamics, problem.start, anchor, problem.discount)
        refined = logits(fit.rules, fit.weights, mdp.states, mdp.options)
        weight = visits[mdp.options.step] * ~anchor
        gap = np.sqrt(np.average((rough - refined) ** 2, weights=weight))
        notes.append(
            f"The raw anchor estimate differs from these rules by {gap:.2f} temperatures in a "
            "typical step. A large gap means that one of the two misses something."
        )
    return notes


def _discount_notes(fit: Fit, by_discount: dict[float, Any]) -> list[str]:
    weights = np.array(list(by_discount.values()))
    span = f"between discounts {min(by_discount):.6g} and {max(by_discount):.6g}"
    flipped = [r for r, w in zip(fit.rules, weights.T, strict=True) if w.min() < 0 < w.max()]
    if not flipped:
        return [f"No weight changes sign {span}."]
    return [f"The sign of {short_text(rule)} changes {span}." for rule in flipped]


def _vague_notes(problem: RewardProblem, fit: Fit) -> list[str]:
    errors = np.sqrt(fit.covariance.diagonal()) * problem.units(fit.rules)
    vague = [rule for rule, error in zip(fit.rules, errors, strict=True) if error > 2]
    return [f"The demonstrations barely identify the weight of {short_text(r)}." for r in vague]
