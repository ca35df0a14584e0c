"""Runs a copy of a swappable part on made-up inputs, for `lfir.generator.checks`."""

from __future__ import annotations

from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from lfir.errors import InputError
from lfir.generator.contracts import AstReader, Cache, Nodes, Part, Tokens, TrajectoryReader

# Three trees in pre-order, as the position of each node's parent.
_PARENTS = ((0, 0, 1, 2, 2, 1), (0, 0, 1, 1, 3, 3), (0, 0, 1, 2, 3, 2))
ROWS = len(_PARENTS)
NODES = len(_PARENTS[0])


class Inputs(NamedTuple):
    """Random stand-ins for all that any part receives.

    Attributes:
        tokens: (B, T, 2, D) the embeddings of each token of the window.
        mask: (B, T) True on real tokens. Only the first row has no padding.
        nodes: (B, L, 3, D) the embeddings of each node of the tree.
        parent: (B, L) the position of each node's parent.
    """

    tokens: Tensor
    mask: Tensor
    nodes: Tensor
    parent: Tensor

    @classmethod
    def draw(cls, width: int, tokens: int = 8, seed: int = 0) -> Inputs:
        """Inputs from a generator of their own, which leaves torch's random state alone."""
        generator = torch.Generator().manual_seed(seed)
        lengths = tokens - 2 * torch.arange(ROWS)
        return cls(
            torch.randn(ROWS, tokens, 2, width, generator=generator),
            torch.arange(tokens) < lengths[:, None],
            torch.randn(ROWS, NODES, 3, width, generator=generator),
            torch.tensor(_PARENTS),
        )

    def rows(self, rows: Tensor) -> Inputs:
        """Some rows of the batch."""
        return Inputs(*(field[rows] for field in self))

    def first_tokens(self, count: int) -> Inputs:
        """The same, with the windows cut short."""
        return self._replace(tokens=self.tokens[:, :count], mask=self.mask[:, :count])

    def node(self, position: int) -> Inputs:
        """One node of each tree, as sampling gives it."""
        return self._replace(nodes=self.nodes[:, [position]], parent=self.parent[:, [position]])


class Probe:
    """Calls a copy of a part, on the CPU and in eval mode, so that the part itself is untouched.

    Args:
        part: What is to be checked.
        role: The base class whose `forward` it implements.
    """

    def __init__(self, part: Part, role: type[Part]) -> None:
        self.name = type(part).__name__
        self.role = role
        self.part = deepcopy(part).to("cpu", torch.float32).eval()
        # A branch whose weights start at zero would hide its faults until it has been trained.
        generator = torch.Generator().manual_seed(0)
        for parameter in self.part.parameters():
            if parameter.requires_grad and not is_lazy(parameter) and not parameter.any():
                parameter.detach().normal_(std=0.1, generator=generator)

    def __call__(self, inputs: Inputs, cache: Cache | None = None, start: int = 0) -> Tensor:
        """The part's output, once its shape is checked. Every call has the same random draws."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            output = self._forward(inputs, cache or Cache(), start)
        axis, positions = (
            ("T", inputs.mask) if self.role is TrajectoryReader else ("L", inputs.parent)
        )
        expected = (*positions.shape, self.part.width)
        found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        if found != expected:
            raise InputError(
                f"{self.name} must return a tensor of shape (B, {axis}, D) = {expected}, but "
                f"returned {found}. Return `width` features for every position."
            )
        return output

    def _forward(self, inputs: Inputs, cache: Cache, start: int) -> Tensor:
        # Fresh contiguous tensors, which the part may view or overwrite.
        values, characters = (tensor.clone() for tensor in inputs.tokens.unbind(2))
        first, second, third = (tensor.clone() for tensor in inputs.nodes.unbind(2))
        mask = inputs.mask.clone()
        if self.role is TrajectoryReader:
            return self.part(Tokens(values, characters, mask))
        if self.role is AstReader:
            nodes = Nodes(first, second, third, inputs.parent.clone(), start)
            return self.part(nodes, values, mask, cache)
        return self.part(first, second, values, mask, cache)
