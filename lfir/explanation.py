"""Follows decisions step by step: which rules fired, on which facts, and with what effect."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lfir.data.demonstrations import Decision, Demonstrations, column
from lfir.errors import InputError, nearest
from lfir.logic.formula import Predicate
from lfir.logic.packed import Array, Labels
from lfir.logic.printing import definition_lines, number_text, rule_text
from lfir.logic.witness import Witness
from lfir.model import Model, total
from lfir.sources.facts.records import Step, demonstrations_of, read_steps, scene_of, step_from
from lfir.sources.facts.scenes import FactSchema
from lfir.sources.table.states import TableStates


@dataclass(frozen=True)
class Contribution:
    """What one rule adds to an action's logit, and the facts that made it fire."""

    rule: str
    amount: float
    because: list[str]


@dataclass(frozen=True)
class Choice:
    """An action at one step. Its contributions add up to its logit."""

    action: str
    probability: float
    logit: float
    contributions: list[Contribution]


@dataclass(frozen=True)
class ExplainedStep:
    """One decision. `step` counts from 1 within the episode; a table also gives its `time`."""

    episode: str
    step: int
    time: str | None
    taken: Choice
    runner_up: Choice | None
    facts: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Explanation:
    """Decisions, and the generator's trees for them with the log-likelihood that each adds."""

    title: str
    steps: list[ExplainedStep]
    trees: list[tuple[str, float]]
    definitions: list[str]

    def __repr__(self) -> str:
        from lfir.report.terminal import explanation_text

        return explanation_text(self)

    def to_html(self) -> str:
        """A self-contained page. Unlike the report, it shows individual rows."""
        from lfir.report.episode import render_episode

        return render_episode(self)


class _Log(NamedTuple):
    """Demonstrations, and how to describe a step of them: its time, facts and object names."""

    data: Demonstrations
    episodes: list[str]
    describe: Callable[[int], tuple[str | None, Sequence[str], Sequence[str]]]


def explain(
    model: Model, data: Any, episode: object, surprising: int | None, trees: int
) -> Explanation:
    if trees < 0 or (surprising is not None and surprising < 1):
        raise InputError("Ask for at least 1 surprising decision, and for 0 or more trees.")
    schema = model._schema
    log = (
        _facts_log(data, schema)
        if isinstance(schema, FactSchema)
        else _table_log(model, data, trees > 0)
    )
    steps = np.arange(len(log.data))
    if episode is not None:
        label = str(episode) if str(episode) in log.episodes else str(episode).removesuffix(".0")
        if label not in log.episodes:
            raise InputError(f"There is no episode {label!r}. {nearest(label, log.episodes)}")
        steps = steps[log.data.episode == log.episodes.index(label)]
    elif not surprising and len(log.episodes) > 1:
        raise InputError(
            f"Choose an --episode, such as {log.episodes[0]}, or ask for --surprising 10."
        )
    narrator = _Narrator(model, log)
    pairs = [(int(step), d) for step in steps for d in range(len(log.data.decisions))]
    title = f"Episode {log.episodes[log.data.episode[steps[0]]]}"
    if surprising:
        chances = np.array([p[made.chosen[steps]] for made, _, p in narrator.decisions]).T.ravel()
        pairs = [pairs[index] for index in np.argsort(chances, kind="stable")[:surprising]]
        title = f"The {len(pairs)} most surprising decisions"
    if trees and not model._suggest:
        raise InputError("Trees need the generator. Load the run folder with its checkpoint.")
    found = (
        model._suggest(log.data.take(steps).sample(2000), trees) if trees and model._suggest else []
    )
    told = [narrator.step(step, decision) for step, decision in pairs]
    return Explanation(title, told, found, definition_lines(model._definitions))


def _table_log(model: Model, data: Any, whole: bool) -> _Log:
    table = model._table(data, model.rules, whole=whole)
    frame = table.cells.source.frame

    def describe(step: int) -> tuple[str | None, Sequence[str], Sequence[str]]:
        timed = table.schema.time in frame
        return str(frame[table.schema.time].iloc[table.row[step]]) if timed else None, (), ()

    return _Log(table.demonstrations(), table.episodes, describe)


def _facts_log(data: str | Path | Sequence[Mapping[str, Any]], schema: FactSchema) -> _Log:
    if isinstance(data, str | Path):
        steps: list[Step] = read_steps(data)
    else:
        steps = [
            step_from(record, f"record {n}", labelled=True) for n, record in enumerate(data, 1)
        ]
    if not steps:
        raise InputError("There are no steps to explain. Give at least one record.")
    packed = demonstrations_of(steps, schema)

    def describe(step: int) -> tuple[str | None, Sequence[str], Sequence[str]]:
        written = steps[packed.row[step]]
        return None, written.facts, scene_of(written, schema)[1]

    return _Log(packed, sorted({step.episode for step in steps}), describe)


class _Narrator:
    def __init__(self, model: Model, log: _Log) -> None:
        self.model, self.log, states = model, log, log.data.states
        self.witness = Witness(states, self._value)
        self.decisions: list[tuple[Decision, Array, Array]] = []
        self.columns = []
        for decision in log.data.decisions:
            scores = total(model.rules, states, decision.options)
            self.decisions.append((decision, scores, np.exp(decision.options.log_softmax(scores))))
            self.columns.append([column(r._rule, states, decision.options) for r in model.rules])

    def _value(self, predicate: Predicate, step: int) -> str:
        states = self.log.data.states
        plain = predicate.when != "now" or predicate.test in ("holds", "missing")
        if plain or not isinstance(states, TableStates) or predicate.name not in states.columns:
            return ""
        value, cells = (
            states.numbers(predicate.name, predicate.change)[step],
            states.columns[predicate.name],
        )
        if np.isnan(value):
            return "not measured"
        return cells.names[int(value)] if isinstance(cells, Labels) else number_text(value)

    def step(self, step: int, decision: int) -> ExplainedStep:
        made, _, p = self.decisions[decision]
        time, facts, names = self.log.describe(step)
        taken, episode = made.chosen[step], self.log.data.episode
        others = [i for i in range(*made.options.starts[step : step + 2]) if i != taken]
        rival = max(others, key=lambda option: p[option], default=None)
        return ExplainedStep(
            self.log.episodes[episode[step]],
            step - int(np.searchsorted(episode, episode[step])) + 1,
            time,
            self._choice(decision, taken, step, names),
            None if rival is None else self._choice(decision, rival, step, names),
            facts,
        )

    def _choice(self, decision: int, option: int, step: int, names: Sequence[str]) -> Choice:
        made, scores, p = self.decisions[decision]
        action, objects = made.options.actions[made.options.kind[option]], made.options.args[option]
        contributions = []
        for rule, (where, values) in zip(self.model.rules, self.columns[decision], strict=True):
            at = np.searchsorted(where, option)
            if at < len(where) and where[at] == option:
                because = self.witness.because(rule._rule.body, step, objects.tolist(), names)
                if scale := rule._rule.scale:
                    actual = self._value(Predicate(scale.column, ">"), step)
                    because.append(f"{scale.column} [{actual}]")
                text = rule_text(rule._rule, self.model._definitions)
                contributions.append(
                    Contribution(text, float(rule.weight * values[at]), [*dict.fromkeys(because)])
                )
        inside = ",".join(names[index] for index in objects[: action.arity])
        label = f"{action.name}({inside})" if inside else action.name
        contributions.sort(key=lambda contribution: -contribution.amount)
        return Choice(label, float(p[option]), float(scores[option]), contributions)
