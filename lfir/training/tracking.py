"""All that lfir gives a logger besides the figures. None of it is about an individual."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger

from lfir import storage
from lfir.configuration import init_args
from lfir.data.episodes import FEWEST
from lfir.data.task import Task
from lfir.datamodules.labels import relabelled
from lfir.files import write_text
from lfir.logic.printing import rule_text
from lfir.model import Model
from lfir.search.privacy import rare_labels
from lfir.training.arguments import FILE_ARGUMENTS
from lfir.training.stored_run import StoredRun

_HIDDEN = "(hidden)"
_MAY_NAME_PEOPLE = (*FILE_ARGUMENTS, "predicates", "objects")
_log = logging.getLogger(__name__)


class TrackRules(Callback):
    """Sends W&B the rules as they evolve, and their origins."""

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self.last: list[str] = []
        self.accepted: list[list[Any]] = []
        self.hide: Callable[[str], str] | None = None

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.hide = _hiding(pl_module.discovery.task) if wandb_loggers(trainer) else None

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        number = pl_module.discovery.round
        self._log_rules(trainer, pl_module.model, number)
        if self.hide and (accepted := pl_module.effort.accepted):
            rows = [[number, origin, self.hide(rule_text(x))] for x, origin in accepted.items()]
            self.accepted = self.accepted + rows
            for logger in wandb_loggers(trainer):
                logger.log_table("accepted", ["round", "origin", "rule"], self.accepted)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if pl_module.conclusion:
            self._log_rules(trainer, pl_module.model, pl_module.discovery.round + 1)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "last": self.last, "accepted": self.accepted}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]
        self.last = state_dict["last"]
        self.accepted = state_dict.get("accepted", [])

    def _log_rules(self, trainer: Trainer, model: Model, number: int) -> None:
        if not self.hide:
            return
        rows = [
            [number, kind, float(rule.weight), self.hide(str(rule))]
            for kind, rules in (("policy", model.rules), ("reward", model.reward_rules))
            for rule in rules
        ]
        if [row[-1] for row in rows] != self.last:
            self.last = [str(row[-1]) for row in rows]
            self.rows = self.rows + rows
            for logger in wandb_loggers(trainer):
                logger.log_table("rules", ["round", "kind", "weight", "rule"], self.rows)


def _rare(task: Task) -> set[str]:
    return set[str]().union(*rare_labels(task.schema.signature, task.train).values())


def _hiding(task: Task) -> Callable[[str], str]:
    """Takes from a rule's text the labels that few groups hold."""
    rare = _rare(task)
    return lambda text: relabelled(text, lambda label: _HIDDEN if label in rare else label)


def wandb_loggers(trainer: Trainer) -> list[WandbLogger]:
    """The W&B loggers that this process may use: only the first one has a W&B run."""
    loggers = trainer.loggers if trainer.is_global_zero else []
    return [logger for logger in loggers if isinstance(logger, WandbLogger)]


@contextmanager
def tracked(trainer: Trainer, run: StoredRun, config: str) -> Iterator[None]:
    """Give the loggers the config, and keep W&B to what it is given and to the run's folder."""
    settings = {
        "WANDB_CONSOLE": "off",  # Notes and errors quote the data.
        "WANDB__DISABLE_META": "true",  # The command line names files.
        "WANDB_DATA_DIR": str(run.folder.absolute() / "wandb"),
        "WANDB_CACHE_DIR": str(run.folder.absolute() / "wandb" / "cache"),
    }
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        for logger in trainer.loggers:
            logger.log_hyperparams(_impersonal(yaml.safe_load(config)))
        for tracker in wandb_loggers(trainer):
            write_text(run.wandb_id, tracker.experiment.id)
        yield
        for tracker in wandb_loggers(trainer):
            tracker.experiment.finish()
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)


def _impersonal(config: dict[str, Any]) -> dict[str, Any]:
    data = init_args(config["data"])
    data.update({name: _HIDDEN for name in _MAY_NAME_PEOPLE if data.get(name)})
    return config


def upload_rules(trainer: Trainer, run_dir: Path, model: Model, task: Task) -> None:
    """Send W&B the final rules as an artifact, unless they hold a label that few groups do."""
    for logger in wandb_loggers(trainer):
        import wandb

        if _rare(task).intersection(chain(*model.labels.values())):
            _log.warning(
                f"W&B does not get {storage.RULES}: the rules name a value that fewer than "
                f"{FEWEST} {task.unit} hold."
            )
            return
        artifact = wandb.Artifact(f"rules-{logger.experiment.id}", type="rules")
        for name in (storage.RULES, storage.RULES_TEXT):
            artifact.add_file(str(run_dir / name))
        logger.experiment.log_artifact(artifact)
