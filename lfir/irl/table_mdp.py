"""Builds a table's decision process: its states, and known, counted or fitted transitions."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from lfir.data.demonstrations import Demonstrations, Options
from lfir.data.episodes import draw_whole, last_steps
from lfir.data.merging import codes_of
from lfir.data.task import Task
from lfir.errors import InputError
from lfir.irl.counting import Network, counted
from lfir.irl.dynamics import ENDED, Dynamics, FittedDynamics, with_halves
from lfir.irl.mdp import Mdp, counts_by_split, given_dynamics
from lfir.logic.formula import Action
from lfir.logic.packed import Array, Labels
from lfir.logic.predicates import Column, Missing
from lfir.logic.states import States

_VISITS_TO_COUNT = 10
_MOST_COUNTED = 5000
_MOST_FITTED = 100_000
_MOST_SHRUNK, _MOST_FACTORS = 800, 12  # Shrinking makes the matrix dense.
_MOST_COEFFICIENTS = 1500
_PER_COEFFICIENT = 100


@dataclass(frozen=True)
class TableProcess:
    """One decision of a table.

    Attributes:
        task: The table.
        decision: Which of its decisions.
        ended: (S,) true where the episode ends after the step, rather than being cut off.
        endings: The actions that always end it, also in states where nobody took them.
        features: The columns that make up the state.
    """

    task: Task
    decision: int
    ended: Array
    endings: list[Action]
    features: list[str]
    anchor: Action | None

    @property
    def data(self) -> Demonstrations:
        return self.task.data

    @property
    def states(self) -> States:
        return self.data.states

    @cached_property
    def training(self) -> Array:
        """(S,) true at the training steps."""
        return self.task.split == 0

    @cached_property
    def options(self) -> Options:
        return replace(self.data.decisions[self.decision].options, anchor=self.anchor)

    def estimated(self) -> Mdp:
        """Counted transitions if states repeat, else fitted ones."""
        columns = {name: self.states.numbers(name) for name in self.features}
        legal = self.options.per_step(np.sqrt(self.options.kind + np.pi))  # A mask's fingerprint.
        state = codes_of(*columns.values(), legal)
        training = state[self.training]
        distinct = len(np.unique(training))
        if distinct > min(_MOST_COUNTED, len(training) / _VISITS_TO_COUNT):
            return self._fitted()
        example = np.unique(state, return_index=True)[1]
        options = self.options.take(example)
        place = self._places(state, options)
        taken, reached = self._moves(state, place, options)
        states = self.states.take(example)
        network = None
        if states.steps <= _MOST_SHRUNK and 0 < len(columns) <= _MOST_FACTORS:
            codes = [codes_of(column[example]) for column in columns.values()]
            network = Network(options, np.array(codes).T, taken, reached)
        dynamics = with_halves(partial(counted, options, network=network), taken, reached)
        return self._mdp(states, dynamics, "counted", place, self.features)

    def known(self, state: Array, matrix: Array, rows: States) -> Mdp:
        """`state` (S,) numbers the steps' states, and `rows` holds the columns of every state."""
        legal = np.ones((rows.steps, len(self.options.actions)), bool)
        legal[state] = False
        legal[state[self.options.step], self.options.kind] = True
        options = Options.from_mask(self.options.actions, legal)
        options = replace(options, anchor=self.anchor, levels=self.options.levels)
        dynamics = given_dynamics(options, matrix, "--data.transitions")
        features = [name for name in self.features if name in rows.columns]
        return self._mdp(rows, dynamics, "known", self._places(state, options), features)

    def _fitted(self) -> Mdp:
        steps = draw_whole(self.data.episode, _MOST_FITTED)
        number = np.full(len(self.data), -2)
        number[steps] = np.arange(len(steps))
        states = self.states.take(steps)
        options = self.options.take(steps)
        place = np.full(len(self.options), -1)
        place[self.options.indices(steps)] = np.arange(len(options))
        taken, reached = self._moves(number, place, options)
        kept = (taken >= 0) & (reached != -2)
        most = min(_MOST_COEFFICIENTS, kept.sum() // _PER_COEFFICIENT) // len(options.actions)
        basis = spline_basis(states, self.features, self.training[steps], most)
        dynamics = with_halves(partial(FittedDynamics, options, basis), taken[kept], reached[kept])
        return self._mdp(states, dynamics, "fitted", place, self.features)

    def _places(self, state: Array, options: Options) -> Array:
        """For each demonstrated option, the same action's option in its state."""
        lookup = np.zeros((options.steps, len(options.actions)), int)
        lookup[options.step, options.kind] = np.arange(len(options))
        return lookup[state[self.options.step], self.options.kind]

    def _moves(self, state: Array, place: Array, options: Options) -> tuple[Array, Array]:
        """Training transitions. A cut-off episode's last step shows none."""
        goes_on = ~last_steps(self.data.episode)
        steps = np.flatnonzero((goes_on | self.ended) & self.training & (self.data.weight > 0))
        if goes_on[steps].sum() < 2:
            raise InputError("A reward needs episodes of several steps. Check --data.episode.")
        reached = np.where(self.ended, ENDED, np.roll(state, -1))
        taken = place[self.data.decisions[self.decision].chosen[steps]]
        untried = np.setdiff1d(np.flatnonzero(options.of_actions(self.endings)), taken)
        return np.r_[taken, untried], np.r_[reached[steps], np.full(len(untried), ENDED)]

    def _mdp(
        self, states: States, dynamics: Dynamics, kind: str, place: Array, features: list[str]
    ) -> Mdp:
        chosen = place[self.data.decisions[self.decision].chosen]
        counts = counts_by_split(self.task, dynamics.options, chosen)
        usable = states.readable(features, history=False)
        unusable = {*self.states.columns, *self.states.tests} - usable
        vocabulary = self.task.vocabulary.of_single_columns().without(unusable)
        # A policy rule says `ever(x)` where a reward rule must say that the time since x is known.
        gaps = [x for x in features if np.isnan(self.states.numbers(x)[self.training]).any()]
        tested = {name for test in vocabulary.arities for name in test.names}
        arities = dict(vocabulary.arities)
        arities.update((Missing(Column(name)), 0) for name in gaps if name in tested)
        vocabulary = replace(vocabulary, arities=arities)
        from_train = None if kind == "fitted" else place[self.training[self.options.step]]
        return Mdp(
            states,
            dynamics,
            kind,
            vocabulary,
            counts,
            self.anchor,
            from_train,
            unusable,
            self.endings,
        )


def rows_by_state(states: States, state: Array, count: int, numbering: str) -> States:
    """One row per state, of the columns that the state determines; missing where unvisited."""
    example = np.zeros(count, int)
    example[state] = np.arange(len(state))
    visited = np.isin(np.arange(count), state)
    columns: dict[str, Array | Labels] = {}
    for name, cells in states.columns.items():
        values = states.numbers(name)
        if np.array_equal(values, values[example][state], equal_nan=True):
            columns[name] = (
                Labels(np.where(visited, cells.codes[example], -1), cells.names)
                if isinstance(cells, Labels)
                else np.where(visited, values[example], np.nan)
            )
    if not isinstance(columns.get(numbering, Labels(example, [])), Labels):
        columns[numbering] = np.arange(count, dtype=float)
    return replace(States.of_rows(columns, count), tests=states.tests)


def spline_basis(states: States, features: list[str], training: Array, most: int) -> Array:
    """A constant, piecewise linear functions of each column, and pair products while room lasts."""
    knots = int(np.clip(most // (2 * max(len(features), 1)), 2, 16))
    blocks = [np.ones((states.steps, 1))]
    blocks += [_hats(states, name, training, knots) for name in features]
    pairs = list(combinations(features, 2))
    room = min(most - sum(block.shape[1] for block in blocks), 100)
    if pairs and (side := min(int(max(room / len(pairs), 0) ** 0.5), 6)):
        coarse = {n: _hats(states, n, training, side + 1) for n in features}
        for a, b in pairs:
            product = coarse[a][:, :side, None] * coarse[b][:, None, :side]
            blocks.append(product.reshape(states.steps, -1))
    return np.concatenate(blocks, axis=1)


def _hats(states: States, name: str, training: Array, most: int) -> Array:
    values = states.numbers(name)
    known = ~np.isnan(values)
    knots, counts = np.unique(values[training & known], return_counts=True)
    if isinstance(states.columns[name], Labels):
        common = knots[np.argsort(-counts, kind="stable")[1 : 4 * most]]
        return (values[:, None] == common).astype(float)
    if len(knots) > most + most // 2:
        knots = np.unique(np.quantile(values[training & known], np.linspace(0.005, 0.995, most)))
    hats = [np.where(known, np.interp(values, knots, peak), 0) for peak in np.eye(len(knots))[1:]]
    hats += [~known] * (not known.all())
    return np.array(hats, float).reshape(len(hats), len(values)).T
