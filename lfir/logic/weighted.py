"""A rule with its fitted weight."""

from dataclasses import dataclass

from lfir.logic.formula import Rule, size
from lfir.logic.printing import rule_text


def short(value: float) -> float:
    """Rounded to what a text file can show."""
    return float(f"{value:.7g}") + 0.0


@dataclass(frozen=True)
class WeightedRule:
    """A rule and its weight; `str` gives its text.

    Attributes:
        rule: The rule's tree.
        weight: Log-odds for a policy rule, reward for a reward rule.
        standard_error: See docs/report.md for the steps that it comes from.
        interval: A 95% interval from those steps.
    """

    rule: Rule
    weight: float
    standard_error: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def action(self) -> str:
        """The name of the action that the rule bears on."""
        return self.rule.action.name

    @property
    def nodes(self) -> int:
        """The number of literals, junctions and quantifiers in its body."""
        return size(self.rule.body)

    def __str__(self) -> str:
        return rule_text(self.rule)

    def __repr__(self) -> str:
        return f"{self.weight:+.3g}  {self}"
