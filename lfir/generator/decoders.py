"""Decoders: from the path to a hole, and both readers, to features of the next node."""

import torch
from torch import Tensor, nn

from lfir.generator.contracts import Cache, Decoder
from lfir.generator.layers import Attention, FeedForward


class _PathBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.to_tree = Attention(width, heads)
        self.to_trajectory = Attention(width, heads)
        self.dense = FeedForward(width)

    def forward(
        self, x: Tensor, tree: Tensor, trajectory: Tensor, mask: Tensor, cache: Cache
    ) -> Tensor:
        x = self.to_tree.causal(x, tree, cache)
        return self.dense(self.to_trajectory(x, trajectory, mask, cache))


class PathDecoder(Decoder):
    """The paper's decoder: the path queries both readers, then two dense layers.

    Args:
        width: Features per node.
        heads: Attention heads.
        blocks: How many blocks are stacked.
    """

    def __init__(self, width: int = 48, heads: int = 4, blocks: int = 1) -> None:
        super().__init__(width)
        self.blocks = nn.ModuleList(_PathBlock(width, heads) for _ in range(blocks))

    def forward(
        self, path: Tensor, tree: Tensor, trajectory: Tensor, mask: Tensor, cache: Cache
    ) -> Tensor:
        for block in self.blocks:
            path = block(path, tree, trajectory, mask, cache)
        return path


class MlpDecoder(Decoder):
    """Dense layers over the path, the latest node and the window's mean.

    Args:
        width: Features per node.
        blocks: How many pairs of dense layers are stacked.
    """

    def __init__(self, width: int = 48, blocks: int = 1) -> None:
        super().__init__(width)
        dense = [FeedForward(width) for _ in range(blocks)]
        self.layers = nn.Sequential(nn.Linear(3 * width, width), *dense)

    def forward(
        self, path: Tensor, tree: Tensor, trajectory: Tensor, mask: Tensor, cache: Cache
    ) -> Tensor:
        window = (trajectory * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)  # (B, D)
        return self.layers(torch.cat([path, tree, window[:, None].expand_as(path)], dim=-1))
