"""Sub-layers of the generator. Each adds its input back and normalises."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from lfir.generator.contracts import Cache

WINDOW = 3


@lru_cache(256)
@torch.inference_mode(False)
def sinusoids(start: int, length: int, width: int, device: torch.device) -> Tensor:
    """(length, width) position embeddings (eqs. 8, 9). Block j adds j to `start`."""
    position = torch.arange(start, start + length, device=device)[:, None]
    angle = position / 10000 ** (torch.arange(0, width, 2, device=device) / width)
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width]


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width {width} must be a multiple of heads ({heads})")


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        check_heads(width, heads)
        self.heads = heads
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.norm = nn.LayerNorm(width)

    def _attend(self, x: Tensor, key_value: Tensor, mask: Tensor) -> Tensor:
        query = self.query(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (B, H, L, D/H)
        key, value = key_value.unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        return self.norm(x + self.out(mixed.transpose(1, 2).flatten(2)))

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        """Attend to a fixed `memory`, whose keys are computed once."""
        if self not in cache.tensors:
            cache.extend(self, self.key_value(memory))
        return self._attend(x, cache.tensors[self], mask[:, None, None])

    def causal(self, x: Tensor, nodes: Tensor, cache: Cache) -> Tensor:
        """Attend to the nodes up to and including each position."""
        key_value = cache.extend(self, self.key_value(nodes))
        new, total = x.shape[1], key_value.shape[1]
        mask = torch.ones(new, total, dtype=torch.bool, device=x.device).tril(total - new)
        return self._attend(x, key_value, mask)


class Gate(nn.Module):
    """Per head, a softmax between a feature and a side embedding (eqs. 10 to 12)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.own, self.side = nn.Linear(width, 3 * width), nn.Linear(width, 2 * width)
        self.out, self.norm = nn.Linear(width, width), nn.LayerNorm(width)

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
        self.first, self.second = (nn.Linear(WINDOW * width, width) for _ in range(2))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        def neighbours(values: Tensor) -> Tensor:
            padded = functional.pad(values * mask[..., None], (0, 0, 1, 1))
            return torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], dim=-1)

        return self.norm(x + self.second(neighbours(functional.gelu(self.first(neighbours(x))))))


class TreeConvolutions(nn.Module):
    """Two convolutions over each node, its parent and its grandparent (eqs. 15, 16)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Linear(WINDOW * width, width) for _ in range(2))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, parent: Tensor, cache: Cache) -> Tensor:
        grandparent = cache.extend(self, parent).gather(1, parent)
        rows = torch.arange(len(x), device=x.device)[:, None]

        def convolve(layer: nn.Module, values: Tensor) -> Tensor:
            seen = cache.extend(layer, values)
            return layer(torch.cat([values, seen[rows, parent], seen[rows, grandparent]], dim=-1))

        return self.norm(x + convolve(self.second, functional.gelu(convolve(self.first, x))))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.second(functional.gelu(self.first(x))))
