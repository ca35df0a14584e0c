"""What a fit hands to the report."""

from dataclasses import dataclass, field
from typing import Any

from lfir.logic.formula import Rule
from lfir.logic.weighted import WeightedRule
from lfir.model import Model
from lfir.search.search import Weighted


@dataclass
class Conclusion:
    """The model, and what the report says beside it.

    Attributes:
        paths: Per decision, ever smaller rule sets.
        rewards: Per decision, the reward's diagnostics.
        given: The user's policy rules alone, with fitted weights.
        stability: How often each policy rule came back in refits.
        l2: Per decision, the ridge strength of the final weights.
        signs: The policy rules whose weight was kept positive (1) or negative (-1).
        shrinkage: The further ridge strength of each discovered rule.
        gain: If there are kinds of people, the log loss that they save on held-out groups.
        notes: What the user should know about the result.
    """

    model: Model
    paths: list[list[Weighted]] = field(default_factory=list)
    rewards: dict[str, dict[str, Any]] = field(default_factory=dict)
    given: list[WeightedRule] = field(default_factory=list)
    stability: dict[Rule, float] = field(default_factory=dict)
    l2: list[float] = field(default_factory=list)
    signs: dict[Rule, int] = field(default_factory=dict)
    shrinkage: dict[Rule, float] = field(default_factory=dict)
    gain: float | None = None
    notes: list[str] = field(default_factory=list)
