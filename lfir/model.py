"""The fitted rules: predict, explain, plan, save and load. Imports neither Lightning nor torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Options, logits
from lfir.errors import InputError
from lfir.logic.formula import Formula, Rule, size
from lfir.logic.packed import Array, States
from lfir.logic.parsing import parse_rules
from lfir.logic.printing import definition_lines, rule_text
from lfir.sources.facts.records import scene_of, step_from
from lfir.sources.facts.scenes import FactSchema, pack_scenes
from lfir.sources.table.cells import Cells
from lfir.sources.table.encoding import Table, columns_used, encode
from lfir.sources.table.schema import TableSchema
from lfir.sources.table.source import read_source

if TYPE_CHECKING:
    from lfir.explanation import Explanation

TableLike: TypeAlias = pd.DataFrame | str | Path


@dataclass(frozen=True)
class WeightedRule:
    """A rule and its weight; `str` gives its text.

    Attributes:
        weight: Log-odds for a policy rule, reward for a reward rule.
        standard_error: See docs/report.md for the steps that it comes from.
        interval: A 95% interval from those steps.
    """

    _rule: Rule
    weight: float
    standard_error: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def action(self) -> str:
        return self._rule.action.name

    @property
    def nodes(self) -> int:
        return size(self._rule.body)

    def __str__(self) -> str:
        return rule_text(self._rule)

    def __repr__(self) -> str:
        return f"{self.weight:+.3g}  {self}"


class RewardScale(NamedTuple):
    """What a reward is relative to."""

    discount: float
    temperature: float = 1.0
    anchor_action: str | None = None


def total(rules: Sequence[WeightedRule], states: States, options: Options) -> Array:
    """(P,) the summed weights of the rules that fire on each option."""
    return logits([r._rule for r in rules], [r.weight for r in rules], states, options)


@dataclass(frozen=True, repr=False)
class Model:
    """What `lfir.load` and `lfir.fit` return.

    Attributes:
        rules: What the expert does. The policy is the softmax of their summed weights.
        reward_rules: Why; empty unless the fit asked for a reward.
        metrics: The held-out figures of the fit.
    """

    _schema: TableSchema | FactSchema
    rules: list[WeightedRule]
    reward_rules: list[WeightedRule] = field(default_factory=list)
    _reward_scale: RewardScale | None = None
    _definitions: Mapping[Formula, str] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict, compare=False)
    _suggest: Callable[..., list[tuple[str, float]]] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return self._text(lambda weight: f"{weight:+.3g}")

    def _text(self, number: Callable[[float], str]) -> str:
        lines = definition_lines(self._definitions)
        for prefix, rules in (("", self.rules), ("reward ", self.reward_rules)):
            texts = [rule_text(rule._rule, self._definitions) for rule in rules]
            lines += [f"{prefix}{number(r.weight)}  {t}" for r, t in zip(rules, texts, strict=True)]
        return "\n".join(lines)

    def to_text(self) -> str:
        """The rules as a text that a person can edit and `with_rules` reads."""
        return self._text(lambda weight: f"{weight:+}") + "\n"

    def with_rules(self, text: str) -> Model:
        """A model with the rules and weights written in `text`, for the same kind of data."""
        written = parse_rules(text, self._schema.signature)
        policy, reward = (
            [WeightedRule(line.rule, line.weight) for line in written.lines if line.reward == kind]
            for kind in (False, True)
        )
        return replace(
            self, rules=policy, reward_rules=reward, _definitions=written.definitions, metrics={}
        )

    def save(self, path: str | Path) -> None:
        """Write a JSON file that `lfir.load` opens."""
        from lfir.storage import save

        save(self, path)

    def predict_proba(self, frame: TableLike) -> pd.DataFrame:
        """Each action's probability for each row, from that row and earlier ones of its episode."""
        return probabilities(self.rules, self._table(frame, self.rules), frame)

    def reward(self, frame: TableLike) -> pd.DataFrame:
        """Each action's reward for each row; NaN where the action is not legal."""
        table = self._table(frame, self._rewards())
        options = table.options()
        values = [total(self.reward_rules, table.states, some) for some in options]
        return _by_action(table, options, values, frame, illegal=np.nan)

    def plan(self, states: TableLike, transitions: Array, soft: bool = False) -> pd.DataFrame:
        """Each action's probability in each state, under the best policy for the learned reward.

        Args:
            states: One row per state.
            transitions: Probabilities (action, state, next state), the actions ordered as in
                `predict_proba`; for one yes/no column, no and then yes. They need not be those
                of the demonstrations.
            soft: Give the soft-optimal policy, as noisy as the expert, instead.
        """
        from lfir.irl.mdp import given_dynamics
        from lfir.irl.planning import plan

        table = self._table(states, self._rewards(), ordered=False)
        options, *others = table.options()
        if others or not self._reward_scale:
            raise InputError("Planning needs a reward that was fitted for one action column.")
        dynamics = given_dynamics(options, np.asarray(transitions, float), "transitions")
        discount, temperature, _ = self._reward_scale
        reward = total(self.reward_rules, table.states, options)
        policy = plan(dynamics, reward, discount, temperature if soft else 0.0)
        return _by_action(table, [options], [policy], states, illegal=0.0)

    def action_probabilities(self, facts: Iterable[str], legal: Iterable[str]) -> dict[str, float]:
        """The probability of each legal action, given facts such as `on(a,b)`."""
        if not isinstance(self._schema, FactSchema):
            raise InputError("This model was fitted on a table. Call predict_proba(frame).")
        step = step_from({"facts": facts, "legal": legal}, "action_probabilities", labelled=False)
        scene, _, positions = scene_of(step, self._schema)
        states, options = pack_scenes([scene], self._schema)
        p = np.exp(options.log_softmax(total(self.rules, states, options)))
        return {text: float(p[at]) for text, at in zip(step.legal, positions, strict=True)}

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
        from lfir.explanation import explain

        return explain(self, data, episode, surprising, trees)

    def _rewards(self) -> list[WeightedRule]:
        if not self.reward_rules:
            raise InputError("This model has no reward. Fit with anchor_action and discount.")
        return self.reward_rules

    def _table(
        self,
        data: TableLike,
        rules: Sequence[WeightedRule],
        ordered: bool = True,
        whole: bool = False,
    ) -> Table:
        """Reads the columns that `rules` use; with `whole`, also every other that it knows."""
        schema = self._schema
        if not isinstance(schema, TableSchema):
            raise InputError("This model is relational. Call action_probabilities(facts, legal).")
        columns, history = columns_used((rule._rule for rule in rules), schema)
        source = read_source(data, [*schema.keys, *schema.outcomes, *schema.features])
        if whole:
            known = [name for name in [*schema.features, *schema.outcomes] if name in source.frame]
            columns, history = list(dict.fromkeys(columns + known)), True
        if not ordered:
            source = replace(
                source, frame=source.frame.drop(columns=schema.episode, errors="ignore")
            )
        return encode(
            Cells(source, schema.decimal, tuple(schema.missing)), schema, columns, history
        )


def probabilities(rules: Sequence[WeightedRule], table: Table, data: Any = None) -> pd.DataFrame:
    options = table.options()
    values = [np.exp(some.log_softmax(total(rules, table.states, some))) for some in options]
    return _by_action(table, options, values, data, illegal=0.0)


def _by_action(
    table: Table, decisions: Sequence[Options], values: Sequence[Array], data: Any, illegal: float
) -> pd.DataFrame:
    columns = {}
    for options, some in zip(decisions, values, strict=True):
        for action, (where, step, *_) in options.groundings.items():
            columns[action.name] = np.full(len(table.row), illegal)
            columns[action.name][table.row[step]] = some[where]
    index = data.index if isinstance(data, pd.DataFrame) else None
    return pd.DataFrame({name: columns[name] for name in table.schema.action_names}, index=index)
