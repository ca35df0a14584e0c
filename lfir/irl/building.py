"""Builds the decision process behind any task that says where its actions lead."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Decision
from lfir.data.task import Task
from lfir.data.transitions import MOST_STATES, Arrivals, Successors
from lfir.errors import InputError, nearest
from lfir.irl.dynamics import MatrixDynamics
from lfir.irl.endings import ended_by, ending_actions
from lfir.irl.goals import find_goal
from lfir.irl.mdp import (
    NO_ACTION,
    ONE_MOVE,
    Destinations,
    Mdp,
    RewardScale,
    anchor_among,
    counts_by_split,
)
from lfir.irl.table_mdp import TableProcess, rows_by_state
from lfir.logic.formula import GOAL, Action
from lfir.logic.packed import Array
from lfir.logic.state_rules import by_facts_alone, state_rule, tally


def build_mdp(task: Task, decision: int, scale: RewardScale, about: str = "auto") -> Mdp:
    """The process in which the reward of one decision is sought. `about` is `reward_about`."""
    if about == "states" and len(task.data.decisions) > 1:
        raise InputError("A reward about states needs one action column. Fit them one by one.")
    if task.successors and not task.simulation:
        return _of_table(
            replace(task, data=task.data.discrete),
            task.successors,
            decision,
            scale,
            about == "states",
        )
    if not task.simulation and not task.arrivals:
        raise InputError(
            "A reward needs a table with one row per decision, a relational log or a simulator. "
            "Remove --model.discount."
        )
    if scale.anchor_action is not None:
        raise InputError("A relational reward has no anchor. Remove --model.anchor_action.")
    if task.simulation and about != "states" and (reachable := task.simulation.explore()):
        return _about_actions(task, reachable)
    if about == "actions":
        raise InputError(
            f"A reward about actions needs a table, or a world with at most {MOST_STATES:,} states "
            "and no dead end. Remove --model.reward_about."
        )
    if task.simulation:
        return _about_states(task, task.simulation.expand(task.split), ONE_MOVE, scale)
    assert task.arrivals
    return _about_states(task, task.arrivals(), "counted", scale)


def _counts(task: Task, arrivals: Arrivals) -> dict[str, Array]:
    options, visited = arrivals.options, arrivals.visited
    chosen = options.starts[visited] + task.data.decisions[0].position
    return counts_by_split(task, options, np.where(visited >= 0, chosen, -1))


def _about_actions(task: Task, arrivals: Arrivals) -> Mdp:
    """A relational process whose every state is known."""
    dynamics = MatrixDynamics(arrivals.options, arrivals.moves)
    return Mdp(arrivals.states, dynamics, "known", task.vocabulary, _counts(task, arrivals))


def _about_states(task: Task, arrivals: Arrivals, transitions: str, scale: RewardScale) -> Mdp:
    """A relational process. It ends at the goal, and wherever the log shows no way on."""
    assert arrivals.endings
    ended, went_on = arrivals.endings
    options = arrivals.options
    deciding = np.arange(options.steps)
    vocabulary = task.vocabulary.of_the_present()
    states = by_facts_alone(arrivals.states)
    goal = find_goal(states, vocabulary, ended, went_on)
    ends = tally(state_rule(GOAL, goal), states) > 0 if goal else ended > went_on
    onward = ~ends[deciding] * float(transitions != ONE_MOVE)
    matrix = arrivals.moves[:, deciding] @ sparse.diags_array(onward)
    if scale.discount == 1 and (matrix.sum(1) > 1 - 1e-9).all():
        raise InputError('A discount of 1 needs episodes that end. Add lines with "done": true.')
    training = arrivals.visited[task.split == 0]
    return Mdp(
        arrivals.states.take(deciding),
        MatrixDynamics(options, matrix),
        transitions,
        vocabulary,
        _counts(task, arrivals),
        from_train=None if transitions == ONE_MOVE else options.indices(training),
        arrivals=Destinations(states, arrivals.moves.dot, goal),
    )


def _of_table(
    task: Task, successors: Successors, decision: int, scale: RewardScale, about_states: bool
) -> Mdp:
    if not about_states:
        anchor = _anchor(task.data.decisions[decision], scale.anchor_action)
        return _table_process(task, successors, decision, scale, anchor)
    if scale.anchor_action is not None:
        raise InputError("A reward about states has no anchor. Remove --model.anchor_action.")
    mdp = _table_process(task, successors, decision, scale, None)
    return replace(mdp, arrivals=Destinations(mdp.states, mdp.dynamics.expect))


def _table_process(
    task: Task, successors: Successors, decision: int, scale: RewardScale, anchor: Action | None
) -> Mdp:
    endings = ending_actions(task.data, task.split == 0)
    if successors.matrix is not None:  # It says itself where episodes end.
        endings = [[] for _ in endings]
    ended = successors.ended | ended_by(task.data, endings)
    process = TableProcess(task, decision, ended, endings[decision], [*successors.features], anchor)
    if scale.discount == 1 and not ended.any():
        raise InputError("A discount of 1 needs episodes that end. Pass --data.terminal.")
    if successors.matrix is None:
        return process.estimated()
    count = successors.matrix.shape[-1]
    if successors.state is None or not np.isin(successors.state, np.arange(count)).all():
        raise InputError(f"--data.state must name a column of whole numbers below {count}.")
    state = successors.state.astype(int)
    rows = successors.rows or rows_by_state(
        task.data.states, state, count, str(successors.numbering)
    )
    return process.known(state, successors.matrix, rows)


def _anchor(decision: Decision, name: str | None) -> Action:
    options = decision.options
    names = [action.name for action in options.actions]
    if decision.binary:
        if str(name).lower() not in NO_ACTION:
            raise InputError("With yes/no columns, pass --model.anchor_action none.")
        return options.actions[0]
    if not (anchor := anchor_among(options, name)):
        raise InputError(
            f"--model.anchor_action must name the action whose reward is 0, not {name!r}. "
            + nearest(name or "", names)
        )
    if lacking := options.steps - len(options.groundings[anchor].where):
        raise InputError(f"{name!r} is not legal in {lacking} step(s). Choose another anchor.")
    return anchor
