"""The network that turns a group's earlier steps into traits, and traits into weights."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from lfir.choice.choices import Choices
from lfir.choice.episodes import EpisodeBatch, Episodes
from lfir.generator.contracts import Tokens, TrajectoryReader
from lfir.logic.packed import Array

TRAITS = 3
MOST_RULES = 256
_PRIOR_STEPS = 4  # The running mean counts as if this many empty steps had come first.


class TraitEncoder(nn.Module):
    """Embeds tokens, reads them, and maps the latest output and the mean so far to traits.

    Args:
        reader: A causal trajectory reader.
        rules: The most rules that a token may have.
        traits: K.
    """

    def __init__(self, reader: TrajectoryReader, rules: int, traits: int) -> None:
        super().__init__()
        self.reader = reader
        self.start = nn.Parameter(torch.randn(reader.width))
        self.embedding = nn.Parameter(torch.randn(2, rules, reader.width))
        self.head = nn.Linear(2 * reader.width, traits)

    def forward(self, tokens: Array, lengths: Array) -> Tensor:
        """(B, T + 1, K) the traits after 0 to T steps, from tokens (B, T, 2, R)."""
        device = self.start.device
        rows, steps, _, rules = tokens.shape
        given = torch.as_tensor(tokens, device=device) / rules**0.5
        means, surprises = (given[:, :, i] @ self.embedding[i, :rules] for i in range(2))
        start = self.start.expand(rows, 1, -1)
        values = torch.cat([start, surprises + means / 4], dim=1)  # (B, T + 1, D)
        count = torch.arange(steps + 1, device=device)
        mask = count <= torch.as_tensor(lengths, device=device)[:, None]
        read = self.reader(Tokens(values, torch.cat([start, means], dim=1), mask)).float()
        mean = read.cumsum(1) / (count[:, None] + _PRIOR_STEPS)
        return self.head(torch.cat([read / 10, mean], dim=-1)).float()

    @torch.no_grad()
    def follow(self, episodes: Episodes) -> tuple[Array, Array]:
        """The traits before each step (S, K), and after each group's last (G, K)."""
        before = np.zeros((len(episodes.order), self.head.out_features))
        after = np.zeros((len(episodes.ends), self.head.out_features))
        for windows in episodes.in_passes():
            tokens, lengths = episodes.padded(windows)
            traits = self(tokens, lengths).cpu().numpy()
            steps, position = episodes.predicted(windows)
            before[steps] = traits.reshape(-1, traits.shape[-1])[position]
            group = np.searchsorted(episodes.ends, windows[:, 2])
            last = episodes.ends[group] == windows[:, 2]
            after[group[last]] = traits[last, lengths[last]]
        return before, after


def restored(reader: TrajectoryReader, parameters: Mapping[str, Array]) -> TraitEncoder:
    """An encoder for prediction, with stored parameters."""
    encoder = TraitEncoder(reader, parameters["embedding"].shape[1], len(parameters["head.bias"]))
    encoder.load_state_dict({name: torch.tensor(values) for name, values in parameters.items()})
    return encoder.eval()


class PersonalWeights(nn.Module):
    """What is trained: A z_t, which the traits z_t from an encoder add to the filter's weights.

    The traits start at 0, so that a stranger is predicted by the filter alone.

    The rules are not known yet when DDP and the optimiser take hold of the parameters, so there is
    room for `MOST_RULES`. A rule's part of A is in units of its typical surprise.

    Args:
        reader: A causal trajectory reader.
    """

    def __init__(self, reader: TrajectoryReader) -> None:
        super().__init__()
        self.encoder = TraitEncoder(reader, MOST_RULES, TRAITS)
        self.loadings = nn.Parameter(torch.zeros(TRAITS, MOST_RULES))

    @torch.no_grad()
    def begin(self, loadings: Array) -> None:
        """Start from the filter alone, with these directions (K, R) on offer."""
        for parameter in (self.loadings, *self.encoder.head.parameters()):
            parameter.zero_()
        self.loadings[: len(loadings), : loadings.shape[1]] = torch.as_tensor(loadings)

    def forward(self, batch: EpisodeBatch, scale: Array, differs: Array) -> Tensor:
        """The log loss of a batch's choices, each given the steps before it.

        Args:
            batch: The steps.
            scale: (R,) each rule's typical surprise.
            differs: (R,) whether traits may move a rule's weight.
        """
        traits = self.encoder(batch.tokens, batch.lengths)
        traits = (traits - traits[:, :1]).flatten(0, 1)
        loadings = self.loadings[:, : len(scale)] * traits.new_tensor(differs)
        # A sum rather than a matrix product, which mixed precision would round.
        weights = (traits[:, :, None] * loadings).sum(1) / traits.new_tensor(
            scale
        )  # (B (T + 1), R)
        loss = summed_loss(weights, batch.position, batch.choices, batch.logits)
        return loss / max(batch.choices.weight.sum(), 1e-12)


def summed_loss(weights: Tensor, position: Array, choices: Choices, start: Array) -> Tensor:
    """The negative log-likelihood of n choices.

    Each adds the row `position` (n,) of `weights` to the logits `start` (p,) of its options.
    """

    def index(values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=weights.device)

    entries = choices.features.tocoo()
    owner = index(choices.options.step)  # (P,) each option's choice
    place = position[choices.options.step[entries.row]] * weights.shape[1] + entries.col
    terms = weights.new_tensor(entries.data) * weights.flatten().index_select(0, index(place))
    logits = terms.new_tensor(start).index_add(0, index(entries.row), terms)
    top = logits.new_full((len(position),), -torch.inf)
    logits = logits - top.scatter_reduce(0, owner, logits.detach(), "amax")[owner]
    total = torch.zeros_like(top).index_add(0, owner, logits.exp())
    losses = total.log() - logits[index(choices.chosen)]
    return (losses * weights.new_tensor(choices.weight)).sum()
