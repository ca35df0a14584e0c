"""Builds the decision process behind any task that says where its actions lead."""

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Decision
from lfir.data.task import SPLITS, Task
from lfir.data.transitions import Simulation, StateGraph, Successors
from lfir.errors import InputError, nearest
from lfir.irl.dynamics import MatrixDynamics
from lfir.irl.endings import ended_by, ending_actions
from lfir.irl.mdp import Mdp, RewardScale
from lfir.irl.table_mdp import TableProcess, rows_by_state
from lfir.logic.formula import Action

_NO_ACTION = ("none", "no", "no order", "no_order")


def build_mdp(task: Task, decision: int, scale: RewardScale) -> Mdp:
    """The process in which the reward of one decision is sought."""
    if task.simulation:
        if scale.anchor_action is not None:
            raise InputError("This world has no idle action. Remove --model.anchor_action.")
        return _simulated(task, task.simulation)
    if task.successors:
        return _observed(task, task.successors, decision, scale)
    raise InputError(
        "A reward needs a table with one row per decision, or a simulator. Remove --model.discount."
    )


def graph_dynamics(graph: StateGraph) -> MatrixDynamics:
    """A simulator's moves as a matrix."""
    shape = (len(graph.options), graph.options.steps)
    matrix = sparse.csr_array((np.ones(graph.moves.shape[1]), graph.moves), shape)
    return MatrixDynamics(graph.options, matrix)


def _simulated(task: Task, simulation: Simulation) -> Mdp:
    graph = simulation.explore()
    states, options, _, visited = graph
    made = task.data.decisions[0]
    chosen = options.starts[visited] + made.chosen - made.options.starts[:-1]
    counts = {
        name: np.bincount(chosen, task.data.weight * (task.split == index), len(options))
        for index, name in enumerate(SPLITS)
    }
    return Mdp(states, graph_dynamics(graph), "known", task.vocabulary, counts)


def _observed(task: Task, successors: Successors, decision: int, scale: RewardScale) -> Mdp:
    endings = ending_actions(task.data, task.split == 0)
    if successors.matrix is not None:  # It says itself where episodes end.
        endings = [[] for _ in endings]
    ended = successors.ended | ended_by(task.data, endings)
    process = TableProcess(
        task.data,
        decision,
        task.split,
        SPLITS,
        ended,
        endings[decision],
        list(successors.features),
        task.vocabulary,
        _anchor(task.data.decisions[decision], scale.anchor_action),
    )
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
    return process.known(state, successors.matrix, "--data.transitions", rows)


def _anchor(decision: Decision, name: str | None) -> Action:
    options = decision.options
    names = [action.name for action in options.actions]
    if decision.binary:
        if str(name).lower() not in _NO_ACTION:
            raise InputError("With yes/no columns, pass --model.anchor_action none.")
        return options.actions[0]
    if name not in names:
        raise InputError(
            f"--model.anchor_action must name the action whose reward is 0, not {name!r}. "
            + nearest(name or "", names)
        )
    if lacking := options.steps - len(options.groundings[Action(name)].where):
        raise InputError(f"{name!r} is not legal in {lacking} step(s). Choose another anchor.")
    return Action(name)
