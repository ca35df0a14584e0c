"""What all DataModules share."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from lfir.data.task import Task
from lfir.logic.parsing import parse_rules
from lfir.model import Model

LESSONS = 6


class DemonstrationData(LightningDataModule, ABC):
    """Holds the packed demonstrations whole, in every process.

    An epoch is one round of the search. Its batches are the generator's lessons, which depend on
    that round's best trees, so the loader only numbers them. A held-out split is a single batch,
    which no sampler pads or divides.
    """

    def __init__(self) -> None:
        super().__init__()
        self.seed = torch.initial_seed() % (1 << 32)

    @abstractmethod
    def load(self) -> Task: ...

    @cached_property
    def task(self) -> Task:
        return self.load()

    def adopt(self, model: Model) -> None:
        """Make sure that a stored model can be evaluated on these steps."""
        text = "\n".join(map(str, model.rules))
        parse_rules(text, self.task.schema.signature, "The run's rules do not fit this data")

    def export(self, run_dir: Path) -> None:
        """Leave the steps in the run folder, if they are not in a file of the user's."""

    def train_dataloader(self) -> Any:
        return range(LESSONS)

    def val_dataloader(self) -> Any:
        return range(1)

    def test_dataloader(self) -> Any:
        return range(1)
