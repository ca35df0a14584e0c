"""What a fit hands to the report."""

from dataclasses import dataclass, field
from typing import Any

from lfir.logic.formula import Rule
from lfir.model import Model, WeightedRule
from lfir.search.search import Weighted


@dataclass
class Conclusion:
    """The model, and what the report says beside it.

    Attributes:
        paths: Per decision, ever smaller rule sets.
        rewards: Per decision, the reward's diagnostics.
        given: The user's policy rules alone, with fitted weights.
        stability: How often each policy rule came back in refits.
    """

    model: Model
    paths: list[list[Weighted]] = field(default_factory=list)
    rewards: dict[str, dict[str, Any]] = field(default_factory=dict)
    given: list[WeightedRule] = field(default_factory=list)
    stability: dict[Rule, float] = field(default_factory=dict)
