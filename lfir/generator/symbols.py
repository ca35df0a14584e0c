"""Embeds a grammar's tokens. No parameter's shape depends on the vocabulary."""

import zlib
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lfir.logic import predicates as p
from lfir.logic.grammar import HOLES, KINDS, Grammar, Token
from lfir.logic.terms import Outline

_BUCKETS = 1024
_CHARACTERS = 20
_LETTER_WIDTH = 8
# Stored checkpoints fix the sizes of these lists. The hashes tell the rest apart.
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
        own = (KINDS.index(token.kind), _TESTS.index(test), _WHENS.index(when))
        values = (*own, _ARGS.index(token.args), int(derived))
        return [value + sum(_TRAITS[:i]) for i, value in enumerate(values)]

    tokens = grammar.tokens
    hashes = [[zlib.crc32(s.encode()) % _BUCKETS for s in (t.name, repr(t))] for t in tokens]
    letters = [list(t.name.encode()[:_CHARACTERS].ljust(_CHARACTERS, b"\0")) for t in tokens]
    lists = (hashes, [traits(token) for token in tokens], letters)
    return Spelling(*map(torch.tensor, (*lists, grammar.children.max(0) + 1)))


class Symbols(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.names = nn.Embedding(_BUCKETS, width)
        self.traits = nn.Embedding(sum(_TRAITS), width)
        self.letters = nn.Embedding(256, _LETTER_WIDTH)
        self.characters = nn.Linear(_CHARACTERS * _LETTER_WIDTH, width)
        self.holes = nn.Embedding(HOLES + 1, width)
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
