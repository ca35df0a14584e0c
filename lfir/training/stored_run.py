"""What an existing run folder tells the commands."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lfir import storage
from lfir.configuration import init_args, read_config
from lfir.errors import InputError

BACKBONE = ("trajectory_reader", "ast_reader", "decoder")
UNFINISHED = "reward/unfinished"
"""A key of a model's figures, and so stored with it wherever it goes."""
UNFINISHED_NOTE = (
    "The reward is unfinished: the fit stopped before the search for it had ended, so rules may be "
    "missing and weights wrong. Resume the fit with more epochs or time, and no early stopping."
)


@dataclass(frozen=True)
class StoredRun:
    """A run folder, of this or an earlier release."""

    folder: Path

    @classmethod
    def of(cls, checkpoint: Path) -> StoredRun:
        """The run that a checkpoint lies in."""
        return cls(checkpoint.absolute().parent.parent)

    @property
    def config(self) -> Path:
        return self.folder / storage.CONFIG

    @property
    def checkpoint(self) -> Path:
        return self.folder / storage.CHECKPOINT

    @property
    def split(self) -> Path:
        return self.folder / "split.json"

    @property
    def weights(self) -> Path:
        """What pretraining leaves."""
        return self.folder / "generator.npz"

    @property
    def wandb_id(self) -> Path:
        return self.folder / "wandb_id.txt"

    @property
    def data_class(self) -> str:
        """The import path of its DataModule."""
        return str((read_config(self.config).get("data") or {}).get("class_path"))

    @property
    def command(self) -> str:
        """The command that made it."""
        return "pretrain" if self.data_class.endswith(".GeneratedData") else "fit"

    def arguments(self, section: str) -> dict[str, Any]:
        """The run's settings under `model` or `data`; none if its config is gone."""
        config = read_config(self.config) if self.config.exists() else {}
        return init_args(config.get(section) or {})

    def stopped_before(self, checkpoint: Path) -> bool:
        """Whether the run was killed in its first round, before it wrote this checkpoint."""
        own = checkpoint.absolute() == self.checkpoint.absolute()
        return own and not checkpoint.exists() and not (self.folder / storage.RULES).exists()

    def steps(self) -> Path | pd.DataFrame:
        """The steps that were fitted: their file, or for MIMIC a new extraction."""
        for name in ("steps.parquet", "steps.jsonl"):
            if (self.folder / name).exists():
                return self.folder / name
        arguments = self.arguments("data")
        if "root" in arguments and self.data_class == "lfir.datamodules.MimicData":
            return self._mimic_steps(arguments)
        if not (path := arguments.get("path")):
            raise InputError(f"{self.folder} names no data file. Pass --data.path.")
        return Path(path)

    def _mimic_steps(self, arguments: dict[str, Any]) -> pd.DataFrame:
        from lfir.datamodules.mimic.steps import steps_of_run  # It loads DuckDB.

        if not Path(arguments["root"]).is_dir():
            raise InputError(
                f"The run's MIMIC download, {arguments['root']}, is gone. Correct root in "
                f"{self.config}, or pass a table of steps as --data.path."
            )
        try:
            return steps_of_run(arguments)
        except KeyError as error:
            raise InputError(f"{self.config} lacks {error}. Restore it, or fit again.") from error

    def has_own_backbone(self) -> bool:
        """Whether the generator can be rebuilt without importing anyone else's code."""
        model = self.arguments("model")
        parts = [model[name] for name in BACKBONE if model.get(name)]
        return all(part["class_path"].startswith("lfir.") for part in parts)
