"""Adds a fitted reward to a Gymnasium environment. It needs the extra `lfir[gym]`."""

from collections.abc import Callable
from typing import Any

import gymnasium

from lfir.errors import InputError
from lfir.model import Model


class AddReward(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pays the environment's reward plus the model's, which `info["lfir_reward"]` gives alone.

    Args:
        env: Any environment.
        model: One with reward rules.
        describe: From an observation to its facts, or for a table's reward to a row as a dict.
        name_action: From an action to its name in the rules, such as `move(a,b)`.
        weight: Multiplies the model's reward.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        model: Model,
        describe: Callable[[Any], Any],
        name_action: Callable[[Any], str] = str,
        weight: float = 1.0,
    ) -> None:
        if not model.reward_rules:
            raise InputError("This model has no reward. Fit it with --model.discount.")
        super().__init__(env)
        self._model = model
        self._describe = describe
        self._name_action = name_action
        self._weight = weight
        self._state: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._remember(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = self._state
        name = self._name_action(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._remember(observation)
        added = self._weight * self._model.transition_reward(before, name, self._state)
        info = {**info, "lfir_reward": added}
        return observation, float(reward) + added, terminated, truncated, info

    def _remember(self, observation: Any) -> None:
        """Copies the description, since an environment may change its observation in place."""
        state = self._describe(observation)
        self._state = dict(state) if hasattr(state, "keys") else list(state)
