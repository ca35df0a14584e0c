"""A trajectory reader from outside the package."""

import torch
from torch import nn

from lfir.generator import Tokens, TrajectoryReader


class PoolingReader(TrajectoryReader):
    """Shows each token the mean of its window.

    Args:
        width: Features per token.
        hidden: Features of the hidden layer.
    """

    def __init__(self, width: int = 48, hidden: int = 96) -> None:
        super().__init__(width)
        self.mix = nn.Sequential(nn.Linear(2 * width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tokens) -> torch.Tensor:
        x = tokens.values  # (B, T, D)
        real = tokens.mask[..., None]  # (B, T, 1)
        mean = (x * real).sum(1, keepdim=True) / real.sum(1, keepdim=True)
        return self.norm(x + self.mix(torch.cat([x, mean.expand_as(x)], dim=-1)))
