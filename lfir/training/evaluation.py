"""What the learner's validation, test and prediction steps compute."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from lightning.pytorch.utilities import rank_zero_only

from lfir.choice.choices import as_strangers
from lfir.choice.forecasts import chances
from lfir.choice.kinds import Kinds
from lfir.data.demonstrations import Demonstrations, total
from lfir.data.task import SPLITS, Task
from lfir.datamodules.base import HeldOutBatch
from lfir.datamodules.events.schema import EventSchema
from lfir.datamodules.table.schema import TableSchema
from lfir.errors import InputError
from lfir.irl.mdp import ONE_MOVE
from lfir.logic.packed import Array
from lfir.logic.parsing import Line, RuleFile, parse_rules
from lfir.logic.state_rules import progress
from lfir.model import Model
from lfir.search.conclusion import conclude
from lfir.search.discovery import Discovery, Request
from lfir.search.findings import Conclusion
from lfir.training.metrics import figures_of, measure
from lfir.training.stored_run import UNFINISHED_NOTE


@rank_zero_only
def warn_unfinished() -> None:
    """Say, in one process, that the reward is unfinished."""
    warnings.warn(UNFINISHED_NOTE, stacklevel=3)


def check_rules(model: Model, task: Task) -> None:
    """Refuse data that lacks a name which the rules use."""
    text = "\n".join(map(str, model.rules))
    try:
        parse_rules(text, task.schema.signature, "The run's rules do not fit this data")
    except InputError as error:
        raise InputError(f"{error} {how_to_read_as_before(model, task)}") from error


def how_to_read_as_before(model: Model, task: Task) -> str:
    """The fix for data that lacks some of what a model was fitted on, perhaps only as read now."""
    before, now = model.schema.signature, task.schema.signature
    lost = [name for name in before.numbers if name not in now.numbers]
    if lost and isinstance(task.schema, TableSchema | EventSchema):
        return (
            f"If the file has {lost[0]!r}, list it in --data.numeric. If not, restore the data, "
            "or start a new run."
        )
    if lost := [name for name in before.actions if name not in now.actions]:
        return f"Restore the data; or if {lost[0]!r} marks a missed trial, start a new run."
    return "Restore the data, or start a new run."


def held_out_figures(model: Model, batch: HeldOutBatch, ranking: bool = True) -> dict[str, float]:
    """The figures by their logged names. Without `ranking`, only the quick ones."""
    played = batch.simulation.evaluate(partial(total, model.rules)) if batch.simulation else {}
    played |= batch.environment.evaluate(model) if batch.environment else {}
    figures = {f"test/{name}": value for name, value in played.items()}
    for prefix, steps in batch.steps.items():
        measured = measure(model, steps, ranking)
        if ranking and _uses_the_past(model):
            alone = measure(model, as_strangers(steps), ranking=False)
            measured["stranger_log_loss"] = alone["log_loss"]
        figures |= {f"{prefix}/{name}": value for name, value in measured.items()}
    return figures


def refitted_on(model: Model, task: Task, train: Array, request: Request) -> Model:
    """The model's policy rules, with weights from some steps (S,) alone.

    How people differ is estimated afresh from those. Own weights stand in for a reader.
    """
    if not train.any():
        raise InputError(
            "The run's weights have seen its validation steps, and the data has none of its "
            "training steps to refit them on. Use the data of the fit."
        )
    signs = {line.rule: line.sign for line in request.given.lines if not line.reward}
    lines = [Line(x.rule, pinned=True, sign=signs.get(x.rule, 0)) for x in model.rules]
    people = (
        "kinds" if isinstance(model.population, Kinds) else "own" if model.population else "same"
    )
    request = replace(request, given=RuleFile(lines), discover=False, reward=None, people=people)
    split = np.where(train, SPLITS.index("train"), SPLITS.index("later"))
    return conclude(Discovery(replace(task, split=split, folds=0), request), 0).model


def _uses_the_past(model: Model) -> bool:
    terms = [term for rule in model.rules for term in rule.rule.terms]
    return model.population is not None or any(term.looks_back for term in terms)


def comparisons(conclusion: Conclusion, batch: HeldOutBatch) -> dict[str, float]:
    """On a fit's own test steps, how the user's rules do alone, and how the reward does."""
    if "test" not in batch.steps:
        return {}
    figures = {}
    if conclusion.given:
        given = conclusion.given_model or conclusion.model
        measured = measure(given, batch.steps["test"], ranking=False)
        figures["test/given_rules_log_loss"] = measured["log_loss"]
    if implied := [
        found["log_loss"] for found in conclusion.rewards.values() if "log_loss" in found
    ]:
        figures["test/reward_log_loss"] = float(np.mean(implied))
    climbs = any(found["transitions"] == ONE_MOVE for found in conclusion.rewards.values())
    if batch.simulation and climbs:
        played = batch.simulation.evaluate_progress(
            partial(progress, conclusion.model.reward_rules)
        )
        figures |= {f"test/reward_{name}": value for name, value in played.items()}
    return figures


def cross_validated(conclusion: Conclusion, task: Task) -> dict[str, float]:
    """Figures over all the folds' steps, each predicted by the rules that did not see it."""
    data = task.data
    policy = [np.zeros(len(decision.options)) for decision in data.decisions]
    weight = np.zeros(len(data))
    for split, model in conclusion.folds:
        steps = np.flatnonzero(split == SPLITS.index("test"))
        weight[steps] = data.weight[steps]
        parts = model.log_policy(data.take(steps))
        for whole, part, decision in zip(policy, parts, data.decisions, strict=True):
            whole[decision.options.indices(steps)] = part
    scored, graded = replace(data, weight=weight), conclusion.model.graded
    figures = figures_of(policy, scored, True, graded) if weight.any() else {}
    return {f"cv/{name}": value for name, value in figures.items()}


def predictions(model: Model, data: Demonstrations) -> pd.DataFrame:
    """A row per legal action. `row` is its step's place in the source, `option` its own there."""
    frames = []
    for decision, log_p in zip(data.decisions, model.log_policy(data), strict=True):
        p = chances(decision.options, log_p, data.states)
        decision = decision.discrete(data.states)
        options = decision.options
        index = np.arange(len(options))
        columns = {
            "row": data.row[options.step],
            "decision": decision.name,
            "option": index - options.starts[options.step],
            "action": np.array([action.name for action in options.actions])[options.kind],
            "chosen": (index == decision.chosen[options.step]) & (data.weight > 0)[options.step],
            "probability": p,
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames).sort_values("row", kind="stable", ignore_index=True)
