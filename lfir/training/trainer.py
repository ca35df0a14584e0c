"""The Trainer that the command and `lfir.fit` use: a stock one that writes to the run folder."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
)

from lfir.errors import InputError
from lfir.files import unwritable
from lfir.training.checkpoints import AtomicCheckpointIO
from lfir.training.folder import RunFolder
from lfir.training.module import RuleLearner
from lfir.training.stored_run import StoredRun

TRAINER_DEFAULTS: dict[str, Any] = {
    "max_epochs": 40,
    "devices": 1,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
}
_NOISE = (
    ".*isinstance\\(treespec, LeafSpec\\).*",
    ".*Checkpoint directory .* exists and is not empty.*",
    ".*Experiment logs directory .* exists and is not empty.*",
    ".*sync_dist=True.*",
    "LightningCLI's args parameter.*",
    ".*does not have many workers.*",
    ".*configure_optimizers` will be overridden.*",
    "Be aware that when using `ckpt_path`.*ModelCheckpoint.*",
)


class LastCheckpoint(ModelCheckpoint):
    """The run's own checkpoint. As a class of its own, it can work beside a user's."""

    def __init__(self, run_dir: Path) -> None:
        folder = StoredRun(run_dir).checkpoint.parent
        super().__init__(folder, "last", save_on_train_epoch_end=True, enable_version_counter=False)
        self.run_dir = run_dir

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # The rules are small, so they get the disk's room first. A failure is reported later.
        if isinstance(pl_module, RuleLearner) and pl_module.fit_is_ending():
            model = pl_module.choose_rules().model
            if trainer.is_global_zero:
                with suppress(InputError):
                    RunFolder(self.run_dir).write_rules(model)
        super().on_train_epoch_end(trainer, pl_module)


class CurvesLogger(CSVLogger):
    """Stops writing when the disk is full, and lets the fit go on.

    Attributes:
        fault: Why it has stopped.
    """

    fault: InputError | None = None

    def log_metrics(self, *args: Any, **kwargs: Any) -> None:
        self._unless_full(super().log_metrics, *args, **kwargs)

    def save(self) -> None:
        self._unless_full(super().save)

    def _unless_full(self, write: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        try:
            if not self.fault:
                write(*args, **kwargs)
        except OSError as error:
            self.fault = unwritable(self.log_dir, error)


def build_trainer(given: Mapping[str, Any], run_dir: Path | None) -> Trainer:
    """A Trainer with the given arguments. Without a run folder it logs and saves nothing."""
    callbacks = list(listed(given.get("callbacks")))
    for callback in callbacks:
        if run_dir and isinstance(callback, ModelCheckpoint) and not callback.dirpath:
            callback.dirpath = str(StoredRun(run_dir.resolve()).checkpoint.parent)
    if run_dir and given.get("enable_checkpointing") is not False:
        callbacks.insert(0, LastCheckpoint(run_dir))
    logger = given.get("logger") if run_dir else False
    if run_dir and logger in (None, True):
        logger = CurvesLogger(run_dir, "logs")
    plugins = [AtomicCheckpointIO(), *listed(given.get("plugins"))]
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        plugins += _slurm_plugins(given)
    own = {
        "default_root_dir": run_dir,
        "logger": logger,
        "callbacks": callbacks,
        "plugins": plugins,
        "enable_checkpointing": any(isinstance(c, ModelCheckpoint) for c in callbacks),
        "enable_progress_bar": any(isinstance(c, ProgressBar) for c in callbacks),
    }
    try:
        trainer = Trainer(**{**given, **own})
    except (MisconfigurationException, RuntimeError) as error:
        raise InputError(f"The Trainer's settings: {str(error).partition(' HINT')[0]}") from error
    if trainer.world_size > 1:
        cluster = trainer.strategy.cluster_environment  # type: ignore[attr-defined]
        try:
            cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
        except ValueError as error:
            raise InputError(f"--trainer.devices or --trainer.num_nodes: {error}") from error
    return trainer


def write_faults(trainer: Trainer) -> list[InputError]:
    """What such a Trainer could not write."""
    writers = [trainer.strategy.checkpoint_io, *trainer.loggers]
    return [
        x.fault for x in writers if isinstance(x, AtomicCheckpointIO | CurvesLogger) and x.fault
    ]


def _slurm_plugins(given: Mapping[str, Any]) -> list[ClusterEnvironment]:
    """In a SLURM job of several tasks, a fit that asks for one process runs as one process."""
    tasks = int(os.environ.get("SLURM_NTASKS", "1"))
    if tasks == 1 or not SLURMEnvironment.detect():
        return []
    if str(given["devices"]) == "1" and given.get("num_nodes", 1) == 1:
        alone = LightningEnvironment()
        alone.set_global_rank(0)
        return [alone]
    if "SLURM_NTASKS_PER_NODE" not in os.environ:
        raise InputError(
            f"This SLURM job has --ntasks={tasks}, which Lightning cannot place. Submit it with "
            "--ntasks-per-node equal to --trainer.devices."
        )
    return []


def listed(value: Any) -> list[Any]:
    """A Trainer argument that may be one object, a list of them or None, as a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners, and those of its warnings that do not apply to lfir."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in _NOISE:
            warnings.filterwarnings("ignore", message)
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
