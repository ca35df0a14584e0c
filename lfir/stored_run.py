"""What an existing run folder tells the commands."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from lfir import storage
from lfir.configuration import read_config
from lfir.errors import InputError


@dataclass(frozen=True)
class StoredRun:
    folder: Path

    @classmethod
    def of(cls, checkpoint: Path) -> StoredRun:
        return cls(checkpoint.absolute().parent.parent)

    @property
    def config(self) -> Path:
        return self.folder / storage.CONFIG

    def stopped_before(self, checkpoint: Path) -> bool:
        """Whether the run was killed in its first round, before it wrote this checkpoint."""
        own = checkpoint.absolute() == self.folder.absolute() / storage.CHECKPOINT
        return own and not checkpoint.exists() and not (self.folder / storage.RULES).exists()

    def steps(self) -> Path:
        """The file of the steps that were fitted."""
        for name in ("steps.parquet", "steps.jsonl"):
            if (self.folder / name).exists():
                return self.folder / name
        data = read_config(self.config).get("data", {}) if self.config.exists() else {}
        if not (path := data.get("init_args", {}).get("path")):
            raise InputError(f"{self.folder} names no data file. Pass --data.path.")
        return Path(path)

    def has_own_backbone(self) -> bool:
        """Whether the generator can be rebuilt without importing anyone else's code."""
        model = read_config(self.config)["model"]
        parts = [model[name] for name in ("trajectory_reader", "ast_reader", "decoder")]
        return all(part["class_path"].startswith("lfir.") for part in parts)
