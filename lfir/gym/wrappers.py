"""Adds a model's advice or reward to what an environment pays."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from lfir.gym.paying import Payer, payment
from lfir.gym.policy import Policy
from lfir.gym.translation import Describe, Legal, NameAction
from lfir.model import Model

KEY = "lfir_reward"


def _payers(
    count: int,
    space: gymnasium.Space[Any],
    model: Model,
    describe: Describe | None = None,
    name_action: NameAction = str,
    weight: float = 1.0,
    discount: float | None = None,
    pay: str | None = None,
    legal: Legal | None = None,
) -> list[Payer]:
    paid = payment(model, pay, discount)
    policy = Policy(model, space, describe, name_action, legal)
    return [Payer(policy.sibling(), paid, weight) for _ in range(count)]


class AddReward(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Pays the environment's reward plus the model's, which `info["lfir_reward"]` gives alone.

    Args:
        env: Any environment. A vector environment gets a vector wrapper.
        model: One that was fitted on a table, on facts or on trajectories.
        describe: From an observation to its facts, or to a row as a dict.
        name_action: From an action to its name in the rules, such as `move(a,b)`.
        weight: Multiplies what the model pays. For advice, give about what the task is worth.
        discount: The learner's. It scales advice, and makes progress a potential.
        pay: "advice" or "reward". By default the reward, if the model has one.
        legal: From an observation to the actions that are allowed. By default all are.
    """

    def __new__(cls, env: Any = None, *args: Any, **options: Any) -> Any:
        if isinstance(env, VectorEnv):
            space = env.single_action_space
            return _AddRewards(env, _payers(env.num_envs, space, *args, **options))
        return super().__new__(cls)

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        model: Model,
        describe: Describe | None = None,
        name_action: NameAction = str,
        weight: float = 1.0,
        discount: float | None = None,
        pay: str | None = None,
        legal: Legal | None = None,
    ) -> None:
        options: dict[str, Any] = {"model": model, "describe": describe, "weight": weight}
        options |= {"name_action": name_action, "discount": discount, "pay": pay, "legal": legal}
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **options)
        gymnasium.Wrapper.__init__(self, env)
        (self._payer,) = _payers(1, env.action_space, **options)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._payer.start(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        added = self._payer.step(action, observation, terminated, truncated)
        return observation, float(reward) + added, terminated, truncated, {**info, KEY: added}


class _AddRewards(VectorWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any], payers: Sequence[Payer]) -> None:
        super().__init__(env)
        self._payers = payers

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        chosen = (options or {}).get("reset_mask", [True] * self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        each = zip(self._payers, iterate(self.observation_space, observations), chosen, strict=True)
        for payer, observation, anew in each:
            if anew:
                payer.start(observation)
        return observations, info

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        seen = iterate(self.observation_space, observations)
        added = np.zeros(self.num_envs)
        each = zip(self._payers, iterate(self.action_space, actions), seen, strict=True)
        for index, (payer, action, observation) in enumerate(each):
            restarted = "final_obs" in info and info["_final_obs"][index]  # Within this step.
            last = info["final_obs"][index] if restarted else observation
            added[index] = payer.step(action, last, terminated[index], truncated[index])
            if restarted:
                payer.start(observation)
        info = {**info, KEY: added, f"_{KEY}": np.ones(self.num_envs, bool)}
        return observations, rewards + added, terminated, truncated, info
