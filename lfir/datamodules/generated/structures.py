"""Random relations (S, N, N) and properties (S, N) of the objects at each step."""

from collections.abc import Callable

import numpy as np

from lfir.logic.packed import Array

Shape = tuple[int, int]


def _ranks(shape: Shape, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each step's objects in a random order: their places as a column, and as a row."""
    rank = rng.random(shape).argsort(1)
    return rank[:, :, None], rank[:, None]


def scattered(shape: Shape, rng: np.random.Generator) -> Array:
    """Independent links, about one to three for each object."""
    links = rng.random((*shape, shape[1]), np.float32) < rng.uniform(0.7, 2.8) / shape[1]
    return links & ~np.eye(shape[1], dtype=bool)


def chains(shape: Shape, rng: np.random.Generator) -> Array:
    """One sequence, or several."""
    first, second = _ranks(shape, rng)
    return (second == first + 1) & (rng.random(shape) >= rng.choice([0, 0.2, 0.4]))[..., None]


def trees(shape: Shape, rng: np.random.Generator) -> Array:
    """Each object but the first has one parent."""
    first, second = _ranks(shape, rng)
    return (second == (rng.random(first.shape) * first).astype(int)) & (first > 0)


def grid(shape: Shape, rng: np.random.Generator) -> Array:
    """The cell to the right and the cell below."""
    first, second = _ranks(shape, rng)
    width = rng.integers(2, 5)
    return (second == first + width) | ((second == first + 1) & (second % width > 0))


def order(shape: Shape, rng: np.random.Generator) -> Array:
    """A ranking, perhaps with ties."""
    first, second = _ranks(shape, rng)
    tied = rng.integers(1, 3)
    return first // tied < second // tied


def assignment(shape: Shape, rng: np.random.Generator) -> Array:
    """Each of most objects belongs to one of a few others."""
    first, second = _ranks(shape, rng)
    few = rng.integers(2, max(shape[1] // 2, 2) + 1)
    return (second == rng.integers(few, size=first.shape)) & (first >= few)


STRUCTURES: list[Callable[[Shape, np.random.Generator], Array]]
STRUCTURES = [scattered, scattered, chains, trees, grid, order, assignment]


def relations(count: int, shape: Shape, rng: np.random.Generator) -> list[Array]:
    """Relations of one structure or of many. Some are copies of another, changed as a goal is."""
    kinds = rng.integers(len(STRUCTURES), size=count)
    kinds = np.full(count, kinds[0]) if rng.random() < 0.3 else kinds
    found: list[Array] = []
    for number, kind in enumerate(kinds):
        if number and rng.random() < 0.8 / count:
            source = rng.integers(number)
            kept = (rng.random(shape) < rng.uniform(0.3, 0.8))[..., None]
            found.append(np.where(kept, found[source], STRUCTURES[kinds[source]](shape, rng)))
        else:
            links = STRUCTURES[kind](shape, rng)
            found.append(links | links.mT if rng.random() < 0.12 else links)
    return found


def properties(count: int, shape: Shape, rng: np.random.Generator) -> list[Array]:
    """Each holds of a share of the objects, or marks a single one."""
    chance = rng.random((count, *shape), np.float32)
    return [
        x == x.max(1, keepdims=True) if rng.random() < 0.15 else x < rng.uniform(0.15, 0.65)
        for x in chance
    ]
