"""All the searches of one fit: one per decision for the policy, then one each for the reward."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations, logits
from lfir.datamodules.base import DemonstrationData
from lfir.errors import InputError, nearest
from lfir.generator.tutor import Tutor
from lfir.irl.mdp import Mdp
from lfir.irl.objectives import Likelihood
from lfir.irl.reward import RewardProblem
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.parsing import Line, RuleFile
from lfir.logic.printing import rule_text
from lfir.model import Model, RewardScale, WeightedRule
from lfir.search.proposals import Move
from lfir.search.search import Search, Weighted
from lfir.search.settings import SearchSettings

_MOST_CELLS = 1 << 23  # Steps times objects squared: the size of the kernel's arrays.
_MOST_OPTIONS = 400_000


class Track(NamedTuple):
    search: Search
    tutor: Tutor


@dataclass(frozen=True)
class Brief:
    """What a fit is asked to do."""

    objective: Likelihood
    settings: SearchSettings
    given: RuleFile
    reward: RewardScale | None
    discover: bool
    seed: int
    threads: int


class Discovery:
    """Runs the rounds. Every random draw is seeded by the round, so no generator state is kept."""

    def __init__(self, source: DemonstrationData, brief: Brief) -> None:
        self.source, self.dataset, self.brief = source, source.dataset, brief
        names = self.dataset.schema.signature.names
        for name in brief.settings.forbid:
            if name not in names:
                raise InputError(f"--model.search.forbid: no {name!r}. {nearest(name, names)}")
        self.decisions = range(len(self.dataset.data.decisions))
        self.mdps = [source.mdp(d, brief.reward) for d in self.decisions] if brief.reward else []
        self._check_given_rewards()
        train = self.dataset.train
        width = max(len(decision.options) for decision in train.decisions) / len(train)
        limit = min(
            brief.settings.max_steps, _MOST_OPTIONS / width, _MOST_CELLS / train.states.objects**2
        )
        self.sample = train.sample(max(int(limit), min(512, brief.settings.max_steps)))
        self.policy = [
            _track(self.policy_search(self.sample, d), self.sample.episode) for d in self.decisions
        ]
        for search, _ in self.policy if brief.discover else ():
            if len(search.problem.intercepts) >= search.selector.limit:
                raise InputError(
                    f"The {len(search.problem.intercepts)} intercept(s) leave no room for a rule. "
                    "Raise --model.search.max_rules."
                )
        self.reward: list[Track] = []
        self.round = 0

    def _check_given_rewards(self) -> None:
        for line in self.brief.given.lines:
            if line.reward and not self.mdps:
                raise InputError("--model.rules has reward rules. Pass --model.discount as well.")
            for mdp in self.mdps if line.reward else ():
                if fault := mdp.fault(line.rule):
                    raise InputError(f"--model.rules, reward {rule_text(line.rule)}: {fault}")

    def given(self, decision: int, reward: bool) -> list[Line]:
        actions = self.dataset.data.decisions[decision].options.actions
        lines = [
            x for x in self.brief.given.lines if x.reward == reward and x.rule.action in actions
        ]
        return lines if self.brief.discover else [line._replace(pinned=True) for line in lines]

    def policy_search(self, data: Demonstrations, decision: int, proposing: bool = True) -> Search:
        brief, validation = self.brief, self.dataset.part("validation")
        problem = brief.objective.problem(data, validation, decision, self.source.world)
        given = self.given(decision, reward=False)
        return Search(
            problem, self.dataset.vocabulary, brief.settings, given, brief.threads, proposing
        )

    def start_reward(self) -> None:
        """From here on the policy rules are frozen: they are the reward's starting point."""
        if self.reward or not self.brief.reward:
            return
        for decision, mdp in enumerate(self.mdps):
            policy = self._policy_on(mdp, decision, self.policy[decision].search.best)
            problem = RewardProblem(
                mdp, policy, self.brief.reward.discount, self.brief.objective.l2
            )
            given = self.given(decision, reward=True)
            search = Search(problem, mdp.vocabulary, self.brief.settings, given, self.brief.threads)
            self.reward.append(_track(search, np.arange(mdp.options.steps)))

    def _policy_on(self, mdp: Mdp, decision: int, rules: Weighted) -> Array:
        train = self.dataset.train
        direct = mdp.from_train is None
        states = mdp.states if direct else train.states
        options = mdp.options if direct else train.decisions[decision].options
        p = np.exp(options.log_softmax(logits(list(rules), list(rules.values()), states, options)))
        if mdp.from_train is not None:
            usual = np.bincount(options.kind, p, len(options.actions)) / options.steps + 1e-9
            p = np.bincount(mdp.from_train, p, len(mdp.options)) + 0.01 * usual[mdp.options.kind]
        return p / mdp.options.per_step(p)[mdp.options.step]

    def active(self, max_rounds: int | None) -> list[Track]:
        """The searches that go on. The policy leaves half of the rounds to the reward."""
        if not self.brief.discover:
            return []
        halfway = max_rounds is not None and 0 < max_rounds <= 2 * self.round
        if halfway or all(track.search.done for track in self.policy):
            self.start_reward()
        return [track for track in self.reward or self.policy if not track.search.done]

    def run_round(
        self,
        tracks: Sequence[Track],
        sample: Callable[[Track, np.random.Generator], list[Rule]],
        gather: Callable[[Any], list[Any]],
        rank: int,
    ) -> None:
        """Propose, score and select. `gather` collects one object from every process."""
        for number, track in enumerate(tracks):
            search, key = track.search, (self.brief.seed, self.round, number)
            shared, own = Random(str(key)), Random(str((*key, rank)))
            search.begin(shared)
            trees = sample(track, np.random.default_rng([*key, rank]))
            shares: list[list[Move]] = gather(search.propose(trees, own))
            before = search.fit
            search.select([move for share in shares for move in share], shared)
            search.adopt(gather(search.outcome())[0])  # Rounding may differ between machines.
            track.tutor.prepare(before, [*before.rules, *search.elites])
        self.round += 1

    @property
    def scored(self) -> int:
        return sum(track.search.proposer.scored for track in [*self.policy, *self.reward])

    def draft(self) -> Model:
        """The best rules so far."""
        scale = self.brief.reward
        policy, reward = (
            [WeightedRule(r, w * unit) for track in tracks for r, w in track.search.best.items()]
            for tracks, unit in (
                (self.policy, 1.0),
                (self.reward, scale.temperature if scale else 1),
            )
        )
        return Model(self.dataset.schema, policy, reward, scale)

    def state(self) -> dict[str, Any]:
        return {
            "round": self.round,
            "policy": [track.search.state() for track in self.policy],
            "reward": [track.search.state() for track in self.reward],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.round = state["round"]
        for track, stored in zip(self.policy, state["policy"], strict=True):
            track.search.restore(stored)
        if state["reward"]:
            self.start_reward()
        for track, stored in zip(self.reward, state["reward"], strict=False):
            track.search.restore(stored)


def _track(search: Search, episode: Array) -> Track:
    return Track(
        search, Tutor(search.problem, search.vocabulary, episode, search.settings.max_nodes)
    )
