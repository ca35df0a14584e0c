"""Two DataModules on a database: one of facts, and a table with a split of its own."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd

import lfir
from lfir.datamodules import DemonstrationData, TableData


def read(path, table):
    with closing(sqlite3.connect(path)) as database:
        return pd.read_sql(f"select * from {table}", database)


class TicketData(DemonstrationData):
    """Which ticket is served.

    Args:
        path: The database.
    """

    def __init__(self, path: str):
        super().__init__()
        self.path = path

    def records(self):
        for (day, _), rows in read(self.path, "tickets").groupby(["day", "turn"]):
            yield {
                "episode": int(day),
                "facts": [f"urgent({name})" for name in rows.ticket[rows.urgent == 1]],
                "legal": [f"serve({name})" for name in rows.ticket],
                "action": f"serve({rows.ticket[rows.served == 1].item()})",
            }

    def load(self):
        return lfir.facts_task(self.records())

    def export(self, run_dir):
        lines = [json.dumps(record) + "\n" for record in self.records()]
        (run_dir / "steps.jsonl").write_text("".join(lines))


class StaffingData(DemonstrationData):
    """When backup is called.

    Args:
        path: The database.
        test_from: The first day of the test. The ten days before it are for validation.
    """

    def __init__(self, path: str, test_from: int = 50):
        super().__init__()
        self.path = path
        self.test_from = test_from

    def load(self):
        frame = read(self.path, "turns")
        task = TableData(frame, episode="day", time="turn", action="staffing").task
        day = np.array(task.groups, int)[task.data.group]  # One per step.
        return replace(task, split=np.digitize(day, [self.test_from - 10, self.test_from]))
