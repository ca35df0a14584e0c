"""The parts of an explained decision."""

from collections.abc import Sequence
from dataclasses import dataclass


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
