"""Readers of a partly written tree."""

from torch import Tensor, nn

from lfir.generator.contracts import AstReader, Cache, Nodes
from lfir.generator.layers import Attention, Gate, TreeConvolutions, sinusoids


class _TreeBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.own = Attention(width, heads)
        self.gate = Gate(width, heads)
        self.cross = Attention(width, heads)
        self.convolutions = TreeConvolutions(width)

    def forward(
        self, x: Tensor, nodes: Nodes, trajectory: Tensor, mask: Tensor, cache: Cache
    ) -> Tensor:
        x = self.gate(self.own.causal(x, x, cache), nodes.definition)
        return self.convolutions(self.cross(x, trajectory, mask, cache), nodes.parent, cache)


class TreeAstReader(AstReader):
    """The paper's reader: causal self-attention, gate, cross-attention, tree convolution.

    Args:
        width: Features per node.
        heads: Attention and gate heads.
        blocks: How many blocks are stacked.
    """

    def __init__(self, width: int = 48, heads: int = 4, blocks: int = 1) -> None:
        super().__init__(width)
        self.blocks = nn.ModuleList(_TreeBlock(width, heads) for _ in range(blocks))

    def forward(self, nodes: Nodes, trajectory: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        x = nodes.predicate + nodes.depth
        for number, block in enumerate(self.blocks):
            position = sinusoids(nodes.start + number, x.shape[1], self.width, x.device)
            x = block(x + position, nodes, trajectory, mask, cache)
        return x


class GruAstReader(AstReader):
    """Reads the nodes as a plain sequence, without tree convolution.

    Args:
        width: Features per node.
        blocks: How many layers are stacked.
    """

    def __init__(self, width: int = 48, blocks: int = 1) -> None:
        super().__init__(width)
        self.gru = nn.GRU(width, width, blocks, batch_first=True)
        self.norm = nn.LayerNorm(width)

    def forward(self, nodes: Nodes, trajectory: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        x = nodes.predicate + nodes.definition + nodes.depth
        before = cache.tensors.get(self)  # (B, blocks, D)
        out, after = self.gru(x, None if before is None else before.transpose(0, 1).contiguous())
        cache.tensors[self] = after.transpose(0, 1).to(x.dtype)
        return self.norm(x + out)
