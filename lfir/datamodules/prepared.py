"""The base of the table sources that lfir prepares itself."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from lfir.data.task import Task
from lfir.datamodules.table.module import TableData
from lfir.datamodules.table.source import Source
from lfir.files import replacing


class PreparedTable(TableData):
    """A table that lfir makes from what was known before each choice, and leaves in the run."""

    @abstractmethod
    def make(self) -> pd.DataFrame: ...

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.make()

    def source(self) -> Source:
        return Source(self.frame, "the step table")

    def load(self) -> Task:
        self.options = replace(self.options, derived=True)
        return super().load()

    def export(self, run_dir: Path) -> None:
        with replacing(run_dir / "steps.parquet") as partial:
            self.frame.to_parquet(partial)
