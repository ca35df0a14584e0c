"""Checks of a reward against the data, and the verdict that they add up to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from lfir.choice.forecasts import chances
from lfir.choice.problem import Fit, Observed, Problem, observed
from lfir.data.demonstrations import Demonstrations, log_of, total
from lfir.irl.dynamics import MatrixDynamics
from lfir.irl.planning import plan
from lfir.irl.reward import RewardProblem, log_likelihood
from lfir.irl.soft import agreement
from lfir.logic.packed import Array
from lfir.logic.printing import short_text
from lfir.logic.weighted import WeightedRule

RARE = 0.02
"""An action with less chance than this under the policy rules is all but unseen."""

_MANY_STEPS = 0.1
_FAR_WORSE = 0.1
_HISTORY_MATTERS = 0.02
_LEAST_LOSS = 0.01  # Nats per step. Shares of a loss near zero would mean nothing.
_CHANCE = 1e-4
_LONGEST = 0.99  # The discount that a plan's steps are counted with, at most.


class Policy(NamedTuple):
    """What a reward is checked against: the policy rules, and one decision of the steps."""

    rules: Sequence[WeightedRule]
    decision: int
    train: Demonstrations
    test: Demonstrations | None

    def on(self, steps: Demonstrations) -> tuple[Observed, Array]:
        """Some steps' discrete choices, and (P,) the rules' chance of each option."""
        options = steps.decisions[self.decision].options
        log_policy = options.log_policy(total(self.rules, steps.states, options))
        return observed(steps.discrete, self.decision), chances(options, log_policy, steps.states)


def failed_checks(problem: RewardProblem, fit: Fit, policy: Policy) -> list[str]:
    """For each check that failed, what was found and what to try."""
    checks = [_rare_anchor, _poor_fit, _history, _plans_leave]
    if problem.mdp.measures_progress:
        checks = [_poor_ranking]
    return [failure for check in checks if (failure := check(problem, fit, policy))]


def verdict(failures: Sequence[str], anchored: bool, discounted: bool = True) -> str:
    """The sentence that a reward opens with."""
    if failures:
        checks = "1 check" if len(failures) == 1 else f"{len(failures)} checks"
        return f"Do not rely on this reward yet: {checks} failed."
    if not discounted:
        return "No check failed. None can confirm that the facts hold all that the expert knew."
    anchor = "that the anchor is worth 0 everywhere, " if anchored else ""
    return (
        f"No check failed. None can confirm {anchor}that the expert plans with this discount, "
        "or that the data holds all that they knew."
    )


def rare_anchor_share(policy: Policy, name: str) -> float:
    """The share of training steps in which the policy rules give the anchor almost no chance."""
    (_, options, counts), chance = policy.on(policy.train)
    on_anchor = options.kind == [action.name for action in options.actions].index(name)
    return float(np.average(chance[on_anchor] < RARE, weights=options.per_step(counts)))


def _rare_anchor(problem: RewardProblem, fit: Fit, policy: Policy) -> str | None:
    anchor = problem.mdp.anchor
    if anchor is None or (share := rare_anchor_share(policy, anchor.name)) < _MANY_STEPS:
        return None
    return (
        f"The anchor is rare: its chance is below {RARE:.0%} in {share:.0%} of steps, where the "
        "reward rests on the rules' form and not on evidence. Try a commoner action as "
        "--model.anchor_action."
    )


def _poor_fit(problem: RewardProblem, fit: Fit, policy: Policy) -> str | None:
    held_out = problem.mdp.counts["test"]
    counts, steps = (held_out, policy.test) if held_out.any() else (problem.counts, policy.train)
    assert steps
    if problem.mdp.from_train is None:  # The process may hold only a sample of the steps.
        direct = -counts @ log_of(problem.start) / counts.sum()
    else:
        (*_, chosen), chance = policy.on(steps)
        direct = -chosen @ log_of(chance) / chosen.sum()
    implied = -log_likelihood(counts, fit) / counts.sum()
    if implied - direct < max(_FAR_WORSE * direct, _LEAST_LOSS):
        return None
    return (
        f"The reward fits far worse than the policy rules: a log loss of {implied:.3f} against "
        f"{direct:.3f}. Try another --model.discount, a larger --model.search.max_rules, or more "
        "columns of the state."
    )


def _poor_ranking(problem: RewardProblem, fit: Fit, policy: Policy) -> str | None:
    """A measure of progress claims only which moves are best, and not by what odds."""
    counts = problem.mdp.counts["test"] if problem.mdp.counts["test"].any() else problem.counts
    implied, direct = (
        agreement(problem.options, counts, some) for some in (fit.point.policy, problem.start)
    )
    if implied >= (1 - _FAR_WORSE) * direct:
        return None
    return (
        "The reward fits far worse than the policy rules: its best-paying move is the expert's in "
        f"{implied:.0%} of steps, against {direct:.0%}. Look a few moves ahead when acting on it, "
        "or try a larger --model.search.max_nodes."
    )


def _history(problem: RewardProblem, fit: Fit, policy: Policy) -> str | None:
    """Whether the policy rules that see beyond the state add to the reward's own policy."""
    mdp = problem.mdp
    beyond = [x.rule for x in policy.rules if mdp.sees_beyond_state(x.rule)]
    implied = log_of(fit.point.policy)
    if mdp.from_train is None:
        steps = Observed(mdp.states, mdp.options, problem.counts)
    else:
        steps, implied = observed(policy.train.discrete, policy.decision), implied[mdp.from_train]
    beyond = [rule for rule in beyond if rule.action in steps.options.groundings]
    if not beyond:
        return None
    added = Problem(steps, (), (), problem.l2)
    added.offset = implied
    before = steps.counts @ implied
    gain = added.fit(beyond, np.zeros(len(beyond))).point.value - before
    least = max(-_HISTORY_MATTERS * before, _LEAST_LOSS * steps.counts.sum())
    if gain < max(least, chdtri(len(beyond), _CHANCE) / 2):
        return None
    strongest = max(beyond, key=lambda rule: added.fit([rule], [0.0]).point.value)
    return (
        f"History matters: rules that see more than the state, such as {short_text(strongest)}, "
        f"take {-gain / before:.0%} off the reward's log loss. Make that history a column."
    )


def _plans_leave(problem: RewardProblem, fit: Fit, policy: Policy) -> str | None:
    """Follows the best plan from the demonstrated states. Fitted transitions have no plans."""
    mdp = problem.mdp
    if not isinstance(mdp.dynamics, MatrixDynamics):
        return None
    options = mdp.options
    planned = plan(mdp.dynamics, problem.rewards(fit), problem.discount)
    future = mdp.dynamics.future(planned, min(problem.discount, _LONGEST))
    visits = problem.visits + future.transposed(problem.visits[options.step] * planned)
    unseen = (problem.start < RARE) & (problem.counts == 0)
    if mdp.from_train is not None:  # In a state that nobody visited, the policy is a guess too.
        unseen |= problem.visits[options.step] == 0
    share = visits @ options.per_step(planned * unseen) / visits.sum()
    if share < _MANY_STEPS:
        return None
    return (
        f"Plans leave the data: {share:.0%} of the best plan's steps are moves that nobody made. "
        "Act on the policy rules, or in a table on model.plan, which does not pay for those."
    )
