"""A GRU that reads each person's earlier steps: the peer of kinds and of the reader."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from benchmarks.people_data import Logged


class Sequences(NamedTuple):
    """G people, padded to T steps, with A actions.

    Attributes:
        present: (G, T, F) what is known at a step, with every alternative's attributes.
        later: (G, T, O) its choice and outcomes, which only later steps may see.
        legal: (G, T, A).
        chosen: (G, T), and -1 on padding.
    """

    present: Tensor
    later: Tensor
    legal: Tensor
    chosen: Tensor

    def take(self, people) -> "Sequences":
        return Sequences(*(values[people] for values in self))


def _wide(frame: pd.DataFrame, options: dict) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per step, and which actions are legal there."""
    keys = [options["episode"], options["time"]]
    action = options["action"]
    if "alternative" not in options:
        wide = frame.set_index(keys).sort_index()
        return wide, pd.DataFrame(True, wide.index, sorted(wide[action].unique()))
    spread = frame.set_index([*keys, options["alternative"]]).unstack().sort_index()
    taken = spread[action]
    rest = spread.drop(columns=action, level=0).astype(float)
    rest.columns = [" ".join(name) for name in rest.columns]
    return rest.assign(**{action: taken.idxmax(axis=1)}), taken.notna()


def sequences(log: Logged) -> tuple[Sequences, Sequences]:
    """The training and the test people, standardised as the training people are."""
    options = log.options
    wide, legal = _wide(pd.concat([log.train, log.test]), options)
    person = wide.index.get_level_values(0)
    trained = person.isin(log.train[options["episode"]])
    after = [options["action"], *options.get("outcomes", [])]
    present = wide.drop(columns=after).assign(time=wide.index.get_level_values(1))
    present = pd.get_dummies(present, dtype=float).astype(float)
    present = (present - present[trained].mean()) / present[trained].std().replace(0, 1)
    present = np.hstack([present.fillna(0).clip(-5, 5), legal])
    later = pd.get_dummies(wide[after].astype(str), dtype=float).to_numpy()
    chosen = legal.columns.get_indexer(wide[options["action"]])

    def padded(values: np.ndarray, fill: float, kind: torch.dtype) -> Tensor:
        lengths = np.unique(person, return_counts=True)[1].tolist()
        return pad_sequence(torch.tensor(values, dtype=kind).split(lengths), True, fill)

    everyone = Sequences(
        padded(present, 0, torch.float32),
        padded(later, 0, torch.float32),
        padded(legal.to_numpy(), 1, torch.bool),
        padded(chosen, -1, torch.long),
    )
    seen = torch.tensor(np.isin(np.unique(person), person[trained]))
    return everyone.take(seen), everyone.take(~seen)


class Gru(nn.Module):
    """Its state sums up the earlier steps, and a dense layer joins that with the present one."""

    def __init__(self, data: Sequences, width: int) -> None:
        super().__init__()
        present = data.present.shape[-1]
        self.gru = nn.GRU(present + data.later.shape[-1], width, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(present + width, width), nn.GELU(), nn.Linear(width, data.legal.shape[-1])
        )

    def forward(self, data: Sequences) -> Tensor:
        """The log loss."""
        state = self.gru(torch.cat([data.present, data.later], dim=-1))[0]
        before = nn.functional.pad(state[:, :-1], (0, 0, 1, 0))
        logits = self.head(torch.cat([data.present, before], dim=-1))
        logits = logits.masked_fill(~data.legal, -torch.inf).flatten(0, 1)
        return nn.functional.cross_entropy(logits, data.chosen.flatten(), ignore_index=-1)


def _trained(train: Sequences, check: Sequences, width: int, decay: float) -> tuple[float, Gru]:
    """The best validation loss, and the network that had it."""
    network = Gru(train, width)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-2, weight_decay=decay)
    people = max(1, 1024 // train.chosen.shape[1])
    best = np.inf, network
    idle = 0
    while idle < 8:
        for _ in range(20):
            optimiser.zero_grad()
            network(train.take(torch.randperm(len(train.chosen))[:people])).backward()
            optimiser.step()
        with torch.no_grad():
            loss = float(network(check))
        idle = 0 if loss < best[0] else idle + 1
        if not idle:
            best = loss, deepcopy(network)
    return best


def gru_loss(log: Logged, seed: int) -> float:
    """The test log loss. A fifth of the training people choose the size, decay and epoch."""
    torch.manual_seed(seed)
    seen, test = sequences(log)
    order = torch.randperm(len(seen.chosen))
    check = seen.take(order[: len(order) // 5])
    train = seen.take(order[len(order) // 5 :])
    tried = [_trained(train, check, width, decay) for width in (16, 48) for decay in (0.05, 0.5)]
    with torch.no_grad():
        return float(min(tried, key=lambda pair: pair[0])[1](test))
