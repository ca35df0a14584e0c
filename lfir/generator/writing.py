"""Draws trees token by token, within the grammar."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lfir.generator.evidence import Prefix
from lfir.logic.grammar import Cursor, Grammar
from lfir.logic.packed import Array

# The share of choices left to the prior. Without it, samples collapse onto the trees taught.
_PRIOR_SHARE = 0.02


class Samples(NamedTuple):
    """B trees as tokens in pre-order, and the log-probability (B,) of the tokens drawn."""

    trees: list[list[int]]
    log_probabilities: Tensor


def mixed(logits: Tensor, prior: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """Log-probabilities (..., V): of the corrected prior, and of its mixture with the prior."""
    prior = prior.masked_fill(~allowed, -1e9).log_softmax(-1)
    learned = (logits + prior).log_softmax(-1)
    shares = learned + math.log(1 - _PRIOR_SHARE), prior + math.log(_PRIOR_SHARE)
    return learned, torch.logaddexp(*shares)


class Writer:
    """Completes a batch of openings, one token each at a time.

    Masks, probabilities and draws stay on the device. Only the numbers of the chosen tokens come
    back, since the evidence is kept by prefix.
    """

    def __init__(
        self,
        grammar: Grammar,
        openings: Sequence[Prefix],
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.cursor = Cursor(grammar, len(openings))
        self._rows = np.arange(len(openings))
        self._written = [opening[:1] for opening in openings]
        self._given = np.full((len(openings), grammar.length), -1)
        for row, opening in zip(self._given, openings, strict=True):
            row[: len(opening) - 1] = opening[1:]
        arrays = grammar.prior.astype(np.float32), grammar.allowed, grammar.arity
        self._prior, self._allowed, self._arity = (torch.as_tensor(x).to(device) for x in arrays)
        self._chance = torch.as_tensor(rng.random(self._given.shape, np.float32)).to(device)
        self._log_p = torch.zeros(len(openings), device=device)

    def prefixes(self) -> list[Prefix | None]:
        """What each tree has so far; None where its next token is given, or it is finished."""
        free = (self.cursor.open > 0) & (self._given[self._rows, self.cursor.length] < 0)
        return [self._written[row] if x else None for row, x in zip(self._rows, free, strict=True)]

    def choose(self, logits: Tensor) -> Tensor:
        """Draw and write a token (B,) for each tree, given corrections (B, V) to the prior."""
        cursor = self.cursor
        forced = self._given[self._rows, cursor.length]
        state = cursor.top()[:, 0], cursor.room(), cursor.open, self._rows, forced
        hole, room, holes, rows, given = torch.as_tensor(np.stack(state)).to(self._prior.device)
        allowed = self._allowed[hole] & (self._arity <= room[:, None])
        log_p = mixed(logits, self._prior[hole], allowed)[1]
        cumulative = log_p.exp().cumsum(1)
        bar = (1 - self._chance[rows, cursor.length, None]) * cumulative[:, -1:]
        tokens = torch.where(given < 0, torch.searchsorted(cumulative, bar)[:, 0], given)
        self._log_p[rows] += log_p.gather(1, tokens[:, None])[:, 0] * ((given < 0) & (holes > 0))

        chosen = tokens.cpu().numpy()
        live = cursor.open > 0
        for row, token in zip(self._rows[live].tolist(), chosen[live].tolist(), strict=True):
            self._written[row] += (token,)
        cursor.write(chosen)
        return tokens

    def compact(self) -> Array | None:
        """Drop finished trees once they are a fair share of the batch; returns the rows kept."""
        live = np.flatnonzero(self.cursor.open)
        if len(live) > 0.75 * len(self._rows):
            return None
        self.cursor.keep(live)
        self._rows = self._rows[live]
        return live

    def samples(self) -> Samples:
        return Samples([list(tree[1:]) for tree in self._written], self._log_p)


def sample_uniformly(
    grammar: Grammar, openings: Sequence[Prefix], rng: np.random.Generator
) -> Samples:
    """The control: trees completed by the grammar's prior alone."""
    writer = Writer(grammar, openings, rng, torch.device("cpu"))
    while writer.cursor.open.any():
        writer.choose(torch.zeros(1))
        writer.compact()
    return writer.samples()
