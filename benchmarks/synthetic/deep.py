"""Relational logs that follow two deep rules, written without lfir."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from benchmarks.synthetic.tables import draw

OBJECTS = 8
PREDICATES = 10
WEIGHTS = (3.0, -3.0)
KINDS = ("three deep", "four deep", "nearness")


class Deep(NamedTuple):
    """A facts file's records, and the true policy (steps, objects)."""

    records: list[dict]
    policy: np.ndarray


def _relations(kind: str, steps: int, rng: np.random.Generator) -> np.ndarray:
    """(P, S, N, N) random links, or links between objects that lie near each other on a plane."""
    shape = (PREDICATES, steps, OBJECTS)
    if kind == "nearness":
        places = rng.random((*shape, 2))
        links = np.linalg.norm(places[:, :, :, None] - places[:, :, None], axis=-1) < 0.3
    else:
        links = rng.random((*shape, OBJECTS)) < 0.2
    return links & ~np.eye(OBJECTS, dtype=bool)


def _chain(unary: np.ndarray, binary: np.ndarray, depth: int, rng) -> np.ndarray:
    """(S, N) the truth of a random chain of quantifiers that holds of 15 to 85% of the objects."""
    while True:
        truth = unary[rng.integers(PREDICATES)] ^ (rng.random() < 0.5)
        for _ in range(depth):
            links = binary[rng.integers(PREDICATES)]
            links = links.mT if rng.random() < 0.5 else links
            if rng.random() < 0.5:
                truth = (links & truth[:, None]).any(-1)
            else:
                truth = (~links | truth[:, None]).all(-1)
        if 0.15 < truth.mean() < 0.85:
            return truth


def deep(steps: int, seed: int, kind: str = KINDS[0]) -> Deep:
    """At each step one of eight objects is picked. Ten unary and ten binary facts describe them."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    unary = rng.random((PREDICATES, steps, OBJECTS)) < 0.4
    binary = _relations(kind, steps, rng)
    depth = 4 if kind == "four deep" else 3
    policy = softmax(sum(w * _chain(unary, binary, depth, rng) for w in WEIGHTS), axis=1)
    legal = [f"pick(o{x})" for x in range(OBJECTS)]
    records = []
    for step, chosen in enumerate(draw(policy, rng)):
        facts = [f"u{p}(o{x})" for p, x in np.argwhere(unary[:, step]).tolist()]
        facts += [f"r{p}(o{x},o{y})" for p, x, y in np.argwhere(binary[:, step]).tolist()]
        records.append({"episode": step, "facts": facts, "legal": legal, "action": legal[chosen]})
    return Deep(records, policy)
