"""Progress on the terminal, or in a notebook."""

import sys
import time
from importlib import import_module
from typing import Any

from lightning.pytorch import Callback, Trainer
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from lfir.logic.formula import Rule
from lfir.logic.parameters import form
from lfir.model import Model
from lfir.report.terminal import rule_tables

_PATIENCE = 5.0  # Seconds. A quiet fit that is shorter shows nothing.


class _Cell:
    """One output of a notebook's cell, which is rewritten in place."""

    def __init__(self) -> None:
        self._handle: Any = None

    @staticmethod
    def exists() -> bool:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        return hasattr(shell, "kernel")

    def show(self, text: str) -> None:
        if self._handle:
            self._handle.update({"text/plain": text}, raw=True)
        elif text:
            display = import_module("IPython.display").display
            self._handle = display({"text/plain": text}, raw=True, display_id=True)


class Progress(Callback):
    """The round and the current rules: in place on a terminal, otherwise as they change.

    Args:
        quiet: Show only a long fit, and only to someone who watches a terminal or a notebook.
    """

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.cell = _Cell() if _Cell.exists() else None
        self.console = Console(stderr=True, force_jupyter=False)
        self.began = time.monotonic()
        self.live = Live(console=self.console, transient=True, auto_refresh=False)
        self.shown: set[Rule] = set()

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.began = time.monotonic() if self.quiet else self.began
        if trainer.is_global_zero and self.console.is_terminal and not (self.quiet or self.cell):
            self.live.start()
            self.live.update(
                Text("Searching. The first run also compiles the kernel."), refresh=True
            )

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero or time.monotonic() - self.began < _PATIENCE * self.quiet:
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
        if self.cell:
            self.cell.show(f"{status}\n{model}")
        elif self.console.is_terminal:
            self.live.start()
            self.live.update(Group(status, *rule_tables(model)), refresh=True)
        elif not self.quiet:
            self._print_new(status, model)

    def _print_new(self, status: Text, model: Model) -> None:
        self.console.print(status, soft_wrap=True)
        for rule in model.reward_rules or model.rules:
            if form(rule.rule) not in self.shown:
                self.console.print(Text(f"  new: {rule!r}"), soft_wrap=True)
        self.shown = {form(rule.rule) for rule in model.reward_rules or model.rules}

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.live.stop()
        if self.cell:
            self.cell.show("")

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.live.stop()
