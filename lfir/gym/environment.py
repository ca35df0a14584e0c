"""The environment that a fit is given: it scores the rules, and with an expert corrects them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.task import Task
from lfir.data.transitions import Environment, Practice
from lfir.datamodules.trajectories import steps
from lfir.datamodules.trajectories.episodes import Episode
from lfir.errors import InputError
from lfir.gym.playing import Walk, action_space, play, returns_of
from lfir.gym.policy import Policy
from lfir.gym.translation import Describe, Legal, NameAction, Translation
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule
from lfir.model import Model

TESTED = 30
"""The episodes that give the reported return."""
_PLAYED = 10  # The episodes that compare two sets of rules, and that a round corrects.
_ROUNDS = 6
# First seeds, far from those that anyone records with, and from each other.
_COMPARING, _CORRECTING, _TESTING = 1_000_000, 2_000_000, 3_000_000


class GymEnvironment(Environment):
    """`TrajectoriesData` documents the arguments."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any] | str,
        episodes: Sequence[Episode],
        names: Sequence[str],
        expert: Callable[[Any], Any] | None,
        describe: Describe | None,
        name_action: NameAction,
        legal: Legal | None,
    ) -> None:
        try:
            self.env = gymnasium.make(env) if isinstance(env, str) else env
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(f"--data.env: {error}") from error
        if not isinstance(self.env, gymnasium.Env | gymnasium.vector.VectorEnv):
            raise InputError("env must be a Gymnasium environment, or the name of one.")
        self.episodes, self.expert = episodes, expert
        self.functions = describe, name_action, legal
        self.words = Translation(action_space(self.env), *self.functions, names)

    def check(self, task: Task) -> None:
        """Take one step without rules, so that a mismatch shows before the search and not after."""
        observation, _ = self.env.reset(seed=_COMPARING)
        first = self.episodes[0].observations[0]
        shown = Translation(self.words.space, names=self.words.names).state(first)
        if missing := shown.keys() - self.words.state(observation).keys():
            raise InputError(
                f"The episodes have {', '.join(sorted(missing)[:5])}, but the environment does "
                "not. Give it the wrappers and the describe= that they were recorded with."
            )
        Policy(Model(task.schema, []), self.words.space, *self.functions)(observation)
        if self.expert and (task.vocabulary.looks_back or not self.words.offered(observation)):
            raise InputError("An expert corrects discrete actions, without history. Remove it.")

    def evaluate(self, model: Model) -> dict[str, float]:
        found = {"return": play(self.env, model, TESTED, _TESTING, *self.functions).mean()}
        if self.expert:
            found["expert_return"] = returns_of(self.env, self.expert, TESTED, _TESTING).mean()
        return found

    def practice(self, task: Task) -> Practice | None:
        return _Corrections(self, task) if self.expert else None


class _Corrections(Practice):
    """The rules play, and the expert says what it would have done at each state that they reach.

    This is DAgger (Ross, Gordon and Bagnell, 2011).
    """

    rounds = _ROUNDS

    def __init__(self, given: GymEnvironment, task: Task) -> None:
        assert given.expert
        self.given, self.expert, self.schema = given, given.expert, task.schema
        seen = (given.episodes[int(task.groups[x])] for x in np.unique(task.seen.group))
        self.episodes = [
            Episode(x.observations[: len(x.actions)], [*map(str, x.actions)], False, x.legal)
            for x in seen
        ]
        self.most = 2 * max(len(x.actions) for x in self.episodes) + 10

    def _policy(self, rules: Sequence[WeightedRule]) -> Policy:
        return Policy(Model(self.schema, [*rules]), self.given.words.space, *self.given.functions)

    def _returns(self, policy: Callable[[Any], Any], seed: int) -> Array:
        return returns_of(self.given.env, policy, _PLAYED, _COMPARING + _PLAYED * seed, self.most)

    @cached_property
    def _best(self) -> float:
        return float(self._returns(self.expert, 0).mean())

    def demonstrations(self) -> Demonstrations:
        if steps.is_relational(self.episodes[0].observations[0]):
            data: Any = [*steps.step_records(self.episodes)]
        else:
            data = steps.step_table(self.episodes, self.given.words.names)[0]
        return self.schema.read(data, [], whole=True).demonstrations()

    def play(self, rules: Sequence[WeightedRule], seed: int) -> Array:
        """The expert's mean return costs 1, and each shortfall of that size costs 1 more."""
        shortfall = self._best - self._returns(self._policy(rules), seed)
        return 1 + shortfall / (abs(self._best) or 1.0)

    def improve(self, rules: Sequence[WeightedRule], rng: np.random.Generator) -> None:
        policy, words = self._policy(rules), self.given.words
        for seed in rng.integers(_CORRECTING, _TESTING, _PLAYED).tolist():
            met = [
                (words.state(x), words.name_action(self.expert(x)), [*(words.offered(x) or ())])
                for x, _ in Walk(self.given.env, policy, seed, self.most)
            ]
            states, actions, menus = zip(*met, strict=True)
            self.episodes.append(Episode(states, actions, False, self.episodes[0].legal and menus))
