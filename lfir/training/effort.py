"""What a search has cost and what each source of proposals has brought, for ablations."""

from collections import Counter
from collections.abc import Sequence
from time import monotonic

import numpy as np

from lfir.logic.formula import Rule
from lfir.search.discovery import Discovery
from lfir.search.proposals import ORIGINS
from lfir.search.search import Search


class Effort:
    """Follows a fit round by round. Its clock starts when it is made.

    Attributes:
        searches: Those that took part in the latest round.
    """

    def __init__(self) -> None:
        self.searches: Sequence[Search] = ()
        self._began = monotonic()
        self._best: set[Rule] = set()
        self._to_best: dict[str, float] = {}

    @property
    def accepted(self) -> dict[Rule, str]:
        """The origin of each rule that the latest round took."""
        return {rule: x for search in self.searches for rule, x in search.accepted.items()}

    def figures(self, discovery: Discovery, scored: int) -> dict[str, float]:
        """To log after an epoch, given the trees that all processes have scored."""
        spent = {"search/scored": scored, "search/seconds": monotonic() - self._began}
        best = {rule for search, _ in discovery.policy + discovery.reward for rule in search.best}
        if best != self._best:
            self._best = best
            self._to_best = {f"{name}_to_best": value for name, value in spent.items()}
        figures = spent | self._to_best
        if discovery.round:
            scores = [search.best_score for search, _ in discovery.policy]
            figures["search/cost"] = -float(np.mean(scores)) / len(discovery.sample)
        if self.searches:
            counts = Counter(self.accepted.values())
            figures |= {f"search/accepted/{origin}": counts[origin] for origin in ORIGINS}
            figures["search/best_gain"] = max(search.best_gain for search in self.searches)
        return figures
