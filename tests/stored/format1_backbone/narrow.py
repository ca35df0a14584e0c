"""A trajectory reader from outside the package."""

import torch
from torch import nn

from lfir.generator import Tokens, TrajectoryReader


class NarrowReader(TrajectoryReader):
    def __init__(self, width: int = 4, hidden: int = 2) -> None:
        super().__init__(width)
        self.squeeze = nn.Linear(width, hidden)
        self.expand = nn.Linear(hidden, width)

    def forward(self, tokens: Tokens) -> torch.Tensor:
        return tokens.values + self.expand(self.squeeze(tokens.values).tanh())
