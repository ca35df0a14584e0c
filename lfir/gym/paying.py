"""What a model pays an agent along one environment's episodes."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from lfir.errors import InputError
from lfir.gym.policy import REMEMBERED, Moment, Policy, frozen, thawed
from lfir.model import Model

USUAL_DISCOUNT = 0.99
"""That of Stable-Baselines3's agents, and of most others."""

Payment = Callable[[Policy, Moment, Any, Moment, bool], float]
"""From the policy, a state, an action, the next state and whether that ends the episode."""


def payment(model: Model, pay: str | None, discount: float | None) -> Payment:
    if pay not in (None, "advice", "reward"):
        raise InputError(f'pay must be "advice" or "reward", not {pay!r}.')
    if discount is not None and not 0 <= discount <= 1:
        raise InputError(f"discount must lie from 0 to 1, not {discount}.")
    if pay == "advice" or not (pay or model.reward_rules):
        return _advice(USUAL_DISCOUNT if discount is None else discount)
    if not model.reward_rules:
        raise InputError('This model has no reward. Fit it with a discount, or pay="advice".')
    if model.failed_checks:
        checks = " ".join(model.failed_checks)
        warnings.warn(f'This reward failed a check; pay="advice" avoids it. {checks}', stacklevel=3)
    return _reward(model, discount)


def _advice(discount: float) -> Payment:
    """Charges for straying from the rules.

    In maximum-entropy RL, log(p / p_best) is the advantage: the expert's reward under its best
    shaping. p / p_best - 1 agrees with it near the best action, and is never below -1. Times
    1 - discount, all the future's charges add up to at most 1. None is positive, so no loop earns.
    """
    if discount == 1:
        raise InputError("Advice needs a discount below 1. Pass 1 - 1 / the episode's length.")
    return lambda policy, moment, action, *_: (1 - discount) * (policy.fitness(moment, action) - 1)


def _reward(model: Model, discount: float | None) -> Payment:
    """With a discount, progress is paid as a potential (Ng, Harada and Russell, 1999)."""

    @lru_cache(REMEMBERED)
    def paid(before: Any, action: str, after: Any, terminated: bool) -> float:
        state, following = thawed(before), thawed(after)
        found = model.transition_reward(state, action, following)
        if discount is None:
            return found
        return found + (discount * (not terminated) - 1) * model.progress(following)

    def pay(policy: Policy, moment: Moment, action: Any, after: Moment, terminated: bool) -> float:
        name = policy.words.name_action(action)
        return paid(frozen(moment.state), name, frozen(after.state), terminated)

    return pay


class Payer:
    """Follows one environment. A step after an episode's end is an automatic reset, and is free."""

    def __init__(self, policy: Policy, pay: Payment, weight: float) -> None:
        self._policy, self._pay, self._weight = policy, pay, weight
        self._moment: Moment | None = None

    def start(self, observation: Any) -> None:
        self._policy.reset()
        self._moment = self._policy.see(observation)

    def step(self, action: Any, observation: Any, terminated: bool, truncated: bool) -> float:
        if self._moment is None:
            self.start(observation)
            return 0.0
        after = self._policy.see(observation)
        paid = self._pay(self._policy, self._moment, action, after, bool(terminated))
        self._policy.took(self._moment, action)
        self._moment = None if terminated or truncated else after
        return self._weight * paid
