"""Trees to learn, as plain arrays that a file can hold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lfir.generator.symbols import Spelling
from lfir.generator.windows import Windows
from lfir.logic.grammar import Cursor, Grammar
from lfir.logic.packed import Array


class TreeBatch(NamedTuple):
    """B trees of up to L nodes, over a grammar of V tokens.

    Attributes:
        spelling: The tokens as integers.
        windows: For each tree, steps that it explains.
        evidence: (B, L, V, FIGURES) for each token, at the hole before each node.
        tokens: (B, L) in pre-order, and -1 after a tree's end.
        holes: (B, L, 4) the hole before each node, as `Cursor.top` describes it.
        allowed: (B, L, V) the tokens that fit it.
        prior: (HOLES, V) the grammar's.
    """

    spelling: Spelling
    windows: Windows
    evidence: Tensor
    tokens: Array
    holes: Array
    allowed: Array
    prior: Array

    def arrays(self) -> dict[str, Array]:
        """Everything by name, for `from_arrays`."""
        own = self._asdict()
        parts = own.pop("spelling")._asdict() | own.pop("windows")._asdict()
        named = {f"_{name}": x for name, x in parts.items()} | own
        return {name: np.asarray(x) for name, x in named.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "TreeBatch":
        spelling = Spelling(*(torch.from_numpy(arrays[f"_{name}"]) for name in Spelling._fields))
        windows = Windows(*(arrays[f"_{name}"] for name in Windows._fields))
        evidence, *rest = (arrays[name] for name in cls._fields[2:])
        return cls(spelling, windows, torch.from_numpy(evidence), *rest)


def tree_batch(
    grammar: Grammar,
    spelling: Spelling,
    windows: Windows,
    trees: Sequence[Sequence[int]],
    evidence: Tensor,
) -> TreeBatch:
    lengths = np.array([len(tree) for tree in trees])
    tokens = np.full((len(trees), lengths.max()), -1)
    tokens[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(trees)
    cursor = Cursor(grammar, len(trees))
    holes, allowed = [], []
    for position in tokens.T:
        holes.append(cursor.top())
        allowed.append(cursor.mask())
        cursor.write(position)
    unrolled = tokens, np.stack(holes, 1), np.stack(allowed, 1)
    prior = grammar.prior.astype(np.float32)
    return TreeBatch(spelling, windows, evidence[:, : lengths.max()], *unrolled, prior)
