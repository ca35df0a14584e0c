"""What a fitted reward pays for given moves, and the best policy for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lfir.data.demonstrations import Options, total
from lfir.datamodules.facts.records import Step, scene_of, step_from
from lfir.datamodules.facts.scenes import Domain, pack_scenes
from lfir.errors import InputError
from lfir.irl.dynamics import MatrixDynamics
from lfir.irl.mdp import RewardScale, anchor_among
from lfir.irl.planning import plan
from lfir.logic.formula import GOAL, Formula
from lfir.logic.packed import Array
from lfir.logic.state_rules import by_facts_alone, state_reward, state_rule, tally
from lfir.logic.states import States
from lfir.logic.weighted import WeightedRule

Situation = Iterable[str] | Mapping[str, Any]
"""A relational state: its facts, or a record with `facts` and `numbers`."""
Move = tuple[int, str, int] | tuple[int, str, int, float]
"""A state's number, an action, the next state's number, and its chance if that is not 1."""


def action_reward(
    rules: Sequence[WeightedRule], scale: RewardScale | None, states: States, options: Options
) -> Array:
    """(P,) what the rules about actions pay in a table."""
    name = scale and scale.anchor_action
    return total(rules, states, replace(options, anchor=anchor_among(options, name)))


def _step(state: Situation, legal: Iterable[str], place: str) -> Step:
    record = dict(state) if isinstance(state, Mapping) else {"facts": state}
    return step_from(record, place, labelled=False, ending=True)._replace(legal=[*legal])


def state_of(domain: Domain, state: Situation) -> States:
    """One relational state, by its facts alone."""
    present = replace(domain, history=False)
    scene, *_ = scene_of(_step(state, (), "the state"), present)
    return by_facts_alone(pack_scenes([scene], present)[0])


class Moves:
    """Relational states and the moves between them. An action is an option of its state."""

    def __init__(self, domain: Domain, states: Sequence[Situation], moves: Sequence[Move]) -> None:
        legal: dict[int, dict[str, None]] = {}
        for number, move in enumerate(moves):
            if len(move) not in (3, 4) or not all(x in range(len(states)) for x in move[:3:2]):
                raise InputError(
                    f"transitions, entry {number}: write (state, action, next state), with the "
                    f"states numbered from 0 to {len(states) - 1}."
                )
            legal.setdefault(move[0], {})[move[1]] = None
        if not legal:
            raise InputError(
                "transitions is empty. Give (state, action, next state) for each move."
            )
        order = [*legal, *(index for index in range(len(states)) if index not in legal)]
        present = replace(domain, history=False)
        read = [scene_of(_step(states[i], legal.get(i, ()), f"state {i}"), present) for i in order]
        self._states, options = pack_scenes([scene for scene, *_ in read], present)
        self._by_facts = by_facts_alone(self._states)
        self._options = options.take(np.arange(len(legal)))
        self._option = {
            (state, action): start + place
            for state, start, (*_, places) in zip(legal, options.starts, read, strict=False)
            for action, place in zip(legal[state], places, strict=True)
        }
        cells = [self._option[x[:2]] for x in moves], np.argsort(order)[[x[2] for x in moves]]
        chances = np.array([(*move, 1.0)[3] for move in moves], float)
        self._matrix = sparse.csr_array((chances, cells), (len(self._options), len(states)))
        if not (chances >= 0).all() or (self._matrix.sum(1) > 1 + 1e-6).any():
            raise InputError("transitions: give each move chances that add up to at most 1.")

    def reward(self, rules: Sequence[WeightedRule]) -> Array:
        """(P,) what each option pays."""
        paid = state_reward(rules, self._by_facts, self._matrix.dot, self._options.step)
        return paid + total(rules, self._states, self._options)

    def plan(
        self,
        rules: Sequence[WeightedRule],
        goal: Formula | None,
        discount: float,
        temperature: float,
    ) -> pd.DataFrame:
        """The best policy, as a row per option. An episode ends at the goal, or without moves."""
        count = self._options.steps
        ends = tally(state_rule(GOAL, goal), self._by_facts)[:count] if goal else np.zeros(count)
        onward = self._matrix[:, :count] @ sparse.diags_array(1 - ends)
        dynamics = MatrixDynamics(self._options, onward)
        policy = plan(dynamics, self.reward(rules), discount, temperature)
        rows = [(*move, policy[option]) for move, option in self._option.items()]
        return pd.DataFrame(rows, columns=["state", "action", "probability"])
