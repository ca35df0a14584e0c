"""A class for each kind of test and of quantity, with its evaluation, its text and its sentence.

A new kind is one class; `lfir.logic.terms` says what it must do.
"""

from lfir.logic.predicates.comparison import COMPARISONS, Compare
from lfir.logic.predicates.earlier import (
    EPISODE,
    Change,
    Count,
    Earlier,
    Fading,
    Last,
    Memory,
    OfPast,
    Past,
    Share,
    Since,
    applied,
    over_past,
    past,
)
from lfir.logic.predicates.learning import Holds, Learned, Next, Sign, as_number
from lfir.logic.predicates.recorded import (
    Category,
    Column,
    Difference,
    Distance,
    Extreme,
    Missing,
    Names,
    Pair,
    Ratio,
)
from lfir.logic.predicates.relations import ANYTHING, Fact, Identity, Projection

__all__ = [
    "ANYTHING",
    "COMPARISONS",
    "EPISODE",
    "Category",
    "Change",
    "Column",
    "Compare",
    "Count",
    "Difference",
    "Distance",
    "Earlier",
    "Extreme",
    "Fact",
    "Fading",
    "Holds",
    "Identity",
    "Last",
    "Learned",
    "Memory",
    "Missing",
    "Names",
    "Next",
    "OfPast",
    "Pair",
    "Past",
    "Projection",
    "Ratio",
    "Share",
    "Sign",
    "Since",
    "applied",
    "as_number",
    "over_past",
    "past",
]
