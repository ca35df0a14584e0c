"""Checks a table's task before the search."""

from lfir.data.task import Task
from lfir.sources.table.encoding import Table
from lfir.sources.table.options import TableOptions


def without_leaks(task: Task, table: Table, options: TableOptions) -> Task:
    """The task, once the columns listed as inputs are known to exist."""
    for name in options.inputs:
        if name not in table.layout.attributes:
            table.cells.source.require(name, "--data.inputs")
    return task
