"""Lamps in a row. Flipping one also flips its right neighbour, and all must end up lit."""

from lfir.datamodules import Simulator


class Lamps(Simulator):
    """A state is a tuple with True for each lit lamp."""

    def problem(self, size, rng):
        return tuple((rng.random(size) < 0.5).tolist())

    def facts(self, state):
        dark = [f"dark(l{i})" for i, lit in enumerate(state) if not lit]
        return dark + [f"next(l{i},l{i + 1})" for i in range(len(state) - 1)]

    def legal(self, state):
        return [f"flip(l{i})" for i in range(len(state))]

    def after(self, state, action):
        flipped = self.legal(state).index(action)
        return tuple(lit != (i in (flipped, flipped + 1)) for i, lit in enumerate(state))

    def solved(self, state):
        return all(state)

    def step_limit(self, start):
        return 2 * len(start)

    def expert(self, state):
        return f"flip(l{state.index(False)})"
