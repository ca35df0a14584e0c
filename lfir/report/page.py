"""`report.html`: aggregates only, in one file that works offline."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.task import SPLITS, Task
from lfir.discovery.caution import against_raw_rates
from lfir.discovery.findings import Conclusion
from lfir.logic.formula import GAIN, OTHERS, REACH, SPECIAL_HEADS, TRUE
from lfir.logic.packed import Array
from lfir.logic.printing import definition_lines, head_text, rule_text
from lfir.logic.sentences import effect, goal_sentence, odds
from lfir.logic.weighted import WeightedRule
from lfir.model import Model
from lfir.pages import render
from lfir.report import evidence
from lfir.report.evidence import FEWEST, HIDDEN, count, few
from lfir.report.figures import Branch, chart, tree
from lfir.report.people import describe_people

_FIGURES = {
    "log_loss": ("Log loss", "Average surprise at the action taken, in nats. Lower is better."),
    "stranger_log_loss": ("Log loss for a stranger", "With nothing known of earlier steps."),
    "accuracy": ("Accuracy", "How often the likeliest action was the one taken."),
    "auroc": ("AUROC", "0.5 is chance and 1 a perfect ranking; the mean over actions."),
    "auprc": ("AUPRC", "Average precision; chance is the action's own rate."),
    "calibration_error": ("Calibration error", "Mean gap between predicted and observed rates."),
    "given_rules_log_loss": ("Log loss of your rules alone", "With their weights fitted."),
    "reward_log_loss": ("Log loss of the reward", "For the policy that the reward implies."),
}
_HEADINGS = {GAIN: "Changes in the state", REACH: "States", OTHERS.name: "All but the anchor"}
_CURVE_STEPS = 20_000


class Measure(Protocol):
    """Gives a model's figures on the steps that are `counted`; the others are only their past."""

    def __call__(
        self, model: Model, data: Demonstrations, *, counted: Array | None = None
    ) -> Mapping[str, float]: ...


def render_report(conclusion: Conclusion, task: Task, measure: Measure) -> str:
    model = conclusion.model
    test = task.part("test")
    population = model.population
    losses = conclusion.losses_without if population else evidence.losses_without(conclusion, task)
    sample = task.seen.sample(_CURVE_STEPS)
    given = {rule.rule for rule in conclusion.given}
    policy = [_card(rule, conclusion, task, reward=False) for rule in model.rules]
    for card, rule in zip(policy, model.rules, strict=True):
        if reason := against_raw_rates(rule, model.rules, sample):
            card["glosses"].append(reason)
        if population:
            differs = rule.rule in population.deviations
            card["facts"]["People"] = "differ; this is their mean" if differs else "all share it"
        if rule.rule in losses:
            card["facts"]["Log loss added without it"] = f"{losses[rule.rule]:+.4f}"
        if rule.rule in conclusion.stability:
            card["facts"]["Found again in refits"] = f"{conclusion.stability[rule.rule]:.0%}"
        if given and not rule.rule.is_intercept:
            card["facts"]["Source"] = "your rules" if rule.rule in given else "discovered"
    enough = test is not None and not few(test.group)
    return render(
        "report.html",
        unit=task.unit,
        fewest=FEWEST,
        policy=policy,
        people=_people(conclusion, task),
        reward=[_card(rule, conclusion, task, reward=True) for rule in model.reward_rules],
        verdict=conclusion.verdict,
        goal=model.goal and (goal_sentence(model.goal), *model.goal_lines()),
        diagnostics=conclusion.rewards,
        definitions=definition_lines(model.definitions),
        figures=_figures(model.metrics) if enough else [],
        charts=_charts(conclusion, test.sample(_CURVE_STEPS)) if test and enough else [],
        breakdown=_breakdown(model, task, measure),
        cohort=_cohort(task.cohort),
        splits=_splits(task),
        notes=task.notes,
        warnings=conclusion.notes,
    )


def _card(rule: WeightedRule, conclusion: Conclusion, task: Task, reward: bool) -> dict[str, Any]:
    inner = rule.rule
    facts = {} if rule.action in SPECIAL_HEADS else evidence.evidence(inner, task)
    if reward:
        facts = {"Standard error": f"{rule.standard_error or 0:.2g}"} | facts
    else:
        bounds = (
            " to ".join(map(odds, rule.interval))
            if rule.interval
            else "too few cases or exceptions"
        )
        if (
            rule.interval
            and not inner.is_intercept
            and min(rule.weight * end for end in rule.interval) <= 0
        ):
            bounds += " (not confirmed)"
        facts = {"95% interval": bounds} | facts
    return {
        "action": _HEADINGS.get(rule.action, rule.action),
        "sentence": effect(inner, rule.weight, reward),
        "formula": f"{rule.weight:+.3g}  {rule_text(inner, conclusion.model.definitions)}",
        "badge": f"{rule.weight:+.3g}" if reward else f"\u00d7{odds(rule.weight)}",
        "tone": "base" if inner.is_intercept else "for" if rule.weight >= 0 else "against",
        "tree": Branch(head_text(inner), [tree(inner.body, inner.action.variables)])
        if inner.body != TRUE
        else None,
        "glosses": conclusion.model.schema.glosses(inner),
        "facts": facts,
    }


def _people(conclusion: Conclusion, task: Task) -> dict[str, Any] | None:
    """The kinds or traits, without any that would describe just a few groups."""
    people = describe_people(conclusion)
    if people is None:
        return None
    groups = len(np.unique(task.seen.group))
    shown = [x for x in people.portraits if groups * (x.share if people.kinds else 1) >= FEWEST]
    rows = [
        [text, *(f"{portrait.numbers[index]:+.3g}" for portrait in shown)]
        for index, text in enumerate(people.differing)
    ]
    return {
        "kinds": people.kinds,
        "shared": people.shared,
        "sentences": [portrait.sentence for portrait in shown],
        "hidden": len(people.portraits) - len(shown),
        "headers": ["Rule", *(portrait.name.capitalize() for portrait in shown)],
        "rows": rows,
    }


def _figures(metrics: Mapping[str, float]) -> list[tuple[str, str, str]]:
    rows = []
    for key, value in metrics.items():
        name = key.removeprefix("test/")
        kind, _, size = name.removeprefix("reward_").partition("_")
        by = "the reward alone" if name.startswith("reward_") else "the policy rules"
        where = f" at size {size}" if size.isdigit() else ""
        if name in _FIGURES:
            rows.append((_FIGURES[name][0], f"{value:.3f}", _FIGURES[name][1]))
        elif kind == "solved":
            rows.append((f"Solved{where}", f"{value:.1%}", f"New problems, played by {by}."))
        elif size == "ratio":
            rows.append(("Moves over the given plans'", f"{value:.3f}", f"Where {by} solved them."))
        elif kind == "moves":
            rows.append((f"Moves{where}", f"{value:.1f}", f"The mean where {by} solved them."))
    return rows


def _charts(conclusion: Conclusion, test: Demonstrations) -> list[dict[str, Any]]:
    charts = []
    for path, decision in zip(conclusion.paths, test.decisions, strict=False):
        losses = [
            (len(s), evidence.log_loss(list(s), list(s.values()), test, decision)) for s in path
        ]
        if len(losses) > 1:
            title = "What each further rule buys" + f": {decision.name}" * decision.binary
            charts.append(chart(title, ("number of rules", "held-out log loss"), sorted(losses)))
    if points := evidence.calibration(conclusion.model, test):
        charts.append(chart("Calibration", ("predicted rate", "observed rate"), points, True))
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
            rows.append([label, count(1), HIDDEN, HIDDEN, HIDDEN])
        elif mask.any():
            steps = np.flatnonzero(np.isin(data.group, data.group[mask]))
            figures = measure(model, data.take(steps), counted=mask[steps])
            shown = [
                f"{figures[k]:.3f}" if k in figures else ""
                for k in ("log_loss", "accuracy", "auroc")
            ]
            rows.append([label, count(len(np.unique(data.group[mask]))), *shown])
    return rows


def _cohort(cohort: Mapping[str, int]) -> list[tuple[str, str]]:
    rows = []
    shown = None
    for label, number in cohort.items():
        close = shown is not None and 0 < shown - number < FEWEST
        rows.append((label, f"fewer than {FEWEST} excluded" if close else count(number)))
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
            rows.append([name, count(groups), *sizes])
    return [row[:2] + row[3:] for row in rows] if task.unit == "episodes" else rows
