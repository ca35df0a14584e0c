"""What a fit hands to the report."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lfir.irl.mdp import ONE_MOVE
from lfir.irl.verdict import verdict
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.model import Model
from lfir.search.effects import Effect
from lfir.search.search import Weighted


class Fold(NamedTuple):
    """A split (S,) of the task's steps, and the rules that were found without its test steps."""

    split: Array
    model: Model


@dataclass
class Conclusion:
    """The model, and what the report says beside it.

    Attributes:
        paths: Per decision, ever smaller rule sets.
        rewards: Per decision, the reward's diagnostics.
        given: The user's policy rules.
        given_model: Those alone, with fitted weights, if the model has other rules.
        stability: How often each policy rule came back in refits, or else in folds.
        signed: The policy rules whose weight has a fixed sign.
        sizes: How much a unit of each rule's weight matters to a choice.
        losses_without: The held-out log loss that each rule's removal adds.
        notes: What the user should know about the result.
        effects: What each policy rule does to its action's chance.
        folds: The results of cross-validation.
        clear: The discovered rules that chance cannot account for, even without held-out steps.
        correlations: As `Model` has them.
        estimates: Figures for the model's metrics that need no held-out steps.
    """

    model: Model
    paths: list[list[Weighted]] = field(default_factory=list)
    rewards: dict[str, dict[str, Any]] = field(default_factory=dict)
    given: set[Rule] = field(default_factory=set)
    given_model: Model | None = None
    stability: dict[Rule, float] = field(default_factory=dict)
    signed: set[Rule] = field(default_factory=set)
    sizes: dict[Rule, float] = field(default_factory=dict)
    losses_without: dict[Rule, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    effects: dict[Rule, Effect] = field(default_factory=dict)
    folds: list[Fold] = field(default_factory=list)
    clear: set[Rule] = field(default_factory=set)
    correlations: dict[frozenset[Rule], float] = field(default_factory=dict)
    estimates: dict[str, float] = field(default_factory=dict)

    @property
    def verdict(self) -> list[str]:
        """What the reward opens with: a sentence, and then each check that failed."""
        failures = [
            f"{name}: " * (len(self.rewards) > 1) + failure
            for name, found in self.rewards.items()
            for failure in found["failures"]
        ]
        anchored = any(found["anchored"] for found in self.rewards.values())
        discounted = all(found["transitions"] != ONE_MOVE for found in self.rewards.values())
        return [verdict(failures, anchored, discounted), *failures] if self.rewards else []
