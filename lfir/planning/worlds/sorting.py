"""Sort an array by swaps. Objects are its slots."""

import numpy as np

from lfir.datamodules.facts.scenes import Scene
from lfir.datamodules.facts.schema import FactSchema
from lfir.logic.packed import Array
from lfir.planning.worlds.experts import ExpertWorld, legal_rows

Values = tuple[int, ...]


class Sorting(ExpertWorld[Values]):
    """Any two slots may swap their values."""

    schema = FactSchema({"before": 2, "smaller": 2}, {"swap": 2})

    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> Values:
        return tuple(rng.permutation(size).tolist())

    def scene(self, state: Values) -> Scene:
        slots = np.arange(len(state))
        values = np.array(state)
        before = np.argwhere(slots[:, None] < slots).astype(np.int16)
        smaller = np.argwhere(values[:, None] < values).astype(np.int16)
        return Scene(len(state), {"before": before, "smaller": smaller}, legal_rows(before))

    def after(self, state: Values, action: Array) -> Values:
        values = list(state)
        values[action[1]], values[action[2]] = values[action[2]], values[action[1]]
        return tuple(values)

    def solved(self, state: Values) -> bool:
        return state == tuple(range(len(state)))

    def step_limit(self, start: Values) -> int:
        return 2 * len(start)

    def expert(self, state: Values, legal: Array) -> Array:
        """The first wrong slot gets its value."""
        wrong = next(slot for slot, value in enumerate(state) if slot != value)
        return ((legal[:, 1] == wrong) & (legal[:, 2] == state.index(wrong))).astype(float)

    def names(self, objects: int) -> list[str]:
        return [f"s{index}" for index in range(objects)]
