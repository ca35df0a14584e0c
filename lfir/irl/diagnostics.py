"""How far a reward can be trusted, in figures and in plain words."""

from typing import Any

import numpy as np

from lfir.data.demonstrations import feature, logits
from lfir.irl.problem import Fit
from lfir.irl.reward import RewardProblem, log_likelihood
from lfir.irl.soft import anchor_reward
from lfir.logic.formula import Rule
from lfir.logic.printing import formula_text, rule_text

_RARE = 0.02
_FEW = 10


def diagnose(problem: RewardProblem, fit: Fit, temperature: float) -> dict[str, Any]:
    """Plain data: the implied policy's held-out fit, weights at other discounts, and notes."""
    mdp = problem.mdp
    test = problem.mdp.counts["test"]
    found: dict[str, Any] = {"transitions": mdp.transitions, "rules": [*map(rule_text, fit.rules)]}
    if test.any():
        found["log_loss"] = -log_likelihood(test, fit) / test.sum()
    found["log_likelihood"] = log_likelihood(problem.counts, fit)
    by_discount = {problem.discount: fit.weights}
    horizon = 1 - problem.discount
    for discount in (0.0, max(0.0, 1 - 2 * horizon), 1 - horizon / 2) if horizon else (0.9, 0.99):
        other = RewardProblem(mdp, problem.start, discount, problem.l2, ("train", "validation"))
        other.signs = problem.signs
        by_discount.setdefault(discount, other.converge(fit.rules, fit.weights).weights)
    found["by_discount"] = {
        f"{discount:.6g}": (temperature * by_discount[discount]).tolist()
        for discount in sorted(by_discount)
    }
    notes = _anchor_notes(problem, fit) if mdp.anchor else [_SHAPING]
    found["notes"] = [*notes, *_discount_notes(fit, by_discount), *_vague_notes(problem, fit)]
    return found


_SHAPING = (
    "There is no anchor action, so this reward holds only up to shaping: adding any potential of "
    "the next state and taking away that of this one explains the same behaviour."
)


def _anchor_notes(problem: RewardProblem, fit: Fit) -> list[str]:
    mdp = problem.mdp
    visits = problem.visits
    assert mdp.anchor
    name = mdp.anchor.name
    anchor = mdp.on_anchor
    rare = visits @ (fit.point.probabilities[anchor] < _RARE) / visits.sum()
    notes = [
        f"Rewards are relative to {name!r}, which is taken to be worth 0 in every state. "
        "Demonstrations cannot confirm that, nor reveal the discount or the reward's scale.",
        f"The anchor has a chance below {_RARE:.0%} in {rare:.0%} of steps."
        + (" There the reward rests on the rules' form, not on evidence." if rare >= 0.01 else ""),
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
    return [f"The sign of {rule_text(rule)} changes {span}." for rule in flipped]


def _vague_notes(problem: RewardProblem, fit: Fit) -> list[str]:
    errors = np.sqrt(fit.covariance.diagonal()) * problem.units(fit.rules)
    vague = [rule for rule, error in zip(fit.rules, errors, strict=True) if error > 2]
    return [f"The demonstrations barely identify the weight of {rule_text(r)}." for r in vague]
