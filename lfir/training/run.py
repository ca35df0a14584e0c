"""A whole fit: check the input, train, test, and fill the run folder."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only

from lfir import storage
from lfir.datamodules.base import DemonstrationData
from lfir.errors import InputError
from lfir.files import write_text
from lfir.model import Model
from lfir.report.page import render_report
from lfir.training import checkpoints
from lfir.training.callbacks import TrackRules, upload_rules
from lfir.training.metrics import measure
from lfir.training.module import RuleLearner

MAX_EPOCHS = 40
TRAINER_DEFAULTS: dict[str, Any] = {
    "max_epochs": MAX_EPOCHS,
    "devices": 1,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}
_INHERITED = "LFIR_RUN_DIR"
_NOISE = (
    ".*isinstance\\(treespec, LeafSpec\\).*",
    ".*Checkpoint directory .* exists and is not empty.*",
    ".*Experiment logs directory .* exists and is not empty.*",
    ".*sync_dist=True.*",
    "LightningCLI's args parameter.*",
    ".*Using `DistributedSampler` with the dataloaders.*",
)


def is_first_process() -> bool:
    return getattr(rank_zero_only, "rank", 0) == 0


def choose_run_dir(asked: str | Path | None, resuming: bool) -> Path:
    """Where the run goes. Under DDP the first process decides, and the others inherit that."""
    if not is_first_process():
        if not (inherited := os.environ.get(_INHERITED) or asked):
            raise InputError("With an external launcher, pass the same --run_dir to every process.")
        return Path(inherited)
    if asked is None:
        stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
        for number in count(1):
            if not (path := Path("runs", stamp + f"_{number}" * (number > 1))).exists():
                return path
    path = Path(str(asked))
    if not resuming and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(
            f"{path} is already in use. Choose another --run_dir, or resume that run with "
            f"--ckpt_path {path / storage.CHECKPOINT}."
        )
    return path


def folder_options(run_dir: Path | None, keep_checkpoints: bool = True) -> dict[str, Any]:
    """Trainer arguments that keep everything within the run folder."""
    callbacks: list[Any] = [TrackRules()]
    if run_dir and keep_checkpoints:
        folder = (run_dir / storage.CHECKPOINT).parent
        callbacks.append(
            ModelCheckpoint(
                folder, "last", save_on_train_epoch_end=True, enable_version_counter=False
            )
        )
    return {
        "default_root_dir": run_dir,
        "logger": CSVLogger(run_dir, "logs") if run_dir else False,
        "callbacks": callbacks,
        "plugins": [checkpoints.AtomicCheckpointIO()],
        "enable_checkpointing": len(callbacks) > 1,
        "enable_progress_bar": False,
    }


@contextmanager
def quiet_lightning() -> Iterator[None]:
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


def run_fit(
    trainer: Trainer,
    module: RuleLearner,
    source: DemonstrationData,
    run_dir: Path | None,
    config: tuple[str, Mapping[str, Any]] | None = None,
    checkpoint: Path | None = None,
) -> Model:
    """Nothing is written until the input has passed every check. `config` is text and values."""
    module.prepare(source, resuming=checkpoint is not None)
    if checkpoint:
        stored = checkpoints.read(checkpoint)
        checkpoints.load_generator(module.generator, stored)
        if stored["lfir"]["fingerprint"] != checkpoints.fingerprint(source.task.train):
            raise InputError(
                f"{checkpoint} was fitted on other steps. Start a new run; --model.pretrained "
                "reuses its generator and --model.rules its rules."
            )
    if run_dir and is_first_process():
        try:
            run_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create {run_dir}: {error.strerror}. Choose another."
            ) from error
        if config:
            write_text(run_dir / storage.CONFIG, config[0])
            for logger in trainer.loggers:
                logger.log_hyperparams(dict(config[1]))
    os.environ[_INHERITED] = str(run_dir or "")
    try:
        trainer.fit(module, datamodule=source, ckpt_path=checkpoint, weights_only=True)
    finally:
        del os.environ[_INHERITED]
    module.conclude()
    trainer.test(module, datamodule=source, verbose=False)
    if run_dir:
        _fill(run_dir, trainer, module)
    return module.model


def run_evaluation(
    trainer: Trainer, module: RuleLearner, source: DemonstrationData, model: Model, command: str
) -> Mapping[str, float]:
    """`validate` or `test` a stored model."""
    source.adopt(model)
    split = "validation" if command == "validate" else "test"
    if source.task.part(split) is None:
        raise InputError(f"This run has no {split} steps. Fit again with --data.{split} 0.15.")
    module.source, module.model = source, model
    evaluate = trainer.validate if command == "validate" else trainer.test
    return evaluate(module, datamodule=source, verbose=False)[0]


def _fill(run_dir: Path, trainer: Trainer, module: RuleLearner) -> None:
    model, conclusion, last = module.model, module.conclude(), run_dir / storage.CHECKPOINT
    if not trainer.is_global_zero:
        return
    if last.exists():  # Its loop and optimiser state stay as the last round left them.
        stored = checkpoints.read(last)
        stored["lfir"]["model"] = model.to_json()
        checkpoints.AtomicCheckpointIO().save_checkpoint(stored, last)
    write_text(run_dir / storage.RULES_TEXT, model.to_text())
    figures = {**model.metrics, "rules": len(model.rules), "reward_rules": len(model.reward_rules)}
    write_text(run_dir / storage.METRICS, json.dumps(figures, indent=2) + "\n")
    model.save(run_dir / storage.RULES)
    module.source.export(run_dir)
    conclusion.model = model
    write_text(run_dir / "report.html", render_report(conclusion, module.source.task, measure))
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, TrackRules):
            callback.log_rules(trainer, model, module.discovery.round + 1)
    upload_rules(trainer, run_dir)
