"""The parts of an explained decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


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
class Score:
    """One head of an amount at one step. Its contributions add up to its value."""

    head: str
    meaning: str
    value: float
    contributions: list[Contribution]


@dataclass(frozen=True)
class ExplainedStep:
    """One decision. `step` counts from 1 within the episode; a table also gives its `time`.

    Where people differ, `person` has the chance of each kind, or the traits, given the earlier
    steps, and `weights` the person's weights by then on the rules that differ.
    For an amount, `taken` has the rules on the amount itself, `expected` words the median and the
    80% interval, and `scores` has the other heads.
    """

    episode: str
    step: int
    time: str | None
    taken: Choice
    runner_up: Choice | None
    facts: Sequence[str] = ()
    person: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    expected: str = ""
    scores: Sequence[Score] = ()
