"""Which actions are legal in each row of a table."""

import re
from collections.abc import Mapping

import numpy as np

from lfir.logic.packed import Array
from lfir.sources.table.cells import Cells
from lfir.sources.table.schema import TableSchema


def legal_actions(cells: Cells, schema: TableSchema) -> Array:
    """(rows, actions) booleans."""
    names = list(schema.action_names)
    legal = np.ones((len(cells.source.frame), len(names)), bool)
    column = ""
    if isinstance(schema.legal, Mapping):
        for action, column in schema.legal.items():
            cells.source.require(column, "--data.legal")
            legal[:, names.index(action)] = cells.flags(column, required=True) == 1
    elif schema.legal:
        column = schema.legal
        cells.source.require(column, "--data.legal")
        codes, texts = cells.labels(column, verbatim=True)
        lists = [{part.strip() for part in re.split("[|;,]", text)} for text in texts]
        legal = np.array([[name in some for name in names] for some in [*lists, set()]])[codes]
    if schema.choices and not legal.any(axis=1).all():
        message = "no known action is legal. Allow one; separate listed actions with |."
        raise cells.source.error(int(np.argmin(legal.any(axis=1))), column, message)
    return legal
