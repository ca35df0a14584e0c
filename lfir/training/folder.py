"""The folder that a fit writes: choosing it, claiming it and filling it."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from lfir import storage
from lfir.data.task import Task
from lfir.errors import InputError
from lfir.files import read_text, unwritable, write_text
from lfir.model import Model
from lfir.report.export import write_table
from lfir.search.discovery import Request
from lfir.search.findings import Conclusion
from lfir.training import checkpoints
from lfir.training.metrics import measure
from lfir.training.stored_run import UNFINISHED, UNFINISHED_NOTE, StoredRun

_INHERITED = "LFIR_RUN_DIR"


@dataclass
class RunFolder:
    """Where a fit goes. Nothing is written before `claim`.

    Attributes:
        path: The folder.
        checkpoint: The one that the user asked to resume from.
        named: Whether every process knows the folder, rather than having made up a name.
        continued: Whether the folder holds an earlier part of this same run.
    """

    path: Path
    checkpoint: Path | None = None
    named: bool = True
    continued: bool = False

    @classmethod
    def choose(cls, asked: Path | None, checkpoint: Path | None = None) -> RunFolder:
        """The folder asked for; else the checkpoint's own; else a new one under `runs`."""
        path = asked or (Path(os.environ[_INHERITED]) if _INHERITED in os.environ else None)
        if checkpoint and (stored := StoredRun.of(checkpoint)).config.exists():
            path = path or stored.folder
            resumed = None if stored.stopped_before(checkpoint) else checkpoint
            return cls(path, resumed, continued=path.resolve() == stored.folder.resolve())
        # The suffix keeps apart fits that start in the same second, also on other machines.
        fresh = Path("runs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}")
        return cls(path or fresh, checkpoint, named=path is not None)

    def check(self, config: str, first_process: bool) -> Path | None:
        """Refuse a folder that holds something else, and return the checkpoint to resume from."""
        run = StoredRun(self.path)
        requeued = int(os.environ.get("SLURM_RESTART_COUNT", "0")) > 0
        if requeued and run.config.exists() and read_text(run.config) == config:
            self.continued = True
            return run.checkpoint if run.checkpoint.exists() else self.checkpoint
        if not first_process and not self.named:
            raise InputError("With an external launcher, pass the same --run_dir to every process.")
        used = self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir()))
        if first_process and used and not self.continued:
            raise self._in_use()
        return self.checkpoint

    def claim(self, config: str) -> None:
        """Create the folder with its config. Of two fits that try at once, one is refused."""
        file = StoredRun(self.path).config
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            file.touch(exist_ok=self.continued)
        except FileExistsError as error:
            raise self._in_use() from error
        except OSError as error:
            raise unwritable(self.path, error) from error
        try:
            write_text(file, config)
        except InputError:
            if not self.continued:  # An empty config would keep the folder in use.
                file.unlink()
            raise

    @contextmanager
    def passed_on(self) -> Iterator[None]:
        """The processes that DDP starts rerun the command; this tells them the folder."""
        os.environ[_INHERITED] = str(self.path)
        try:
            yield
        finally:
            del os.environ[_INHERITED]

    def write_rules(self, model: Model) -> None:
        """Write the small files: the rules and their figures."""
        model.save(self.path / storage.RULES)
        heading = f"# {UNFINISHED_NOTE}\n" if UNFINISHED in model.metrics else ""
        write_text(self.path / storage.RULES_TEXT, heading + model.to_text())
        counts = {"rules": len(model.rules), "reward_rules": len(model.reward_rules)}
        figures = json.dumps({**model.metrics, **counts}, indent=2)
        write_text(self.path / storage.METRICS, figures + "\n")
        write_table(model.to_frame(), self.path / "rules.csv")

    def write_report(self, conclusion: Conclusion, task: Task, request: Request) -> None:
        from lfir.report.page import make_report  # Only a fit with a folder loads Matplotlib.

        report = make_report(conclusion, task, measure, request)
        write_text(self.path / "report.html", report.html)
        (self.path / "effects.csv").unlink(missing_ok=True)  # A resumed run has earlier ones.
        if report.effects is not None:
            write_table(report.effects, self.path / "effects.csv")
        folder = self.path / "pictures"
        for earlier in folder.glob("*_[0-9].svg"):
            earlier.unlink()
        for name, picture in report.pictures.items():
            folder.mkdir(exist_ok=True)
            write_text(folder / name, picture)

    def update_checkpoint(self, model: Model) -> None:
        """Give it the final model. Its loop, optimiser and search stay as the rounds left them."""
        last = StoredRun(self.path).checkpoint
        if last.exists():
            stored = checkpoints.read(last)
            stored["lfir"]["model"] = model.to_json()
            checkpoints.write(stored, last)

    def _in_use(self) -> InputError:
        return InputError(
            f"{self.path} is already in use. Choose another --run_dir, or resume that run with "
            f"--ckpt_path {StoredRun(self.path).checkpoint}."
        )
