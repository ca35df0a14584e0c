"""What the commands print. Users' names go in as `Text`, so they are never read as markup."""

from collections.abc import Mapping, Sequence

import pandas as pd
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from lfir.logic.printing import definition_lines, short_text
from lfir.model import Model
from lfir.report.people import People, describe_people
from lfir.report.wording import change, curve_sentences, doubts, shown_effect
from lfir.search.findings import Conclusion

_COLUMNS = ("log_loss", "auroc", "auprc", "calibration_error", "mean_error", "coverage")


def _table(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]], words: int) -> Table:
    """`words` is the one column that is text rather than numbers."""
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index == words else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def rule_tables(model: Model, conclusion: Conclusion | None = None) -> list[RenderableType]:
    """With a conclusion, also each rule's effect and doubts, and the reward's verdict."""
    names = model.definitions
    differing = model.population.differing if model.population else ()
    verdict = conclusion.verdict if conclusion else []
    rows = []
    for rule in model.rules:
        effect = shown_effect(rule, conclusion) if conclusion else None
        chance = change(effect) if effect else ""
        chance += f"\nper {effect.amount:g} more" if effect and effect.amount else ""
        marks = "".join(f" [{doubt}]" for doubt in doubts(rule, conclusion)) if conclusion else ""
        weight = "* " * (rule.rule in differing) + f"{rule.weight:+.3g}"
        marks += f"\n  fitted: {', '.join(map(str, rule.parameters))}" * bool(rule.parameters)
        rows.append((weight, chance, short_text(rule.rule, names) + marks))
    header = "mean or chance" if model.graded else "chance"
    shown: list[RenderableType] = [
        _table("What the expert does", ("weight", header, "rule"), rows, 2)
    ]
    shown += [Text(f" {x}") for x in dict.fromkeys(curve_sentences(model.rules).values())]
    if model.reward_rules:
        rows = [
            (f"{r.weight:+.5g}", f"{r.standard_error or 0:.2g}", short_text(r.rule, names))
            for r in model.reward_rules
        ]
        shown += [Text(line, "bold") for line in verdict[:1]]
        shown += [Text(f" - {line}") for line in verdict[1:]]
        shown.append(_table("Why: the reward", ("reward", "std. error", "rule"), rows, 2))
        shown += [Text(f" {line}") for line in model.goal_lines()]
    glosses = [g for r in [*model.rules, *model.reward_rules] for g in model.schema.glosses(r.rule)]
    return shown + [
        Text(f" {line}") for line in [*definition_lines(names), *dict.fromkeys(glosses)]
    ]


def print_figures(
    console: Console, figures: Mapping[str, float], title: str = "Held-out figures"
) -> None:
    overall = []
    by_action = dict[str, dict[str, str]]()
    for key, value in figures.items():
        split, name, *action = key.split("/", 2)
        if not action:
            overall.append((key, f"{value:.4g}"))
        elif split != "later":
            by_action.setdefault(action[0], {})[name] = f"{value:.3f}"
    if overall:
        console.print(_table(title, ("figure", "value"), overall, 0))
    if by_action:
        used = [name for name in _COLUMNS if any(name in row for row in by_action.values())]
        rows = [(action, *(row.get(n, "") for n in used)) for action, row in by_action.items()]
        console.print(_table("By action", ("action", *used), rows, 0))


def print_shares(console: Console, table: pd.DataFrame) -> None:
    """`trials.summary`, with a column for each number of trees."""
    within = table.share_within.map(" ± {:.0%}".format).where(table.tasks > 1, "")
    cells = table.assign(text=table.share.map("{:.0%}".format) + within)
    rows = [(*key, *own.text) for key, own in cells.groupby(["family", "generator"], sort=False)]
    headers = ("tasks", "trees from", *(f"{count:,} trees" for count in table.trees.unique()))
    console.print(_table("Share of the attainable gain (95% intervals)", headers, rows, 0))


def print_comparison(console: Console, table: pd.DataFrame) -> None:
    """A paragraph for each pair of `comparison.paired`."""
    for row in table.to_dict("records"):
        lead = "Neither predicts clearly better."
        lead = lead if row["better"] == "neither" else f"{row['better']} predicts better."
        text = (
            "{model} has a log loss of {loss:.4f} and {other} of {other_loss:.4f}, on {people} "
            "held-out people. The difference is {estimate:+.4f} (95%: {low:+.4f} to {high:+.4f}; "
            "p = {p:.2g}). "
        ).format_map(row)
        console.print(Text(text + lead), soft_wrap=True)


def _print_people(console: Console, people: People) -> None:
    share = "Everyone shares the weights of the rules without a *."
    console.print(Text(f" People differ on the rules with a *, whose weights are means. {share}"))
    ranges = [f"On `{rule}`, {words}" for rule, words in people.ranges.items()]
    for sentence in [*ranges, *(portrait.sentence for portrait in people.portraits)]:
        console.print(Text(f" - {sentence}"))


def print_summary(console: Console, conclusion: Conclusion) -> None:
    model = conclusion.model
    rewards = conclusion.rewards
    console.print("", Group(*rule_tables(model, conclusion)))
    if people := describe_people(conclusion):
        _print_people(console, people)
    notes = [note for found in rewards.values() for note in found["notes"]]
    for note in dict.fromkeys(notes) if len(rewards) == 1 else ():
        console.print(Text(f" - {note}"))
    if len(rewards) > 1:
        console.print(" Each reward is relative to no order. The report has their diagnostics.")
    console.print()
    figures = {name: x for name, x in model.metrics.items() if not name.startswith("reward/")}
    print_figures(console, figures)
    if not figures:
        console.print("Nothing was set aside for a test, so there are no figures.")
