"""Samples rules for windows of steps, and gives the log-probability of given ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from lfir.errors import InputError
from lfir.generator.checks import check_essentials
from lfir.generator.contracts import AstReader, Cache, Decoder, Nodes, Tokens, TrajectoryReader
from lfir.generator.symbols import Embedded, Spelling, Symbols
from lfir.generator.windows import EVIDENCE, STEPS, Windows
from lfir.logic.grammar import HOLES, MAX_LENGTH, Cursor, Grammar
from lfir.logic.packed import Array

# The share of choices left to the prior. Without it, samples collapse onto the trees taught.
_PRIOR_SHARE = 0.1


class TreeBatch(NamedTuple):
    """Trees to learn, each with the row of `windows` that it explains.

    Attributes:
        grammar: Says which tokens may fill each hole.
        spelling: The grammar's tokens as integers.
        windows: The steps that the trees are about.
        owner: (B,) each tree's row of `windows`.
        trees: B lists of the grammar's tokens, in pre-order.
    """

    grammar: Grammar
    spelling: Spelling
    windows: Windows
    owner: Array
    trees: Sequence[Sequence[int]]


class Samples(NamedTuple):
    """B trees as tokens in pre-order, and the log-probability (B,) with which each was drawn."""

    trees: list[list[int]]
    log_probabilities: Array


class _Reading(NamedTuple):
    """Encoded windows, one row per tree, and what has been computed on those trees so far."""

    symbols: Embedded
    trajectory: Tensor
    mask: Tensor
    cache: Cache


class Generator(nn.Module):
    """Joins the three parts. Its logits correct the grammar's prior, and start near zero.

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
        self.hole = nn.Embedding(2 * HOLES, width)
        self.path = nn.Linear(3 * width, width)
        self.match = nn.Linear(width, width)
        nn.init.normal_(self.match.weight, std=0.01)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.start.device)

    def _read(self, spelling: Spelling, windows: Windows, owner: Array) -> _Reading:
        symbols = self.symbols(spelling)
        token, step, evidence, mask = map(self._tensor, windows)
        facts = symbols.predicate[token] * (1 + self.evidence(evidence))
        encoded = self.trajectory_reader(
            Tokens(facts + self.step(step), symbols.characters[token], mask)
        )
        rows = self._tensor(owner)
        return _Reading(symbols, encoded[rows], mask[rows], Cache())

    def _logits(self, reading: _Reading, written: Tensor, holes: Tensor, start: int) -> Tensor:
        """Logits (B, L, V) for `holes` (B, L, 4), as `Cursor.top` describes them.

        `written` (B, L, 3) is the node before each hole: its token (-1 for the start node), its
        parent's position and its depth. Positions count the start node.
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
        return self.match(features) @ symbols.predicate.T * features.shape[-1] ** -0.5

    def _path(self, nodes: Nodes, holes: Tensor, cache: Cache) -> Tensor:
        """A dense layer over the hole, its parent, and all its ancestors bound to their depths."""
        expects, above, depth, side = holes.unbind(-1)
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
        scaled = ancestors / (depth[..., None] + 1).sqrt()
        return self.path(torch.cat([self.hole(2 * expects + side), parent, scaled], dim=-1))

    def forward(self, batch: TreeBatch) -> tuple[Tensor, Tensor]:
        """Teacher forcing: each tree's log-probability (B,), and its choices' summed entropy."""
        tokens, holes, masks, real = map(self._tensor, _unroll(batch.grammar, batch.trees))
        first = _start_nodes(len(tokens), tokens.device)
        written = torch.cat([first, _written(tokens, holes)[:, :-1]], dim=1)
        reading = self._read(batch.spelling, batch.windows, batch.owner)
        prior = self._tensor(batch.grammar.prior.astype(np.float32))[holes[..., 0]]
        prior = prior.masked_fill(~masks, -1e9).log_softmax(-1)
        learned = (self._logits(reading, written, holes, 0).float() + prior).log_softmax(-1)
        entropy = -(learned.exp() * learned).sum(-1)
        log_p = torch.logaddexp(
            learned + math.log(1 - _PRIOR_SHARE), prior + math.log(_PRIOR_SHARE)
        )
        return (log_p.gather(2, tokens[..., None])[..., 0] * real).sum(1), (entropy * real).sum(1)

    @torch.no_grad()
    def sample(
        self,
        grammar: Grammar,
        spelling: Spelling,
        windows: Windows,
        owner: Array,
        rng: np.random.Generator,
    ) -> Samples:
        """One tree per entry of `owner`. Each window is encoded once, and each node read once."""
        reading = self._read(spelling, windows, owner)
        writer = _Writer(grammar, len(owner), rng)
        written = _start_nodes(len(owner), self.start.device)
        while writer.cursor.open.any():
            holes = self._tensor(writer.cursor.top())[:, None]
            logits = self._logits(reading, written, holes, writer.cursor.length)[:, 0]
            tokens = self._tensor(writer.choose(logits.float().cpu().numpy()))
            written = _written(tokens[:, None], holes)
            if (live := writer.compact()) is not None:
                rows = self._tensor(live)
                reading.cache.keep(rows)
                reading = reading._replace(
                    trajectory=reading.trajectory[rows], mask=reading.mask[rows]
                )
                written = written[rows]
        return writer.samples


def sample_uniformly(grammar: Grammar, count: int, rng: np.random.Generator) -> Samples:
    """The control: trees from the grammar's prior alone."""
    writer = _Writer(grammar, count, rng)
    while writer.cursor.open.any():
        writer.choose(np.zeros(1))
        writer.compact()
    return writer.samples


class _Writer:
    """Writes a batch of trees, one token each at a time."""

    def __init__(self, grammar: Grammar, count: int, rng: np.random.Generator) -> None:
        self.cursor = Cursor(grammar, count)
        self.rng = rng
        self.rows = np.arange(count)
        self.samples = Samples([[] for _ in range(count)], np.zeros(count))

    def choose(self, logits: Array) -> Array:
        """Draw and write a token (B,) for each tree, given corrections (B, V) to the prior."""
        cursor = self.cursor
        prior = np.where(cursor.mask(), cursor.grammar.prior[cursor.top()[:, 0]], -np.inf)
        learned = softmax(logits + prior, axis=1)
        p = (1 - _PRIOR_SHARE) * learned + _PRIOR_SHARE * softmax(prior, axis=1)
        cumulative = p.cumsum(1)
        tokens = (cumulative > self.rng.random((len(p), 1)) * cumulative[:, -1:]).argmax(1)
        live = np.flatnonzero(cursor.open)
        self.samples.log_probabilities[self.rows[live]] += np.log(
            p[live, tokens[live]] / cumulative[live, -1]
        )
        for row, token in zip(self.rows[live].tolist(), tokens[live].tolist(), strict=True):
            self.samples.trees[row].append(token)
        cursor.write(tokens)
        return tokens

    def compact(self) -> Array | None:
        """Drop finished trees once they are a fair share of the batch; returns the rows kept."""
        live = np.flatnonzero(self.cursor.open)
        if len(live) > 0.75 * len(self.rows):
            return None
        self.cursor.keep(live)
        self.rows = self.rows[live]
        return live


def _start_nodes(count: int, device: torch.device) -> Tensor:
    return torch.tensor([-1, 0, 0], device=device).expand(count, 1, 3)


def _written(tokens: Tensor, holes: Tensor) -> Tensor:
    """(B, L, 3) the nodes that these tokens become in these holes; see `Generator._logits`."""
    depth = holes[..., 2]
    return torch.stack([tokens, torch.where(depth > 0, holes[..., 1] + 1, 0), depth + 1], dim=-1)


def _unroll(grammar: Grammar, trees: Sequence[Sequence[int]]) -> tuple[Array, Array, Array, Array]:
    """Padded tokens (B, L), the hole (B, L, 4) and mask (B, L, V) before each, and real (B, L)."""
    lengths = np.array([len(tree) for tree in trees])
    real = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.zeros(real.shape, np.int64)
    tokens[real] = np.concatenate(trees)
    cursor = Cursor(grammar, len(trees))
    holes = []
    masks = []
    for position in tokens.T:
        holes.append(cursor.top())
        masks.append(cursor.mask())
        cursor.write(position)
    return tokens, np.stack(holes, 1), np.stack(masks, 1), real


def teaching_loss(log_probability: Tensor, entropy: Tensor, entropy_weight: float) -> Tensor:
    """Imitate the best trees, with an entropy bonus that keeps the samples varied."""
    return -(log_probability + entropy_weight * entropy).mean()
