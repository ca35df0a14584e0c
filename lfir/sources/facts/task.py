"""From a relational log to a task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lfir.data.task import SPLITS, Task, split_groups
from lfir.sources.facts.naming import check_named, puzzle_pieces
from lfir.sources.facts.records import infer_domain, steps_of
from lfir.sources.facts.scenes import fact_vocabulary
from lfir.sources.facts.schema import FactLog, FactSchema
from lfir.sources.invention import invent


def facts_task(
    data: str | Path | Iterable[Mapping[str, Any]],
    validation: float = 0.15,
    test: float = 0.15,
    split_seed: int = 0,
    objects: Sequence[str] | None = None,
    history: bool = False,
    test_path: str | Path | Iterable[Mapping[str, Any]] | None = None,
) -> Task:
    """A task from a facts file or from its records. `FactsData` documents the arguments."""
    steps = steps_of(data)
    own = len(steps)
    for step in () if test_path is None else steps_of(test_path):
        group = None if step.group is None else f"{step.group} (test file)"
        steps.append(step._replace(episode=f"{step.episode} (test file)", group=group))
    domain = infer_domain(steps)
    schema = FactSchema(domain.facts, domain.actions, (), domain.numbers, history)
    log = FactLog(steps, schema)
    shown = log.demonstrations()
    rest = shown.row < own
    split = np.full(len(shown), SPLITS.index("test"))
    split[rest] = split_groups(shown.group[rest], validation, test * rest.all(), split_seed)
    pieces = puzzle_pieces([steps[row] for row in shown.row[split == 0]])
    check_named(objects or [], steps, str(data) if isinstance(data, str | Path) else "the log")
    if named := pieces if objects is None else objects:
        schema = replace(schema, objects=sorted(set(named)))
        shown = FactLog(steps, schema).demonstrations()
    notes = []
    if pieces and objects is None:
        notes.append(
            f"The same {len(pieces)} objects and few states recur, so rules may name objects. "
            "For rules that carry over to other objects, pass --data.objects '[]'."
        )
    train = shown.take(np.flatnonzero(split == 0))
    facts = replace(fact_vocabulary(train.states, schema), few_states=bool(pieces), joins=True)
    vocabulary = invent(train, schema.signature, facts=facts)
    unit = "episodes" if log.groups.names == log.episodes else "groups"
    return Task(schema, vocabulary, shown, split, log.groups.names, unit, notes=notes)
