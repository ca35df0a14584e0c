"""What each swappable part receives and returns.

Axes: B rows of the batch, T tokens of a window, L nodes of a tree, D the width, and V the tokens
of the grammar. Equation numbers are those of the paper; docs/method.md lists them.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn


class Tokens(NamedTuple):
    """Windows of steps, embedded.

    Attributes:
        values: (B, T, D) each step's action and most telling facts.
        characters: (B, T, D) the character embedding of each token's name.
        mask: (B, T) True on real tokens. Padding comes last.
    """

    values: Tensor
    characters: Tensor
    mask: Tensor


class Nodes(NamedTuple):
    """The next L nodes of each tree in pre-order: all of them in training, one in sampling.

    Position 0 is a start node, the parent of the root.

    Attributes:
        predicate: (B, L, D) the table-lookup embedding.
        definition: (B, L, D) the definition embedding (eq. 14).
        depth: (B, L, D) the depth embedding.
        parent: (B, L) the parent's position.
        start: The position of the first of these nodes.
    """

    predicate: Tensor
    definition: Tensor
    depth: Tensor
    parent: Tensor
    start: int


class Cache:
    """What a part has computed for earlier nodes, so that it need not read them again.

    Attributes:
        tensors: By any key, such as the module that stored it. The first axis must be the batch.
    """

    def __init__(self) -> None:
        self.tensors: dict[Hashable, Tensor] = {}

    def extend(self, key: Hashable, new: Tensor) -> Tensor:
        """Append (B, L, ...) to what is stored under `key`, and return the whole."""
        old = self.tensors.get(key)
        self.tensors[key] = new if old is None else torch.cat([old, new], dim=1)
        return self.tensors[key]

    def keep(self, rows: Tensor) -> None:
        """Keep only these rows of the batch. Sampling drops the trees that are finished."""
        self.tensors = {key: tensor[rows] for key, tensor in self.tensors.items()}


class Part(nn.Module, ABC):
    """One of the generator's three swappable modules.

    Args:
        width: Features per token or node, D. All three parts must have the same.

    Attributes:
        init_args: What the constructor was given, by name, so that a config can repeat the call.
    """

    init_args: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        part = super().__new__(cls)
        positional = list(inspect.signature(cls.__init__).parameters)[1:]
        part.init_args = dict(zip(positional, args, strict=False)) | kwargs
        return part

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width


class TrajectoryReader(Part):
    """Encodes the windows of steps for which trees are written."""

    @abstractmethod
    def forward(self, tokens: Tokens) -> Tensor:
        """Encode windows as (B, T, D). Padding must not change the real positions."""


class AstReader(Part):
    """Encodes the part of a rule's abstract syntax tree that is written so far."""

    @abstractmethod
    def forward(self, nodes: Nodes, trajectory: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        """Encode the new nodes as (B, L, D). None may depend on a later one.

        Args:
            nodes: The new nodes.
            trajectory: (B, T, D) the trajectory reader's output.
            mask: (B, T) True on its real tokens.
            cache: For what was computed on earlier nodes.
        """


class Decoder(Part):
    """Joins both readers' outputs into the features from which the next node is chosen."""

    @abstractmethod
    def forward(
        self, path: Tensor, tree: Tensor, trajectory: Tensor, mask: Tensor, cache: Cache
    ) -> Tensor:
        """Features (B, L, D) for predicting the node that follows each new one.

        No position may depend on a later one of `path` or `tree`.

        Args:
            path: (B, L, D) the path from the root to the hole to be filled.
            tree: (B, L, D) the AST reader's output for the new nodes.
            trajectory: (B, T, D) the trajectory reader's output.
            mask: (B, T) True on its real tokens.
            cache: For what was computed on earlier nodes.
        """
