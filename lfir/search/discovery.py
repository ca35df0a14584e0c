"""All the searches of one fit: one per decision for the policy, then one each for the reward."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any, NamedTuple

import numpy as np

from lfir.choice.forecasts import chances
from lfir.choice.personal import MOST_ACTIONS, PersonalProblem
from lfir.choice.problem import Problem
from lfir.data.demonstrations import Demonstrations, Options, logits, whole_groups
from lfir.data.merging import merge_identical
from lfir.data.task import Task
from lfir.errors import InputError, nearest
from lfir.generator.weights import shipped
from lfir.irl.building import build_mdp
from lfir.irl.mdp import Mdp, RewardScale
from lfir.irl.objectives import Likelihood
from lfir.irl.reward import RewardProblem
from lfir.irl.support import Support
from lfir.logic.formula import ANY_ACTION, OTHERS, REACH, Action, Rule
from lfir.logic.packed import Array
from lfir.logic.parsing import Line, RuleFile
from lfir.logic.printing import rule_text
from lfir.logic.state_rules import about_states, state_rule
from lfir.logic.vocabulary import Vocabulary
from lfir.logic.weighted import WeightedRule
from lfir.model import Model
from lfir.search.cost import is_recorded
from lfir.search.numbers import refined, with_guesses
from lfir.search.orders import order_is_better, single_levels
from lfir.search.proposals import Move, Sampled
from lfir.search.sampling import TreeSampler
from lfir.search.search import MOST_ROUNDS, PATIENCE, Search, Weighted
from lfir.search.settings import SearchSettings
from lfir.search.state_search import StateSearch
from lfir.search.strategies import Strategies

_MOST_CELLS = 1 << 23  # Steps times objects squared: the size of the kernel's arrays.
_MOST_OPTIONS = 400_000
_MOST_FOLLOWED = 50_000  # Options, where the filter must run many times in each round.


class GuidedSearch(NamedTuple):
    """A search, and its link to the generator. A search for rules about states has none."""

    search: Search
    sampler: TreeSampler | None


@dataclass(frozen=True)
class Request:
    """What a fit is asked to do."""

    objective: Likelihood
    settings: SearchSettings
    given: RuleFile
    reward: RewardScale | None
    discover: bool
    seed: int
    threads: int
    people: str = "auto"
    reward_about: str = "auto"
    drift: bool = True
    kinds: int | None = None
    strategies: Strategies | None = None
    estimate_discount: bool = False


class Discovery:
    """Runs the rounds. Every random draw is seeded by the round, so no generator state is kept."""

    def __init__(self, task: Task, request: Request) -> None:
        self.task = task
        self.request = request
        names = self.task.schema.signature.names
        for name in request.settings.forbid:
            if name not in names:
                raise InputError(f"--model.search.forbid: no {name!r}. {nearest(name, names)}")
        self._check_monotone()
        self._check_amounts()
        if (request.kinds or 0) > len(np.unique(task.seen.group)):
            raise InputError("--model.kinds is more than there are people. Ask for fewer.")
        task.check([x.rule for x in request.given.lines], request.discover, request.settings.forbid)
        self.decisions = range(len(self.task.data.decisions))
        self.mdps = [
            build_mdp(task, decision, request.reward, request.reward_about)
            for decision in self.decisions
            if request.reward
        ]
        self._check_given_rewards()
        self._replace_given(with_guesses(request.given.lines, task.train.states))
        train = task.train
        width = max(len(decision.options) for decision in train.decisions) / len(train)
        cells = train.states.objects ** (2 if task.vocabulary.relational else 1)
        limit = min(request.settings.max_steps, _MOST_OPTIONS / width, _MOST_CELLS / cells)
        self.limit = max(int(limit), min(512, request.settings.max_steps))
        self.sample = train.sample(self.limit)
        if self._personal(train, self.own) and self.merged(self.sample) is self.sample:
            self.sample = whole_groups(train, min(self.limit, int(_MOST_FOLLOWED / width)))
        self._barred = [self._barred_heads(decision) for decision in self.decisions]
        for decision in self.decisions:
            self._fit_free_numbers(decision)
        self.policy = [
            GuidedSearch(search, TreeSampler.of(search))
            for search in (self.policy_search(self.sample, d, self.own) for d in self.decisions)
        ]
        for search, _ in self.policy if request.discover else ():
            if len(search.problem.intercepts) >= search.selector.limit:
                raise InputError(
                    f"The {len(search.problem.intercepts)} intercept(s) leave no room for a rule. "
                    "Raise --model.search.max_rules."
                )
        self.reward: list[GuidedSearch] = []
        self.round = 0

    @cached_property
    def own(self) -> bool:
        """Whether the fit's model gives each person weights of their own, if people differ."""
        task, request = self.task, self.request
        if request.people != "auto":
            return request.people != "same"
        with_a_past = bool(task.schema.signature.history) or task.vocabulary.relational
        return with_a_past and request.discover and not request.reward

    def _barred_heads(self, decision: int) -> Collection[Action]:
        """Those that a decision's policy rules are not sought for."""
        options = self.sample.decisions[decision].options
        if not (options.levels and self.request.discover):
            return ()
        steps = self.merged(self.sample)

        def search(barred: Collection[Action]) -> Search:
            problem = Likelihood(self.request.objective.l2).problem(steps, decision, None)
            problem.actions = tuple(head for head in problem.actions if head not in barred)
            return self._search(problem, self.task.vocabulary, [], proposing=False)

        return single_levels(options) if order_is_better(search, options) else ()

    def _replace_given(self, lines: list[Line]) -> None:
        self.request = replace(self.request, given=replace(self.request.given, lines=lines))

    def _fit_free_numbers(self, decision: int) -> None:
        """Fit the user's rules alone, so that a search starts from good numbers."""
        if any(line.free for line in self.given(decision, reward=False)):
            search = self.policy_search(self.sample, decision, self.own, proposing=False)
            problem = search.problem
            fit = problem.settle(problem.refit(search.current, search.spreads))
            self._replace_given(refined(problem, fit, self.request.given.lines, True, True)[1])

    def _check_monotone(self) -> None:
        signature = self.task.schema.signature
        actions = [*signature.actions, *[ANY_ACTION.name] * signature.alternatives]
        columns = [
            *signature.numbers,
            *(x for x in signature.facts if x in self.task.data.states.columns),
        ]
        for option in ("rising", "falling"):
            for action, names in getattr(self.request.settings, option).items():
                for name, known, kind in [
                    (action, actions, "action"),
                    *((x, columns, "numeric or yes/no column") for x in names),
                ]:
                    if name not in known:
                        raise InputError(
                            f"--model.search.{option}: no {kind} {name!r}. {nearest(name, known)}"
                        )

    def _check_amounts(self) -> None:
        request = self.request
        if request.people in ("kinds", "reader") or type(request.objective) is not Likelihood:
            for amount in filter(None, (made.options.amount for made in self.task.data.decisions)):
                raise InputError(
                    f"{amount.name!r} is an amount, which takes neither kinds, a reader nor "
                    "another objective. Remove that option, or list it in --data.categorical."
                )

    def _check_given_rewards(self) -> None:
        for line in self.request.given.lines:
            if line.reward and not self.mdps:
                raise InputError("--model.rules has reward rules. Pass --model.discount as well.")
            faults = [mdp.fault(line.rule) for mdp in self.mdps if line.reward]
            if faults and all(faults):
                raise InputError(f"--model.rules, reward {rule_text(line.rule)}: {faults[0]}")

    @cached_property
    def support(self) -> Support | None:
        """The moves that the steps show, for a reward on one decision whose states repeat."""
        successors = self.task.successors
        if not successors or [mdp.transitions for mdp in self.mdps] not in (["known"], ["counted"]):
            return None
        columns = [name for name in successors.features if name not in self.mdps[0].outside]
        return Support.of(self.task.seen.discrete, columns)

    def given(self, decision: int, reward: bool) -> list[Line]:
        made = self.mdps[decision] if reward else self.task.data.decisions[decision]
        actions = [*made.options.groundings, OTHERS]
        lines = [
            x
            for x in self.request.given.lines
            if x.reward == reward and (x.rule.action in actions or about_states(x.rule))
        ]
        return lines if self.request.discover else [line._replace(pinned=True) for line in lines]

    def _personal(self, data: Demonstrations, wanted: bool) -> bool:
        """Whether people are to have weights of their own in some steps, and can."""
        likelihood = type(self.request.objective) is Likelihood and not self.task.simulation
        few = all(len(made.options.actions) <= MOST_ACTIONS for made in data.decisions)
        return wanted and likelihood and few and bool(np.bincount(data.group).max() > 1)

    def policy_search(
        self, data: Demonstrations, decision: int, personal: bool, proposing: bool = True
    ) -> Search:
        """A new search for one decision's policy rules, on some steps.

        Args:
            data: The steps.
            decision: Which decision.
            personal: Let people have weights of their own, where that is possible. Where most steps
                repeat, a search that is `proposing` merges them instead, which is far quicker.
            proposing: Whether it is to run rounds.
        """
        request, task = self.request, self.task
        personal = self._personal(data, personal)
        steps = data if personal and not proposing else self.merged(data)
        if personal and steps is data:
            problem: Problem = PersonalProblem(data, decision, request.objective.l2, request.drift)
        else:
            problem = request.objective.problem(steps, decision, task.simulation)
        problem.actions = tuple(x for x in problem.actions if x not in self._barred[decision])
        return self._search(problem, self.task.vocabulary, self.given(decision, False), proposing)

    def _search(
        self, problem: Problem, vocabulary: Vocabulary, given: list[Line], proposing: bool = True
    ) -> Search:
        """With many decisions to search, each gets less patience."""
        settings, threads = self.request.settings, self.request.threads
        patience = int(np.clip(5 * PATIENCE // len(self.decisions), 3, PATIENCE))
        return Search(problem, vocabulary, settings, given, threads, proposing, patience)

    def merged(self, data: Demonstrations) -> Demonstrations:
        """As `merge_identical`, unless a rule might look at the steps' past."""
        written = [Rule(ANY_ACTION, test) for test in data.states.tests.values()]
        written += [line.rule for line in self.request.given.lines]
        given = any(term.looks_back for rule in written for term in rule.terms)
        return data if given or self.task.vocabulary.looks_back else merge_identical(data)

    def start_reward(self) -> None:
        """From here on the policy rules are frozen: they are the reward's starting point."""
        if self.reward or not self.request.reward:
            return
        for decision, mdp in enumerate(self.mdps):
            policy = self.policy_on(mdp, decision, self.policy[decision].search.best)
            discount = 0.0 if mdp.measures_progress else self.request.reward.discount
            problem = RewardProblem(mdp, policy, discount, self.request.objective.l2)
            search = self.reward_search(problem, decision)
            steps = np.arange(mdp.options.steps)
            sampler = None if mdp.arrivals else TreeSampler.of(search, steps)
            self.reward.append(GuidedSearch(search, sampler))

    def reward_search(self, problem: RewardProblem, decision: int) -> Search:
        """A new search for one decision's reward rules, which may borrow from its policy rules."""
        given = self.given(decision, reward=True)
        settings = self.request.settings
        policy = self.policy[decision].search.best
        if problem.mdp.arrivals:
            return StateSearch(problem, settings, self._with_bonus(problem, given), policy)
        if any(x.rule.is_intercept and x.rule.action in problem.mdp.per_unit for x in given):
            problem.intercepts = ()  # A cost for each level would leave none for each unit.
        if self._barred[decision] or self.task.data.decisions[decision].options.amount:
            single = single_levels(problem.options)
            problem.actions = tuple(head for head in problem.actions if head not in single)
        search = self._search(problem, problem.mdp.vocabulary, given)
        search.offered = _as_rewards(policy, problem) if settings.edits else ()
        return search

    def _with_bonus(self, problem: RewardProblem, given: list[Line]) -> list[Line]:
        """The user's rules, and a bonus at the goal where choices can reveal one."""
        mdp = problem.mdp
        goal = mdp.arrivals and mdp.arrivals.goal
        if not (goal and self.request.discover) or mdp.measures_progress:
            return given
        bonus = Line(state_rule(REACH, goal), reward=True, pinned=True)
        stated = any(line.rule.action == bonus.rule.action for line in given)
        return given if stated or problem.discount == 1 else [*given, bonus]

    def policy_on(self, mdp: Mdp, decision: int, rules: Weighted) -> Array:
        """(P,) the chance that policy rules give each option of a decision process."""
        train = self.task.train
        direct = mdp.from_train is None
        states = mdp.states if direct else train.states
        options = train.decisions[decision].options
        if direct:
            amount = options.amount
            options = Options.of_amount(amount, states.steps) if amount else mdp.options
        scores = logits(list(rules), list(rules.values()), states, options)
        p = np.maximum(chances(options, options.log_policy(scores), states), 1e-300)
        options = options.discrete
        if mdp.from_train is not None:
            usual = np.bincount(options.kind, p, len(options.actions)) / options.steps + 1e-9
            p = np.bincount(mdp.from_train, p, len(mdp.options)) + 0.01 * usual[mdp.options.kind]
        return p / mdp.options.per_step(p)[mdp.options.step]

    def active(self, max_rounds: int | None) -> list[GuidedSearch]:
        """The searches that go on. The policy leaves half of the rounds to the reward."""
        if not self.request.discover:
            return []
        halfway = max_rounds is not None and 0 < max_rounds <= 2 * self.round
        if halfway or all(guided.search.done for guided in self.policy):
            self.start_reward()
        return [guided for guided in self.reward or self.policy if not guided.search.done]

    def run(self, rounds: int = MOST_ROUNDS) -> None:
        """The whole search in one process, without a Trainer. Trees come from `shipped`."""
        while self.round < rounds and (going := self.active(rounds)):
            self.run_round(going, _from_shipped, lambda share: [share], 0)

    def run_round(
        self,
        searches: Sequence[GuidedSearch],
        sample: Callable[[GuidedSearch, np.random.Generator], Sampled],
        gather: Callable[[Any], list[Any]],
        rank: int,
    ) -> None:
        """Propose, score and select. `gather` collects one object from every process."""
        for number, guided in enumerate(searches):
            search = guided.search
            key = (self.request.seed, self.round, number)
            shared = Random(str(key))
            own = Random(str((*key, rank)))
            search.begin(shared)
            rng = np.random.default_rng([*key, rank])
            trees = sample(guided, rng) if guided.sampler else Sampled()
            shares: list[list[Move]] = gather(search.propose(trees, own))
            before = search.fit
            search.select([move for share in shares for move in share], shared)
            search.adopt(gather(search.outcome())[0])  # Rounding may differ between machines.
            if guided.sampler:
                guided.sampler.choose_targets(before, [*search.accepted, *search.elites])
        self.round += 1

    def use_threads(self, threads: int) -> None:
        """Score with this many threads from now on."""
        self.request = replace(self.request, threads=threads)
        for guided in [*self.policy, *self.reward]:
            guided.search.proposer.screen.threads = threads

    @property
    def scored(self) -> int:
        return sum(guided.search.proposer.scored for guided in [*self.policy, *self.reward])

    def draft(self) -> Model:
        """The best rules so far."""
        scale = self.request.reward
        policy, reward = (
            [
                WeightedRule(r, w * unit)
                for guided in searches
                for r, w in guided.search.best.items()
            ]
            for searches, unit in (
                (self.policy, 1.0),
                (self.reward, scale.temperature if scale else 1),
            )
        )
        return Model(self.task.schema, policy, reward, scale)

    def state(self) -> dict[str, Any]:
        return {
            "round": self.round,
            "policy": [guided.search.state() for guided in self.policy],
            "reward": [guided.search.state() for guided in self.reward],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.round = state["round"]
        for guided, stored in zip(self.policy, state["policy"], strict=True):
            guided.search.restore(stored)
        if state["reward"]:
            self.start_reward()
        for guided, stored in zip(self.reward, state["reward"], strict=False):
            guided.search.restore(stored)


def _as_rewards(policy: Weighted, problem: RewardProblem) -> list[Rule]:
    """The policy rules that can be reward rules. At a discount of 0 they would be the reward."""
    mdp = problem.mdp
    others = problem.actions[-1]  # `OTHERS`, or the only other action.
    rules = [rule._replace(action=others) if rule.action == mdp.anchor else rule for rule in policy]
    rules = [rule for rule in rules if rule.terms and all(map(is_recorded, rule.terms))]
    return [rule for rule in rules if not mdp.fault(rule)]


def _from_shipped(guided: GuidedSearch, rng: np.random.Generator) -> Sampled:
    assert guided.sampler
    return guided.sampler.propose(shipped(), guided.search.fit, guided.search.proposals, rng)
