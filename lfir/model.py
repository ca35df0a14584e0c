"""The fitted rules: predict, explain, plan and save. Imports neither Lightning nor torch."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from lfir.choice import text as people_text
from lfir.choice.forecasts import chances
from lfir.choice.kinds import Kinds
from lfir.choice.population import Population
from lfir.data.demonstrations import Demonstrations, Options, total
from lfir.data.schema import Log, Schema
from lfir.datamodules.facts.scenes import Domain
from lfir.datamodules.labels import labels_in, named_tests, with_table
from lfir.datamodules.table.layout import listed
from lfir.errors import InputError, nearest
from lfir.files import write_text
from lfir.irl.mdp import RewardScale, given_dynamics
from lfir.irl.planning import plan
from lfir.irl.rewarding import Move, Moves, Situation, action_reward, state_of
from lfir.irl.support import Support, capped
from lfir.logic.formula import GAIN, GOAL, Formula, Rule, literals
from lfir.logic.packed import Array
from lfir.logic.parsing import parse_rules
from lfir.logic.printing import definition_lines, rule_text, short_text
from lfir.logic.state_rules import about_states, counting_up, state_reward, state_rule, tally
from lfir.logic.states import States
from lfir.logic.terms import Term
from lfir.logic.weighted import WeightedRule
from lfir.migrations import FORMAT
from lfir.report import estimates
from lfir.report.explanation.explanation import Explanation
from lfir.report.explanation.narration import Narrator, pick_decisions
from lfir.report.export import rule_frame
from lfir.report.expressions import Expression
from lfir.report.learning import learned_columns
from lfir.report.predictions import best_guesses, quantiles
from lfir.report.simulation import Outcomes, simulate
from lfir.report.templating import render

TableLike: TypeAlias = pd.DataFrame | str | Path
Suggest: TypeAlias = Callable[[Demonstrations, int], list[tuple[str, float]]]


@dataclass(frozen=True, repr=False)
class Model:
    """What `lfir.load` and `lfir.fit` return.

    Attributes:
        schema: Reads new data as the training data was read.
        rules: What the expert does. The policy is the softmax of their summed weights.
        reward_rules: Why; empty unless the fit asked for a reward.
        reward_scale: What the reward is relative to.
        definitions: Names for subformulas.
        metrics: The held-out figures of the fit.
        suggest: Asks the run's generator for a number of trees about some steps.
        population: How people differ in their weights, if they do. `rules` then has the means.
        goal: What holds where episodes end, if a reward about states found that.
        support: The moves that the demonstrations show, where a table's states repeat.
        correlations: Between the errors of each two policy weights of a decision.
        failed_checks: What the checks of the reward found, where they failed.
    """

    schema: Schema
    rules: list[WeightedRule]
    reward_rules: list[WeightedRule] = field(default_factory=list)
    reward_scale: RewardScale | None = None
    definitions: Mapping[Formula, str] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict, compare=False)
    suggest: Suggest | None = field(default=None, compare=False)
    population: Population | None = None
    goal: Formula | None = None
    support: Support | None = None
    correlations: Mapping[frozenset[Rule], float] = field(default_factory=dict)
    failed_checks: list[str] = field(default_factory=list, compare=False)

    def __repr__(self) -> str:
        return self._text(lambda weight: f"{weight:+.3g}", short_text)

    def _repr_html_(self) -> str:
        """A table, for a notebook."""

        def text(kind: str, rule: Rule) -> str:
            people = self.population if kind == "policy" else None
            remark = people_text.remark(people, rule, "{:+.2g}".format)
            return short_text(rule, self.definitions) + remark

        rows = [
            (kind, f"{rule.weight:+.3g}", text(kind, rule.rule), rule.interval)
            for kind, rules in (("policy", self.rules), ("reward", self.reward_rules))
            for rule in rules
        ]
        notes = [*people_text.heading(self.population, "{:.2g}".format), *self.goal_lines()]
        return render("model.html", rows=rows, notes=[*notes, *definition_lines(self.definitions)])

    def _text(self, number: Callable[[float], str], text: Callable[..., str]) -> str:
        lines = [*people_text.heading(self.population, number), *definition_lines(self.definitions)]
        for prefix, rules in (("", self.rules), ("reward ", self.reward_rules)):
            for rule in rules:
                line = f"{prefix}{number(rule.weight)}  {text(rule.rule, self.definitions)}"
                line += "" if prefix else people_text.remark(self.population, rule.rule, number)
                glosses = "; ".join(self.schema.glosses(rule.rule))
                lines.append(f"{line}  # {glosses}" if glosses else line)
        return "\n".join([*lines, *self.goal_lines()])

    def goal_lines(self) -> list[str]:
        """The goal as a line of rule text, if there is one."""
        return [rule_text(state_rule(GOAL, self.goal), self.definitions)] if self.goal else []

    def to_text(self) -> str:
        """The rules as a text that a person can edit and `with_rules` reads."""
        ending = people_text.ending(self.population, _trees(self.rules))
        return "\n".join([self._text(lambda weight: f"{weight:+}", rule_text), *ending]) + "\n"

    def with_rules(self, text: str) -> Model:
        """A model with the rules and weights written in `text`, for the same kind of data."""
        draft = parse_rules(text)
        labels = labels_in(_terms([x.rule for x in draft.lines], [*draft.definitions, draft.goal]))
        schema = with_table(self.schema, lambda table: table.knowing(labels))
        written = parse_rules(text, schema.signature)
        for line in (x for x in written.lines if x.free):
            raise InputError(
                f"rules, {short_text(line.rule)}: only a fit can fill in a ?. Write a number, or "
                "give the rules to lfir.fit."
            )
        policy, reward = (
            [WeightedRule(line.rule, line.weight) for line in written.lines if line.reward == kind]
            for kind in (False, True)
        )
        return replace(
            self,
            schema=schema,
            rules=policy,
            reward_rules=reward,
            definitions=written.definitions,
            metrics={},
            population=people_text.read_population(text, written.lines),
            goal=written.goal,
            correlations={},
            failed_checks=self.failed_checks if reward == _plain(self.reward_rules) else [],
        )

    def to_json(self) -> str:
        """The text of a `rules.json`."""

        def entry(rule: WeightedRule) -> dict[str, Any]:
            doubt = {"standard_error": rule.standard_error, "interval": rule.interval}
            numbers = {"parameters": [x._asdict() for x in rule.parameters]}
            entry = {"text": str(rule), "weight": rule.weight, **doubt}
            entry |= {"possible_spread": rule.possible_spread} if rule.possible_spread else {}
            return entry | numbers if rule.parameters else entry

        policy = [entry(rule) for rule in self.rules]
        for number, (rule, written) in enumerate(zip(self.rules, policy, strict=True)):
            pairs = (frozenset((rule.rule, earlier.rule)) for earlier in self.rules[:number])
            if any(row := [self.correlations.get(pair, 0) for pair in pairs]):
                written["correlations"] = row
            written |= self.population.describe_rule(rule.rule) if self.population else {}
        document = {
            "format_version": FORMAT,
            "rules": policy,
            "reward_rules": [entry(rule) for rule in self.reward_rules],
            "definitions": definition_lines(self.definitions),
            "reward_scale": self.reward_scale and self.reward_scale._asdict(),
            "metrics": dict(self.metrics),
            **with_table(self.schema, lambda table: table.keeping(self.labels)).describe(),
            **({"people": self.population.describe()} if self.population else {}),
            **({"goal": rule_text(state_rule(GOAL, self.goal))} if self.goal else {}),
            **({"support": asdict(self.support)} if self.support else {}),
            **({"failed_checks": self.failed_checks} if self.failed_checks else {}),
        }
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"

    @property
    def labels(self) -> dict[str | None, set[str]]:
        """As `labels_in`: those that the rules, the named tests and the cautious plan read."""
        formulas = [*self.definitions, *named_tests(self.schema), self.goal]
        needed = labels_in(_terms(_trees([*self.rules, *self.reward_rules]), formulas))
        for column, label in self.support.labels if self.support else ():
            needed[column].add(label)
        return needed

    @property
    def graded(self) -> list[str]:
        """The amounts, and the levels whose order some rule uses."""
        heads = {rule.action for rule in self.rules}
        return [name for name in self.schema.signature.ordered if name in heads]

    def save(self, path: str | Path) -> None:
        """Write a JSON file that `lfir.load` opens."""
        write_text(path, self.to_json())

    def log_policy(self, data: Demonstrations) -> list[Array]:
        """Per decision, (P,) the log-probability of each option of a task's steps.

        For an amount it is the score of each head, which `lfir.choice.forecasts` reads.
        """
        if self.population:
            return self.population.follow(self.rules, data).log_policy
        options = [decision.options for decision in data.decisions]
        return [some.log_policy(total(self.rules, data.states, some)) for some in options]

    def policies(self, log: Log) -> list[Array]:
        """`log_policy` for data that the schema has read, whose choices may be unknown."""
        if self.population:
            return self.log_policy(log.demonstrations(partial=True))
        return [some.log_policy(total(self.rules, log.states, some)) for some in log.options]

    def probabilities(self, log: Log) -> pd.DataFrame:
        """`predict_proba` for data that the schema has read."""
        pairs = zip(log.options, self.policies(log), strict=True)
        return log.frame([chances(*pair, log.states) for pair in pairs], illegal=0.0)

    def predict_proba(self, frame: TableLike) -> pd.DataFrame:
        """Each action's probability for each row, from that row and earlier ones of its episode.

        Where people differ, the earlier choices of the row's group set the weights.
        """
        return _indexed(self.probabilities(self.read(frame)), frame)

    def predict(self, frame: TableLike) -> pd.Series | pd.DataFrame:
        """Each row's likeliest action; of an amount or of levels, the median.

        Several action columns give a DataFrame. In long format, each row of a choice has the name
        of its likeliest alternative.
        """
        found = _indexed(self.guesses(self.read(frame)), frame)
        return found.iloc[:, 0] if len(found.columns) == 1 else found

    def guesses(self, log: Log) -> pd.DataFrame:
        """`predict` for data that the schema has read."""
        columns = self.schema.signature.outcomes
        return best_guesses(log, self.policies(log), columns, self.graded)

    def predict_quantiles(
        self, frame: TableLike, shares: Sequence[float] = (0.1, 0.5, 0.9)
    ) -> pd.DataFrame:
        """For each row, the amount or level that is not exceeded with each of some chances."""
        log = self.read(frame)
        return _indexed(quantiles(log, self.policies(log), [*shares]), frame)

    def read(self, data: TableLike | Sequence[Mapping[str, Any]], whole: bool = False) -> Log:
        """What the policy needs of some data; with `whole`, all else that is known too."""
        return self.schema.read(data, _trees(self.rules), whole, self.population is not None)

    def people(self, frame: TableLike | Sequence[Mapping[str, Any]]) -> pd.DataFrame:
        """Each group's weights, given all its choices in a table or a facts file.

        Returns:
            A row per group, with a column of weights for each rule, named by the rule's text.
            Before those stand its likeliest `kind`, counted from 1 unless the kinds have names,
            or its traits. After them stands its chance of each kind.
        """
        log = self.read(frame)
        data = log.demonstrations(partial=True)
        population = self.population or Kinds((1.0,), {})
        after = population.follow(self.rules, data).after
        names = [log.groups.names[number] for number in np.unique(data.group)]
        weights = pd.DataFrame(
            population.weights(self.rules, after), columns=[str(rule) for rule in self.rules]
        )
        table = pd.concat([pd.DataFrame(population.columns(after)), weights], axis=1)
        if isinstance(self.population, Kinds):
            table = table.join(pd.DataFrame(population.named(after)).add_prefix("chance of "))
        return table.set_axis(pd.Index(names, name="group"))

    def estimate(
        self, expression: str, people: TableLike | None = None, by: str | Sequence[str] = ()
    ) -> pd.DataFrame:
        """A ratio or contrast of weights, with the columns estimate, error, low and high (95%).

        Args:
            expression: Such as "-w2 / w3", where w1 is the weight of `rules[0]`.
            people: Give a row for each person in this table, from their own choices.
            by: With `people`, columns that divide them into groups. Gives a row for each group, and
                for the difference of each two.
        """
        parsed = Expression(expression, len(self.rules))
        if people is None and by:
            raise InputError("by= needs the table in which to find the groups. Pass people= too.")
        if people is None:
            return estimates.of_everyone(self, parsed)
        if by:
            return estimates.between_groups(self, parsed, self.read(people), listed(by))
        return estimates.of_each_person(self, parsed, self.read(people))

    def effect(
        self, frame: TableLike, column: str, ignore: str | Sequence[str] = ()
    ) -> pd.DataFrame:
        """A column's effect on each action, adjusted for the rules and for related columns.

        Args:
            frame: The steps. Those of the fit may be among them.
            column: Any that is known before the choice, whether or not a rule reads it.
            ignore: Columns not to adjust for, such as those that follow from this one.

        Returns:
            A row per action and `change`. `estimate`, `error`, `low` and `high` are the weight that
            a rule would have. `mean_change`, `mean_low` and `mean_high` are the change in the
            action's chance, or in the mean level or amount.
        """
        from lfir.report.columns import ColumnEffects  # It loads Numba.

        names = self.schema.signature.names
        for name in (name for name in listed(ignore) if name not in names):
            raise InputError(f"ignore=: the fit had no column {name!r}. {nearest(name, names)}")
        data = self.read(frame, whole=True).demonstrations()
        return ColumnEffects(self, data, listed(ignore)).of(column)

    def shares(self, frame: TableLike, by: str | Sequence[str] = ()) -> pd.DataFrame:
        """How common each kind is among a table's people: estimate, low and high (95%).

        With `by`, for each group of people that some columns give, such as each treatment.
        """
        return estimates.shares_by(self, self.read(frame), listed(by))

    def simulate(
        self, frame: pd.DataFrame, outcomes: Outcomes | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """The frame with choices that the model draws itself. The real ones are never read.

        Args:
            frame: The situations. It needs no column of actions or outcomes.
            outcomes: Takes a row with its choice, and returns that row's outcomes as a dict. It is
                called once for each row, in each person's order of time.
            seed: Draws the people's weights and their choices.
        """
        return simulate(self, frame, outcomes, seed)

    def to_frame(self) -> pd.DataFrame:
        """A row for each rule, with its weight, interval and spread."""
        return rule_frame(self)

    def learned_values(self, frame: TableLike | Sequence[Mapping[str, Any]]) -> pd.DataFrame:
        """Each row's learned values before its choice, and its prediction errors after it.

        Returns:
            Rows as `predict_proba` has them. For a value learned from `payoff`, the columns are
            `payoff_value_ACTION` for each action, or one `payoff_value`; `payoff_expected`, the
            value that the row's outcome updates; and `payoff_error`, the outcome less that.
        """
        return _indexed(learned_columns(_trees(self.rules), self.read(frame)), frame)

    def reward(self, frame: TableLike) -> pd.DataFrame:
        """Each action's reward for each row; NaN where the action is not legal."""
        rules = self._rewards()
        if any(map(about_states, rules)):
            raise InputError("This reward depends on where a move leads. Call transition_reward.")
        log = self.schema.read(frame, rules)
        values = [self._action_reward(log.states, options.discrete) for options in log.options]
        return _indexed(log.frame(values, illegal=np.nan), frame)

    def transition_reward(
        self, facts: Situation, action: str, next_facts: Situation, cautious: bool = True
    ) -> float:
        """The reward for one move.

        Args:
            facts: The state before it, as strings such as `on(a,b)`; for a table, a row as a dict.
            action: Such as `move(a,c)`.
            next_facts: The state after it.
            cautious: In a table whose states repeat, pay at most 0 for a move that nobody made.
        """
        rules = self._rewards()
        if isinstance(self.schema, Domain):
            moves = Moves(self.schema, [facts, next_facts], [(0, action, 1)])
            return float(moves.reward(self.reward_rules)[0])
        if not all(hasattr(row, "keys") for row in (facts, next_facts)):
            raise InputError("This model was fitted on a table. Give each state as a dict.")
        support = self.support if cautious else None
        rows = pd.DataFrame([facts, next_facts])
        log = self.schema.read_states(rows, rules, support.columns if support else ())
        options = _only_decision(log)
        names = [options.actions[kind].name for kind in options.kind[: options.starts[1]]]
        if action not in names:
            raise InputError(f"{action!r} is no legal action here. {nearest(action, names)}")
        paid = state_reward(self.reward_rules, log.states, lambda x: x[1], options.step)
        paid += self._action_reward(log.states, options)
        if support:
            paid = capped(paid, support.covers(log.states, options))
        return float(paid[names.index(action)])

    def progress(self, facts: Situation) -> float:
        """The weighted count whose change the `@gain` rules pay for, from a zero at its lowest."""
        gains = [counting_up(rule) for rule in self.reward_rules if rule.action == GAIN]
        if not gains:
            return 0.0
        if isinstance(self.schema, Domain):
            states = state_of(self.schema, facts)
        else:
            states = self.schema.read_states(pd.DataFrame([facts]), _trees(gains)).states
        return float(sum(rule.weight * tally(rule.rule, states)[0] for rule in gains))

    def plan(
        self,
        states: TableLike | Sequence[Situation],
        transitions: Array | Sequence[Move],
        soft: bool = False,
        cautious: bool = True,
    ) -> pd.DataFrame:
        """Each action's probability in each state, under the best policy for the learned reward.

        Args:
            states: One row per state; for a relational reward, a list of each state's facts.
            transitions: Probabilities (action, state, next state), the actions ordered as in
                `predict_proba`; for one yes/no column, no and then yes. For a relational reward,
                tuples (state, action, next state), where a state is its place in `states`. They
                need not be those of the demonstrations.
            soft: Give the soft-optimal policy, as noisy as the expert, instead.
            cautious: In a table, pay the best policy at most 0 for a move that nobody made.
        """
        rules = self._rewards()
        if not self.reward_scale:
            raise InputError("Planning needs a reward that was fitted for one action column.")
        discount = self.reward_scale.discount
        temperature = self.reward_scale.temperature if soft else 0.0
        if isinstance(self.schema, Domain):
            moves = Moves(self.schema, cast(Any, states), list(transitions))
            return moves.plan(self.reward_rules, self.goal, discount, temperature)
        support = self.support if cautious and not soft else None
        log = self.schema.read_states(states, rules, support.columns if support else ())
        options = _only_decision(log)
        dynamics = given_dynamics(options, np.asarray(transitions, float), "transitions")
        reward = self._action_reward(log.states, options)
        reward += state_reward(self.reward_rules, log.states, dynamics.expect, options.step)
        if support:
            reward = capped(reward, support.covers(log.states, options))
        policy = plan(dynamics, reward, discount, temperature)
        return _indexed(log.frame([policy], illegal=0.0), states)

    def _action_reward(self, states: States, options: Options) -> Array:
        return action_reward(self.reward_rules, self.reward_scale, states, options)

    def action_probabilities(
        self,
        facts: Iterable[str],
        legal: Iterable[str],
        numbers: Mapping[str, float] | None = None,
        past: Iterable[Mapping[str, Any]] = (),
    ) -> dict[str, float]:
        """The probability of each legal action in one state of a relational domain.

        Args:
            facts: Such as `on(a,b)`.
            legal: The actions, written likewise.
            numbers: Such as `{"size(a)": 2}`, if the rules use any.
            past: The episode's earlier steps, as the records of a facts file.
        """
        legal = legal if isinstance(legal, str | Mapping) else list(legal)
        log = self.schema.read_step({"facts": facts, "legal": legal, "numbers": numbers}, past)
        found = self.probabilities(log)["probability"].tolist()
        return dict(zip(legal, found[-len(list(legal)) :], strict=True))

    def explain(
        self,
        data: TableLike | Sequence[Mapping[str, Any]],
        episode: object = None,
        surprising: int | None = None,
        trees: int = 0,
    ) -> Explanation:
        """Follow decisions step by step. Print the result, or call its `to_html`.

        Args:
            data: A table, a facts file, or that file's records.
            episode: The episode to follow. It may be left out if there is only one.
            surprising: Instead, take this many decisions that the rules least expected.
            trees: Also list this many of the generator's trees for the episode. Loads torch.
        """
        if trees < 0 or (surprising is not None and surprising < 1):
            raise InputError("Ask for at least 1 surprising decision, and for 0 or more trees.")
        if trees and not self.suggest:
            raise InputError("Trees need the generator. Load the run folder with its checkpoint.")
        log = self.read(data, whole=trees > 0)
        narrator = Narrator(self.rules, self.definitions, log, self.population)
        title, steps, decisions = pick_decisions(narrator, episode, surprising)
        found = []
        if trees and self.suggest:
            found = self.suggest(narrator.data.take(steps).sample(2000), trees)
        told = [narrator.step(step, decision) for step, decision in decisions]
        glosses = [f"# {gloss}" for rule in self.rules for gloss in self.schema.glosses(rule.rule)]
        preface = [*definition_lines(self.definitions), *dict.fromkeys(glosses)]
        names = self.definitions
        short = {rule_text(x, names): short_text(x, names) for x in _trees(self.rules)}
        return Explanation(title, told, found, preface, short)

    def _rewards(self) -> list[Rule]:
        if not self.reward_rules:
            raise InputError("This model has no reward. Fit it with a discount.")
        return _trees(self.reward_rules)


def _trees(rules: Sequence[WeightedRule]) -> list[Rule]:
    return [rule.rule for rule in rules]


def _plain(rules: Sequence[WeightedRule]) -> list[WeightedRule]:
    return [WeightedRule(rule.rule, rule.weight) for rule in rules]


def _terms(rules: Iterable[Rule], formulas: Iterable[Formula | None]) -> list[Term]:
    tests = [x.predicate for formula in formulas if formula for x in literals(formula)]
    return [*tests, *(term for rule in rules for term in rule.terms)]


def _only_decision(log: Log) -> Options:
    if len(log.options) > 1:
        raise InputError("Planning needs a reward that was fitted for one action column.")
    return log.options[0].discrete


def _indexed(result: pd.DataFrame, data: object) -> pd.DataFrame:
    """Under the caller's own index, where there is a row of results for each row of a frame."""
    if isinstance(data, pd.DataFrame) and isinstance(result.index, pd.RangeIndex):
        return result.set_axis(data.index)
    return result
