"""Embeds a grammar's tokens. No parameter's shape depends on the vocabulary."""

import re
import zlib
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lfir.logic import predicates as p
from lfir.logic.grammar import Grammar
from lfir.logic.terms import Outline
from lfir.logic.tokens import GUARD, HOLES, ROOT, Token, scope

_BUCKETS = 1024
_CHARACTERS = 20
_LETTER_WIDTH = 8
# Stored checkpoints fix the sizes of these lists. The hashes and the path tell the rest apart.
KINDS = ("action", "literal", "true", "not", "and", "or", "exists", "forall")
"""A scale counts as an action, since both say what the rule's weight multiplies."""
SEEN_AS = tuple(hole if hole in (GUARD, ROOT) else scope(hole) for hole in range(HOLES))
"""By hole, which of `SORTS` the network takes it for."""
SORTS = ROOT + 1
_TESTS = ("holds", "=", "missing", "+", "*", *p.COMPARISONS)
_WHENS = ("now", "ever", "steps", "hours")
_ARGS = ((), (0,), (1,), (0, 1), (1, 0))
_TRAITS = (len(KINDS), len(_TESTS), len(_WHENS), len(_ARGS), 2)


class Spelling(NamedTuple):
    """A grammar's tokens as integers: name and identity hashes, traits, letters and children."""

    hashes: Tensor
    traits: Tensor
    letters: Tensor
    children: Tensor


class Embedded(NamedTuple):
    """Per token (V, D): table lookup, characters of its name, and definition (eq. 14).

    `kind` (V,) indexes `KINDS`.
    """

    predicate: Tensor
    characters: Tensor
    definition: Tensor
    kind: Tensor


def spell(grammar: Grammar) -> Spelling:
    def traits(token: Token) -> list[int]:
        test, when, derived = token.predicate.outline if token.predicate else Outline()
        own = (
            KINDS.index(token.kind.replace("scale", "action")),
            _TESTS.index(test),
            _WHENS.index(when),
        )
        values = (*own, _ARGS.index(token.args), int(derived))
        return [value + sum(_TRAITS[:i]) for i, value in enumerate(values)]

    tokens = grammar.tokens
    # Without thresholds, so that the same trees are drawn whatever unit a column is in.
    named = [(t.name, re.sub(r"(value|start)=[-+\d.e]+", "", repr(t))) for t in tokens]
    hashes = [[zlib.crc32(text.encode()) % _BUCKETS for text in pair] for pair in named]
    letters = [list(t.name.encode()[:_CHARACTERS].ljust(_CHARACTERS, b"\0")) for t in tokens]
    lists = (hashes, [traits(token) for token in tokens], letters)
    children = np.array([-1, *SEEN_AS])[grammar.children + 1].max(0) + 1
    return Spelling(*map(torch.tensor, (*lists, children)))


class Symbols(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.names = nn.Embedding(_BUCKETS, width)
        self.traits = nn.Embedding(sum(_TRAITS), width)
        self.letters = nn.Embedding(256, _LETTER_WIDTH)
        self.characters = nn.Linear(_CHARACTERS * _LETTER_WIDTH, width)
        self.holes = nn.Embedding(SORTS + 1, width)
        self.content = nn.Linear(2 * width, width)
        self.definition = nn.Linear(3 * width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, spelling: Spelling) -> Embedded:
        hashes, traits, letters, children = (t.to(self.norm.weight.device) for t in spelling)
        characters = self.characters(self.letters(letters).flatten(1))
        predicate = self.norm(self.names(hashes).sum(1) + self.traits(traits).sum(1) + characters)
        content = self.content(self.holes(children).flatten(1))
        kind = self.traits(traits[:, 0])
        definition = self.definition(torch.cat([predicate, content, kind], dim=-1))
        return Embedded(predicate, characters, definition, traits[:, 0])
