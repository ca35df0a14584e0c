"""Readers of a window of steps."""

from typing import cast

from torch import Tensor, nn

from lfir.generator.contracts import Tokens, TrajectoryReader
from lfir.generator.layers import Attention, Convolutions, FeedForward, Gate, sinusoids


class _GatedBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = Attention(width, heads)
        self.gate = Gate(width, heads)
        self.convolutions = Convolutions(width)

    def forward(self, x: Tensor, tokens: Tokens, causal: bool) -> Tensor:
        x = self.attention.within(x, tokens.mask, causal)
        return self.convolutions(self.gate(x, tokens.characters), tokens.mask, causal)


class GatedReader(TrajectoryReader):
    """The paper's reader: self-attention, a gate with character embeddings, convolutions.

    Args:
        width: Features per token.
        heads: Attention and gate heads.
        blocks: How many blocks are stacked.
        causal: Whether each token sees only itself and earlier ones.
    """

    def __init__(
        self, width: int = 48, heads: int = 4, blocks: int = 1, causal: bool = False
    ) -> None:
        super().__init__(width)
        self.causal = causal
        self.blocks = nn.ModuleList(_GatedBlock(width, heads) for _ in range(blocks))

    def forward(self, tokens: Tokens) -> Tensor:
        x = tokens.values
        for number, block in enumerate(self.blocks):
            x = block(x + sinusoids(number, x.shape[1], self.width, x.device), tokens, self.causal)
        return x


class TransformerReader(TrajectoryReader):
    """A plain Transformer encoder.

    Args:
        width: Features per token.
        heads: Attention heads.
        blocks: How many blocks are stacked.
        causal: Whether each token sees only itself and earlier ones.
    """

    def __init__(
        self, width: int = 48, heads: int = 4, blocks: int = 1, causal: bool = False
    ) -> None:
        super().__init__(width)
        self.causal = causal
        self.attentions = nn.ModuleList(Attention(width, heads) for _ in range(blocks))
        self.dense = nn.ModuleList(FeedForward(width) for _ in range(blocks))

    def forward(self, tokens: Tokens) -> Tensor:
        x = tokens.values + sinusoids(0, tokens.mask.shape[1], self.width, tokens.mask.device)
        for attention, dense in zip(self.attentions, self.dense, strict=True):
            x = dense(cast(Attention, attention).within(x, tokens.mask, self.causal))
        return x


class GruReader(TrajectoryReader):
    """A recurrent reader. It is causal: each token sees only itself and earlier ones.

    Args:
        width: Features per token.
        blocks: How many layers are stacked.
    """

    def __init__(self, width: int = 48, blocks: int = 1) -> None:
        super().__init__(width)
        self.gru = nn.GRU(width, width, blocks, batch_first=True)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tokens) -> Tensor:
        return self.norm(tokens.values + self.gru(tokens.values)[0])
