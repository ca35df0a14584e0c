"""Samples rules for windows of steps, and gives the log-probability of given ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lfir.errors import InputError
from lfir.generator.batches import TreeBatch
from lfir.generator.checks import check_essentials
from lfir.generator.contracts import AstReader, Cache, Decoder, Nodes, Tokens, TrajectoryReader
from lfir.generator.evidence import Evidence, Prefix
from lfir.generator.head import EvidenceHead, scaled
from lfir.generator.holes import FIGURES
from lfir.generator.symbols import SEEN_AS, SORTS, Embedded, Spelling, Symbols
from lfir.generator.windows import EVIDENCE, STEPS, Windows
from lfir.generator.writing import Samples, Writer, mixed
from lfir.logic.grammar import MAX_LENGTH
from lfir.logic.packed import Array

_ROOT_TOKENS = 2


class _Reading(NamedTuple):
    """Encoded windows, one row per tree, and what has been computed on those trees so far."""

    symbols: Embedded
    trajectory: Tensor
    mask: Tensor
    cache: Cache


class Generator(nn.Module):
    """Joins the three parts. Its logits correct the grammar's prior.

    Raises:
        InputError: If the widths differ, or if the AST reader or the decoder returns a wrong shape
            or sees later nodes.
    """

    def __init__(
        self, trajectory_reader: TrajectoryReader, ast_reader: AstReader, decoder: Decoder
    ) -> None:
        super().__init__()
        widths = [part.width for part in (trajectory_reader, ast_reader, decoder)]
        if len(set(widths)) > 1:
            raise InputError(
                f"trajectory_reader, ast_reader and decoder have widths {widths}. Make them equal."
            )
        check_essentials(ast_reader, AstReader)
        check_essentials(decoder, Decoder)
        width = widths[0]
        # A stored optimiser state lists the parameters in this order.
        self.trajectory_reader = trajectory_reader
        self.ast_reader = ast_reader
        self.decoder = decoder
        self.symbols = Symbols(width)
        self.step = nn.Embedding(STEPS, width)
        self.evidence = nn.Linear(EVIDENCE, width)
        self.start = nn.Parameter(torch.randn(width))
        self.depth = nn.Embedding(MAX_LENGTH + 1, width)
        self.hole = nn.Embedding(2 * SORTS, width)
        self.path = nn.Linear(3 * width, width)
        self.match = nn.Linear(width, width)
        nn.init.normal_(self.match.weight, std=0.01)
        self.head = EvidenceHead(width)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(parameter.numel() for parameter in self.parameters())

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.start.device)

    def _read(self, spelling: Spelling, windows: Windows, root: Tensor) -> _Reading:
        """Encode each window, after the actions with the most evidence (B, V, FIGURES)."""
        symbols = self.symbols(spelling)
        token, step, evidence, mask = map(self._tensor, windows)
        facts = symbols.predicate[token] * (1 + self.evidence(evidence)) + self.step(step)
        leaders = root.amax(-1).topk(_ROOT_TOKENS).indices
        figures = scaled(root).gather(1, leaders[..., None].expand(-1, -1, 2 * FIGURES))
        values = torch.cat([symbols.predicate[leaders] + self.head.root(figures), facts], 1)
        mask = torch.cat([torch.ones_like(leaders, dtype=torch.bool), mask], 1)
        characters = symbols.characters[torch.cat([leaders, token], 1)]
        encoded = self.trajectory_reader(Tokens(values, characters, mask))
        return _Reading(symbols, encoded, mask, Cache())

    def _logits(
        self, reading: _Reading, written: Tensor, holes: Tensor, evidence: Tensor, start: int
    ) -> Tensor:
        """Logits (B, L, V) for `holes` (B, L, 4), as `Cursor.top` describes them.

        `written` (B, L, 3) is the node before each hole: its token (-1 for the start node), its
        parent's position and its depth. Positions count the start node. The evidence
        (B, L, V, FIGURES) joins only at the head: through the parts, that for later holes would
        give the earlier nodes away.
        """
        symbols = reading.symbols
        cache = reading.cache
        token, parent, depth = written.unbind(-1)
        predicate = torch.cat([symbols.predicate, self.start[None]])[token]  # (B, L, D)
        definition = torch.cat([symbols.definition, self.start[None]])[token]
        nodes = Nodes(predicate, definition, self.depth(depth), parent, start)
        tree = self.ast_reader(nodes, reading.trajectory, reading.mask, cache)
        path = self._path(nodes, holes, cache)
        features = self.decoder(path, tree, reading.trajectory, reading.mask, cache)
        by_name = self.match(features) @ symbols.predicate.T * features.shape[-1] ** -0.5
        return (by_name + self.head(features, evidence, symbols.kind)).float()

    def _path(self, nodes: Nodes, holes: Tensor, cache: Cache) -> Tensor:
        """A dense layer over the hole, its parent, and all its ancestors bound to their depths."""
        expects, above, depth, side = holes.unbind(-1)
        expects = holes.new_tensor(SEEN_AS)[expects]
        above = torch.where(depth > 0, above + 1, 0)
        rows = torch.arange(len(holes), device=holes.device)[:, None]
        parents = cache.extend("parents", nodes.parent)
        on_path = torch.zeros(*above.shape, parents.shape[1], device=holes.device)  # (B, L, seen)
        at = above
        for _ in range(int(depth.max()) + 1):
            on_path.scatter_(2, at[..., None], 1.0)
            at = parents.gather(1, at)
        ancestors = on_path @ cache.extend("bound", nodes.predicate * nodes.depth)
        parent = cache.extend("predicates", nodes.predicate)[rows, above]
        mean = ancestors / (depth[..., None] + 1).sqrt()
        return self.path(torch.cat([self.hole(2 * expects + side), parent, mean], dim=-1))

    def forward(self, batch: TreeBatch) -> tuple[Tensor, Tensor]:
        """Teacher forcing: each tree's log-probability (B,), and its choices' summed entropy."""
        tokens, holes, masks = map(self._tensor, (batch.tokens, batch.holes, batch.allowed))
        tokens, real = tokens.clamp(min=0), tokens >= 0
        first = _start_nodes(len(tokens), tokens.device)
        written = torch.cat([first, _written(tokens, holes)[:, :-1]], dim=1)
        evidence = batch.evidence.to(tokens.device, torch.float32)
        reading = self._read(batch.spelling, batch.windows, evidence[:, 0])
        prior = self._tensor(batch.prior)[holes[..., 0]]
        logits = self._logits(reading, written, holes, evidence, 0)
        learned, log_p = mixed(logits, prior, masks)
        entropy = -(learned.exp() * learned).sum(-1)
        return (log_p.gather(2, tokens[..., None])[..., 0] * real).sum(1), (entropy * real).sum(1)

    @torch.no_grad()
    def sample(
        self,
        evidence: Evidence,
        spelling: Spelling,
        windows: Windows,
        openings: Sequence[Prefix],
        rng: np.random.Generator,
    ) -> Samples:
        """Complete each opening, given its window. Each node is read once."""
        reading = self._read(spelling, windows, evidence.at([x[:1] for x in openings]))
        writer = Writer(evidence.grammar, openings, rng, self.start.device)
        written = _start_nodes(len(openings), self.start.device)
        while writer.cursor.open.any():
            holes = self._tensor(writer.cursor.top())[:, None]
            found = evidence.at(writer.prefixes())[:, None]
            logits = self._logits(reading, written, holes, found, writer.cursor.length)
            written = _written(writer.choose(logits[:, 0])[:, None], holes)
            if (live := writer.compact()) is not None:
                rows = self._tensor(live)
                reading.cache.keep(rows)
                reading = reading._replace(
                    trajectory=reading.trajectory[rows], mask=reading.mask[rows]
                )
                written = written[rows]
        return writer.samples()


def _start_nodes(count: int, device: torch.device) -> Tensor:
    return torch.tensor([-1, 0, 0], device=device).expand(count, 1, 3)


def _written(tokens: Tensor, holes: Tensor) -> Tensor:
    """(B, L, 3) the nodes that these tokens become in these holes; see `Generator._logits`."""
    depth = holes[..., 2]
    return torch.stack([tokens, torch.where(depth > 0, holes[..., 1] + 1, 0), depth + 1], dim=-1)


def teaching_loss(log_probability: Tensor, entropy: Tensor, entropy_weight: float) -> Tensor:
    """Imitate the best trees, with an entropy bonus that keeps the samples varied."""
    return -(log_probability + entropy_weight * entropy).mean()
