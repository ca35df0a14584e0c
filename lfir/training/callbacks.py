"""Progress on the terminal, and the rules in an experiment tracker."""

import time
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from lfir import storage
from lfir.model import Model
from lfir.report.terminal import rule_tables


class Progress(Callback):
    """The round and the current rules: in place on a terminal, otherwise as they change."""

    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self.began = time.monotonic()
        self.live = Live(console=self.console, transient=True, auto_refresh=False)
        self.shown: set[str] = set()

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero and self.console.is_terminal:
            self.live.start()
            self.live.update(
                Text("Searching. The first run also compiles the kernel."), refresh=True
            )

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        model = pl_module.model
        discovery = pl_module.discovery
        loss = trainer.callback_metrics.get("val/log_loss")
        stage = f"Round {discovery.round} ({'reward' if discovery.reward else 'policy'})"
        if pl_module.reading and pl_module.reading.epoch:
            stage = f"Reader of people, epoch {pl_module.reading.epoch}"
        status = Text(
            f"{stage}, "
            f"{time.monotonic() - self.began:.0f} s, {discovery.scored:,} trees scored, "
            f"{len(model.reward_rules or model.rules)} rule(s)"
            + ("" if loss is None else f", validation log loss {loss:.4f}")
        )
        if self.live.is_started:
            self.live.update(Group(status, *rule_tables(model)), refresh=True)
            return
        self.console.print(status, soft_wrap=True)
        for rule in model.reward_rules or model.rules:
            if str(rule) not in self.shown:
                self.console.print(Text(f"  new: {rule!r}"), soft_wrap=True)
        self.shown = {str(rule) for rule in model.reward_rules or model.rules}

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.live.stop()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.live.stop()


class TrackRules(Callback):
    """Sends W&B the rules as they evolve. No step or row is ever logged."""

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self.last: list[str] = []

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._log_rules(trainer, pl_module.model, pl_module.discovery.round)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if pl_module.conclusion:
            self._log_rules(trainer, pl_module.model, pl_module.discovery.round + 1)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "last": self.last}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]
        self.last = state_dict["last"]

    def _log_rules(self, trainer: Trainer, model: Model, number: int) -> None:
        kinds = (("policy", model.rules), ("reward", model.reward_rules))
        rows = [[number, kind, float(r.weight), str(r)] for kind, rules in kinds for r in rules]
        if [row[-1] for row in rows] != self.last:
            self.last = [str(row[-1]) for row in rows]
            self.rows = self.rows + rows
            for logger in wandb_loggers(trainer):
                logger.log_table("rules", ["round", "kind", "weight", "rule"], self.rows)


def wandb_loggers(trainer: Trainer) -> list[WandbLogger]:
    """The W&B loggers that this process may use: only the first one has a W&B run."""
    loggers = trainer.loggers if trainer.is_global_zero else []
    return [logger for logger in loggers if isinstance(logger, WandbLogger)]


def upload_rules(trainer: Trainer, run_dir: Path) -> None:
    """Send W&B the final rules as an artifact, and end its run."""
    for logger in wandb_loggers(trainer):
        import wandb

        artifact = wandb.Artifact(f"rules-{logger.experiment.id}", type="rules")
        for name in (storage.RULES, storage.RULES_TEXT):
            artifact.add_file(str(run_dir / name))
        logger.experiment.log_artifact(artifact)
        logger.experiment.finish()
