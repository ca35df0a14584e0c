"""Joins the decoder's output with each token's evidence."""

import torch
from torch import Tensor, nn

from lfir.generator.holes import FIGURES
from lfir.generator.symbols import KINDS

_WIDTH = 24
_NOISE = 3.0  # About the largest score that chance gives.


def scaled(evidence: Tensor) -> Tensor:
    """(..., V, 2 FIGURES) each figure on a logarithmic scale, and beside the hole's largest."""
    largest = evidence[..., :-1].amax((-2, -1), keepdim=True).clamp(min=_NOISE)
    return torch.cat([(evidence / 2).asinh(), 2 * (evidence / largest).clamp(-2, 2)], -1)


class EvidenceHead(nn.Module):
    """The decoder's features say how much each pattern of evidence counts at a hole.

    Attributes:
        root: Embeds the evidence at the root, for the trajectory reader.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.root = nn.Linear(2 * FIGURES, width)
        self.figures = nn.Linear(2 * FIGURES, _WIDTH)
        self.kind = nn.Embedding(len(KINDS), _WIDTH)
        self.patterns = nn.Sequential(nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU())
        self.query = nn.Linear(width, _WIDTH)
        nn.init.normal_(self.query.weight, std=0.01)
        nn.init.zeros_(self.query.bias)

    def forward(self, features: Tensor, evidence: Tensor, kind: Tensor) -> Tensor:
        """Logits (B, L, V) from features (B, L, D), evidence (B, L, V, FIGURES) and kinds (V,)."""
        patterns = self.patterns(self.figures(scaled(evidence)) + self.kind(kind))
        return (patterns @ self.query(features)[..., None])[..., 0]
