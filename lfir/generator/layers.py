"""Sub-layers of the generator. Each adds its input back and normalises."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from lfir.errors import InputError
from lfir.generator.contracts import Cache

WINDOW = 3


def sinusoids(start: int, length: int, width: int, device: torch.device) -> Tensor:
    """(length, width) position embeddings (eqs. 8, 9). Block j adds j to `start`."""
    end = start + length
    # Tables grow by doubling, so that sequences of many lengths share a few of them.
    return _sinusoid_table(1 << end.bit_length(), width, device)[start:end]


@lru_cache(64)
@torch.inference_mode(False)
def _sinusoid_table(length: int, width: int, device: torch.device) -> Tensor:
    position = torch.arange(length, device=device)[:, None]
    angle = position / 10000 ** (torch.arange(0, width, 2, device=device) / width)
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width]


class Attention(nn.Module):
    """Multi-head attention (Vaswani et al., 2017) from (B, L, D) to (B, L, D)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or width % heads:
            raise InputError(f"A width of {width} must be a multiple of heads ({heads}).")
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.norm = nn.LayerNorm(width)

    def _attend(
        self, x: Tensor, key_value: Tensor, mask: Tensor | None, causal: bool = False
    ) -> Tensor:
        query = self.query(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (B, H, L, D/H)
        key, value = key_value.unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, mask, is_causal=causal)
        return self.norm(x + self.out(mixed.transpose(1, 2).flatten(2)))

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        """Attend to the real tokens of a fixed `memory` (B, T, D), whose keys are computed once."""
        if self not in cache.tensors:
            cache.extend(self, self.key_value(memory))
        return self._attend(x, cache.tensors[self], mask[:, None, None])

    def within(self, x: Tensor, mask: Tensor, causal: bool) -> Tensor:
        """Self-attention over the real tokens of whole sequences; if `causal`, not later ones."""
        # Padding comes last, so causality alone hides it, and no (T, T) mask is needed.
        return self._attend(x, self.key_value(x), None if causal else mask[:, None, None], causal)

    def causal(self, x: Tensor, nodes: Tensor, cache: Cache) -> Tensor:
        """Attend to the cached and the new `nodes`, up to and including each position."""
        key_value = cache.extend(self, self.key_value(nodes))
        new = x.shape[1]
        total = key_value.shape[1]
        mask = torch.ones(new, total, dtype=torch.bool, device=x.device).tril(total - new)
        return self._attend(x, key_value, mask)


class Gate(nn.Module):
    """Per head, a softmax between a feature and a side embedding (eqs. 10 to 12)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.own = nn.Linear(width, 3 * width)
        self.side = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, side: Tensor) -> Tensor:
        query, key, value = self.own(x).unflatten(-1, (3, self.heads, -1)).unbind(-3)
        side_key, side_value = self.side(side).unflatten(-1, (2, self.heads, -1)).unbind(-3)
        lead = (query * (key - side_key)).sum(-1, keepdim=True) * query.shape[-1] ** -0.5
        share = lead.sigmoid()  # A softmax over two.
        return self.norm(x + self.out((share * value + (1 - share) * side_value).flatten(-2)))


class Convolutions(nn.Module):
    """Two convolutions along the sequence with GELU between (eq. 13)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(WINDOW * width, width)
        self.second = nn.Linear(WINDOW * width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor, causal: bool) -> Tensor:
        """Each sees a token and one on either side; if `causal`, a token and the two before."""
        before, after = (2, 0) if causal else (1, 1)

        def neighbours(values: Tensor) -> Tensor:
            padded = functional.pad(
                values * mask[..., None], (0, 0, before, after)
            )  # (B, T + 2, D)
            return torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], dim=-1)

        return self.norm(x + self.second(neighbours(functional.gelu(self.first(neighbours(x))))))


class TreeConvolutions(nn.Module):
    """Two convolutions over each node, its parent and its grandparent (eqs. 15, 16)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(WINDOW * width, width)
        self.second = nn.Linear(WINDOW * width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, parent: Tensor, cache: Cache) -> Tensor:
        grandparent = cache.extend(self, parent).gather(1, parent)
        rows = torch.arange(len(x), device=x.device)[:, None]

        def convolve(layer: nn.Module, values: Tensor) -> Tensor:
            seen = cache.extend(layer, values)
            return layer(torch.cat([values, seen[rows, parent], seen[rows, grandparent]], dim=-1))

        return self.norm(x + convolve(self.second, functional.gelu(convolve(self.first, x))))


class FeedForward(nn.Module):
    """Two dense layers with GELU between, on each position alone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(width, 2 * width)
        self.second = nn.Linear(2 * width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.second(functional.gelu(self.first(x))))
