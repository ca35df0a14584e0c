"""`report.html`: aggregates only, in one file that works offline."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Demonstrations
from lfir.data.episodes import FEWEST, safe_count
from lfir.data.task import SPLITS, Task
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.printing import definition_lines
from lfir.logic.sentences import goal_sentence
from lfir.logic.weighted import WeightedRule
from lfir.model import Model
from lfir.report import evidence, pictures
from lfir.report.cards import Card, policy_cards, reward_cards
from lfir.report.course import courses
from lfir.report.curves import Curves
from lfir.report.evidence import HIDDEN, few
from lfir.report.scores import held_out_scores
from lfir.report.sections import (
    as_files,
    column_table,
    columns_section,
    curve_figure,
    curve_figures,
    people_section,
    rate_text,
)
from lfir.report.templating import render
from lfir.report.wording import known_before_sentence, quality_sentence
from lfir.search.discovery import Request
from lfir.search.effects import shown_steps
from lfir.search.findings import Conclusion

_FIGURES = {
    "log_loss": ("Log loss", "Average surprise at the action taken, in nats. Lower is better."),
    "stranger_log_loss": ("Log loss for a stranger", "With nothing known of earlier steps."),
    "accuracy": ("Accuracy", "How often the likeliest action was the one taken."),
    "mean_error": ("Mean error", "How far the predicted median lies from what was done."),
    "coverage": ("Coverage", "How often the predicted 80% interval holds what was done."),
    "auroc": ("AUROC", "0.5 is chance and 1 a perfect ranking; the mean over actions."),
    "auprc": ("AUPRC", "Average precision; chance is the action's own rate."),
    "calibration_error": ("Calibration error", "Mean gap between predicted and observed rates."),
    "given_rules_log_loss": ("Log loss of your rules alone", "With their weights fitted."),
    "reward_log_loss": ("Log loss of the reward", "For the policy that the reward implies."),
}
_LEADING = 3
_MOST_PATHS = 3


class Measure(Protocol):
    """Gives a model's figures on the steps that are `counted`; the others are only their past."""

    def __call__(
        self, model: Model, data: Demonstrations, *, counted: Array | None = None
    ) -> Mapping[str, float]: ...


class Report(NamedTuple):
    """The page; by their files' names, its pictures; and the columns' effects, if it has any."""

    html: str
    pictures: dict[str, str]
    effects: pd.DataFrame | None


def make_report(conclusion: Conclusion, task: Task, measure: Measure, request: Request) -> Report:
    model, discovered = conclusion.model, request.discover
    test = task.part("test")
    losses = conclusion.losses_without
    importance = losses or {rule: found.size for rule, found in conclusion.effects.items()}
    policy = policy_cards(conclusion, task, losses, discovered)
    reward = reward_cards(conclusion, task)
    scores = held_out_scores(conclusion, task)
    enough = test is not None and not few(test.group)
    personal = bool(model.population)
    sample = shown_steps(task.data, personal)
    curves = Curves(model, sample, importance)
    people = people_section(conclusion, task, sample)
    effects = column_table(model, task, sample, request.settings.forbid)
    figures = {
        "people": people.get("figures", []),
        "curves": curve_figures(curves),
        "columns": [] if effects is None else columns_section(effects, model, sample),
        "course": [*map(curve_figure, courses(model, sample, curves.policy))],
        "fit": _charts(conclusion, shown_steps(test, personal)) if test and enough else [],
    }
    certainty = {x.rule: abs(x.weight) / (x.standard_error or 1) for x in model.reward_rules}
    leading = _leading(model.rules, policy, importance)
    anchor = model.reward_scale and model.reward_scale.anchor_action
    html = render(
        "report.html",
        unit=task.unit,
        fewest=FEWEST,
        tested=test is not None,
        discovered=discovered,
        known_before=task.known_before and known_before_sentence(task.known_before),
        leading=leading,
        glosses=dict.fromkeys(
            x for i, _ in leading for x in model.schema.glosses(model.rules[i].rule)
        ),
        leading_reward=_leading(model.reward_rules, reward, certainty, intercepts=True),
        objects=any(x.rule.action.arity for x in model.rules) and not task.vocabulary.alternatives,
        rewardable=bool(task.successors or task.simulation or task.arrivals),
        anchor=anchor and ("not acting" if task.data.decisions[0].binary else anchor),
        scores=scores,
        amounts=[x.options.amount.name for x in task.data.decisions if x.options.amount],
        quality=scores and quality_sentence(scores),
        folds=len(conclusion.folds),
        solved=[row for row in _figures(model.metrics) if row[0].startswith(("Solved", "Return"))],
        policy=policy,
        people=people,
        pictures=figures,
        unestimated=[
            x for x in task.known_before if effects is not None and x not in effects.index
        ],
        reward=reward,
        verdict=conclusion.verdict,
        goal=model.goal and (goal_sentence(model.goal), *model.goal_lines()),
        diagnostics=conclusion.rewards,
        definitions=definition_lines(model.definitions),
        figures=_figures(model.metrics) if scores else [],
        breakdown=_breakdown(model, task, measure),
        cohort=_cohort(task.cohort),
        splits=_splits(task),
        notes=task.notes,
        warnings=conclusion.notes,
    )
    return Report(html, as_files(figures), effects)


def _leading(
    rules: Sequence[WeightedRule],
    cards: Sequence[Card],
    importance: Mapping[Rule, float],
    intercepts: bool = False,
) -> list[tuple[int, Card]]:
    """The cards that matter most, with their numbers. Vague, doubted and intercept rules last."""
    order = sorted(
        (i for i, x in enumerate(rules) if intercepts or not x.rule.is_intercept),
        key=lambda i: (
            rules[i].rule.is_intercept,
            bool(cards[i]["doubts"]),
            cards[i]["vague"],
            -importance.get(rules[i].rule, 0.0),
        ),
    )
    return [(index, cards[index]) for index in order[:_LEADING]]


def _figures(metrics: Mapping[str, float]) -> list[tuple[str, str, str]]:
    rows = []
    for key, value in metrics.items():
        name = key.removeprefix("cv/" if "cv/log_loss" in metrics else "test/")
        kind, _, size = name.removeprefix("reward_").partition("_")
        by = "the reward alone" if name.startswith("reward_") else "the policy rules"
        where = f" at size {size}" if size.isdigit() else ""
        if name in _FIGURES:
            rows.append((_FIGURES[name][0], f"{value:.3f}", _FIGURES[name][1]))
        elif name in ("return", "expert_return"):
            player = "the expert" if kind == "expert" else by
            rows.append((f"Return of {player}", f"{value:.4g}", "The mean over new episodes."))
        elif kind == "solved":
            rows.append((f"Solved{where}", f"{value:.1%}", f"New problems, played by {by}."))
        elif size == "ratio":
            rows.append(("Moves over the given plans'", f"{value:.3f}", f"Where {by} solved them."))
        elif kind == "moves":
            rows.append((f"Moves{where}", f"{value:.1f}", f"The mean where {by} solved them."))
    return rows


def _charts(conclusion: Conclusion, test: Demonstrations) -> list[dict[str, Any]]:
    charts = []
    for number, path in sorted(enumerate(conclusion.paths), key=lambda x: -len(x[1]))[:_MOST_PATHS]:
        decision = test.decisions[number]
        losses = sorted((len(rules), evidence.log_loss(rules, test, number)) for rules in path)
        if len(losses) > 1:
            labels = ("number of rules", "held-out log loss")
            rows = [labels, *((str(size), f"{loss:.4f}") for size, loss in losses)]
            title = "What each further rule buys" + f": {decision.name}" * (
                decision.name != "action"
            )
            charts.append(
                {"title": title, "svg": pictures.line(losses, labels, False), "rows": rows}
            )
    if points := evidence.calibration(conclusion.model, test):
        labels = ("predicted rate", "observed rate")
        rows = [labels, *((rate_text(x), rate_text(y)) for x, y, *_ in points)]
        charts.append(
            {"title": "Calibration", "svg": pictures.line(points, labels, True), "rows": rows}
        )
    return charts


def _breakdown(model: Model, task: Task, measure: Measure) -> list[list[str]]:
    """Held-out figures by subgroup and for the later period."""
    data = task.data
    test = task.split == SPLITS.index("test")
    masks = {"Later period": task.split == SPLITS.index("later")}
    for name, (codes, values) in task.subgroups.items():
        for code, value in enumerate(values):
            if not few(data.group[codes == code]):  # A rare value would itself point to someone.
                masks[f"{name} = {value}"] = test & (codes == code)
    rows = []
    for label, mask in masks.items():
        mask = mask & (data.weight > 0)
        if few(data.group[mask]):
            rows.append([label, safe_count(1), HIDDEN, HIDDEN, HIDDEN])
        elif mask.any():
            steps = np.flatnonzero(np.isin(data.group, data.group[mask]))
            figures = measure(model, data.take(steps), counted=mask[steps])
            shown = [
                f"{figures[k]:.3f}" if k in figures else ""
                for k in ("log_loss", "accuracy", "auroc")
            ]
            rows.append([label, safe_count(len(np.unique(data.group[mask]))), *shown])
    return rows


def _cohort(cohort: Mapping[str, int]) -> list[tuple[str, str]]:
    rows = []
    shown = None
    for label, number in cohort.items():
        close = shown is not None and 0 < shown - number < FEWEST
        rows.append((label, f"fewer than {FEWEST} excluded" if close else safe_count(number)))
        shown = shown if close else number
    return rows


def _splits(task: Task) -> list[list[str]]:
    """A header, then a row per split."""
    rows = [["Used for", task.unit.capitalize(), "Episodes", "Steps"]]
    data = task.data
    for name in SPLITS:
        if len(steps := task.steps(name)):
            groups, episodes = (len(np.unique(of[steps])) for of in (data.group, data.episode))
            sizes = [HIDDEN] * 2 if groups < FEWEST else [f"{episodes:,}", f"{len(steps):,}"]
            rows.append([name, safe_count(groups), *sizes])
    return [row[:2] + row[3:] for row in rows] if task.unit == "episodes" else rows
