"""Progress on the terminal."""

import time
from typing import Any

from lightning.pytorch import Callback, Trainer
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from lfir.logic.formula import Rule
from lfir.logic.parameters import form
from lfir.report.terminal import rule_tables


class Progress(Callback):
    """The round and the current rules: in place on a terminal, otherwise as they change."""

    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self.began = time.monotonic()
        self.live = Live(console=self.console, transient=True, auto_refresh=False)
        self.shown: set[Rule] = set()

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
            if form(rule.rule) not in self.shown:
                self.console.print(Text(f"  new: {rule!r}"), soft_wrap=True)
        self.shown = {form(rule.rule) for rule in model.reward_rules or model.rules}

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.live.stop()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.live.stop()
