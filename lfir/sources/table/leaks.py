"""Checks a table's task before the search."""

from dataclasses import replace

from lfir.data.task import Task
from lfir.sources.table.encoding import Table
from lfir.sources.table.options import TableOptions


def without_leaks(task: Task, table: Table, options: TableOptions) -> Task:
    """The task, once the columns listed as inputs are known to exist."""
    for name in options.inputs:
        if name not in table.layout.attributes:
            table.cells.source.require(name, "--data.inputs")
    layout = table.layout
    known = [name for name in layout.features if name not in layout.outcomes]
    return replace(task, known_before=known)
