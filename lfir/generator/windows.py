"""What the generator is shown of the steps."""

from typing import NamedTuple

from lfir.logic.packed import Array

STEPS = 3
EVIDENCE = 6


class Windows(NamedTuple):
    """For each step, its action and then the facts about it that surprise the policy most.

    Attributes:
        token: (B, T) the grammar's token. A fact's token says which arguments it is about.
        step: (B, T) the step within the window.
        evidence: (B, T, EVIDENCE) whether the token holds, as +1 or -1; the policy's surprise at
            that; and for a relation, the share of objects that it links to and from X and Y.
        mask: (B, T) True on real tokens.
    """

    token: Array
    step: Array
    evidence: Array
    mask: Array
