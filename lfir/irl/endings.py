"""Finds the actions that end an episode, which a log need not mark."""

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.episodes import last_steps
from lfir.logic.formula import Action
from lfir.logic.packed import Array

_CHANCE = 1e-4


def ending_actions(data: Demonstrations, training: Array) -> list[list[Action]]:
    """Per decision, the actions that no decision ever follows in the `training` steps (S,).

    An action counts once it is too common to have come last every time by chance.
    """
    made = np.flatnonzero((data.weight > 0) & training)
    last = last_steps(data.episode[made])
    found = []
    for decision in data.decisions:
        actions = decision.options.actions
        kind = decision.options.kind[decision.chosen[made]]
        taken, final = (np.bincount(x, minlength=len(actions)) for x in (kind, kind[last]))
        ends = (taken == final) & (last.mean() ** taken < _CHANCE)
        found.append([actions[index] for index in np.flatnonzero(ends)])
    return found


def ended_by(data: Demonstrations, endings: list[list[Action]]) -> Array:
    """(S,) true where one of `endings` was chosen."""
    ended = np.zeros(len(data), bool)
    for decision, actions in zip(data.decisions, endings, strict=True):
        ended |= decision.options.of_actions(actions)[decision.chosen]
    return ended & (data.weight > 0)
