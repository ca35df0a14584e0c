"""A rule with its fitted weight."""

from dataclasses import dataclass
from typing import NamedTuple

from lfir.logic.formula import Rule, size
from lfir.logic.printing import number_text, rule_text, short_text


def short(value: float) -> float:
    """Rounded to what a text file can show."""
    return float(f"{value:.7g}") + 0.0


class Fitted(NamedTuple):
    """A number inside a rule that was fitted, with its 95% interval; `str` words it.

    Attributes:
        kind: "rate", "forgetting", "start", "half-life", "threshold", "ramp start" or "ramp end".
        value: As the rule has it.
        interval: From the training and validation steps.
    """

    kind: str
    value: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        low, high = map(number_text, self.interval)
        return f"{self.kind} {number_text(self.value)} ({low} to {high})"


@dataclass(frozen=True)
class WeightedRule:
    """A rule and its weight; `str` gives its text.

    Attributes:
        rule: The rule's tree.
        weight: Log-odds for a policy rule, reward for a reward rule.
        standard_error: See docs/reading.md for the steps that it comes from.
        interval: A 95% interval from those steps.
        parameters: The numbers inside it that were fitted.
        possible_spread: If the fit looked for a spread on it and kept none, how large one may be.
    """

    rule: Rule
    weight: float
    standard_error: float | None = None
    interval: tuple[float, float] | None = None
    parameters: tuple[Fitted, ...] = ()
    possible_spread: float = 0.0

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
        return f"{self.weight:+.3g}  {short_text(self.rule)}"
