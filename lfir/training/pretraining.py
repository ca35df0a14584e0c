"""The LightningModule behind `lfir pretrain`."""

import math
from time import monotonic
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from lfir.errors import InputError
from lfir.generator import AstReader, Decoder, TrajectoryReader
from lfir.generator.batches import TreeBatch
from lfir.generator.generator import Generator
from lfir.migrations import FORMAT, upgrade_checkpoint
from lfir.training import checkpoints
from lfir.training.arguments import DEFAULT_PARTS, plain
from lfir.training.stored_run import BACKBONE

_WARM_UP = 0.05  # The share of the steps over which the learning rate rises.


class Pretrainer(LightningModule):
    """Teaches a generator to write the planted rules of generated tasks, by teacher forcing.

    Args:
        trajectory_reader: Encodes a window of steps.
        ast_reader: Encodes the tree written so far.
        decoder: Predicts the next node.
        learning_rate: At its peak. It then falls along a cosine to 0.
        weight_decay: For AdamW.
    """

    def __init__(
        self,
        trajectory_reader: TrajectoryReader | None = None,
        ast_reader: AstReader | None = None,
        decoder: Decoder | None = None,
        learning_rate: float = 5e-3,
        weight_decay: float = 0.05,
    ) -> None:
        super().__init__()
        given = zip(BACKBONE, (trajectory_reader, ast_reader, decoder), strict=True)
        parts: dict[str, Any] = {name: part or DEFAULT_PARTS[name]() for name, part in given}
        self.save_hyperparameters(ignore=list(parts))
        self.save_hyperparameters(plain(parts))
        self.generator = Generator(*parts.values())
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay

    def configure_optimizers(self) -> OptimizerLRScheduler:
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:
            raise InputError("Pretraining needs an end. Pass --trainer.max_epochs.")

        def rate(step: int) -> float:
            return min((step + 1) / (_WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)

        adam = torch.optim.AdamW(
            self.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(adam, rate)
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_fit_start(self) -> None:
        for logger in self.loggers:
            logger.log_metrics({"generator/parameters": self.generator.size}, self.global_step)

    def on_train_epoch_start(self) -> None:
        self._began = monotonic()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.trainer.is_last_batch:
            speed = (batch_idx + 1) / (monotonic() - self._began)
            options: dict[str, Any] = {"on_step": False, "on_epoch": True, "reduce_fx": "sum"}
            self.log("train/tasks_per_second", speed, batch_size=1, sync_dist=True, **options)

    def training_step(self, batch: TreeBatch, batch_idx: int) -> Tensor:
        loss = self._loss(batch, "train")
        if self.trainer.world_size > 1:  # DDP wants a gradient for every parameter.
            loss = loss + 0 * torch.stack([x.sum() for x in self.parameters()]).sum()
        return loss

    def validation_step(self, batch: TreeBatch, batch_idx: int) -> None:
        self._loss(batch, "val")

    def _loss(self, batch: TreeBatch, split: str) -> Tensor:
        """The negative log-probability of a planted tree."""
        loss = -self.generator(batch)[0].mean()
        name = f"{split}/generator_loss"
        self.log(name, loss, True, on_step=False, on_epoch=True, batch_size=1, sync_dist=True)
        return loss

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["lfir"] = {"format_version": FORMAT}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        upgrade_checkpoint(checkpoint)  # Lightning has read the file itself.
        checkpoints.load_generator(self.generator, checkpoint)  # For its short error.
