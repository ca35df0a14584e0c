"""From a relational log to a task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Demonstrations
from lfir.data.invention import invent
from lfir.data.merging import codes_of
from lfir.data.task import SPLITS, Task, split_groups
from lfir.datamodules.facts.arrivals import counted_arrivals
from lfir.datamodules.facts.naming import check_named, occurring
from lfir.datamodules.facts.records import Step, infer_domain, steps_of
from lfir.datamodules.facts.scenes import fact_vocabulary
from lfir.datamodules.facts.schema import FactLog, FactSchema
from lfir.datamodules.overlap import TEST_FILE, refuse_repeats, refuse_shared_names
from lfir.logic.packed import Array
from lfir.logic.vocabulary import Vocabulary


def facts_task(
    data: str | Path | Iterable[Mapping[str, Any]],
    validation: float = 0.15,
    test: float = 0.15,
    split_seed: int = 0,
    objects: Sequence[str] | None = None,
    history: bool = False,
    test_path: str | Path | Iterable[Mapping[str, Any]] | None = None,
    folds: int = 0,
    mentioned: Sequence[str] = (),
    test_renumbered: bool = False,
) -> Task:
    """A task from a facts file or from its records. `FactsData` documents the arguments.

    Of the objects that some rules have `mentioned`, those that occur in the log are named too.
    """
    steps = steps_of(data)
    own = len(steps)
    for step in () if test_path is None else steps_of(test_path):
        group = None if step.group is None else step.group + TEST_FILE
        steps.append(step._replace(episode=step.episode + TEST_FILE, group=group))
    domain = infer_domain(steps)
    check_named(objects or [], steps, str(data) if isinstance(data, str | Path) else "the log")
    named = sorted({*(objects or ()), *occurring(mentioned, steps)})
    schema = FactSchema(domain.facts, domain.actions, named, domain.numbers, history)
    log = FactLog(steps, schema)
    shown = log.demonstrations()
    rest = shown.row < own
    if not rest.all():
        _refuse_repeats([steps[row] for row in shown.row], shown.episode, ~rest)
    split = np.full(len(shown), SPLITS.index("test"))
    share = test if rest.all() and not folds else 0
    split[rest] = split_groups(shown.group[rest], validation, share, split_seed)
    words = partial(_vocabulary, schema)
    return Task(
        schema,
        words(shown.take(np.flatnonzero(split == 0))),
        shown,
        split,
        log.groups.names,
        "episodes" if log.groups.names == log.episodes else "groups",
        count_arrivals=partial(counted_arrivals, steps, shown, domain=schema),
        folds=folds,
        invent=words,
        checks=() if test_renumbered else [refuse_shared_names],
    )


def _refuse_repeats(steps: Sequence[Step], episode: Array, tested: Array) -> None:
    def text(step: Step) -> str:
        parts = step.action, sorted(step.facts), sorted(step.legal), sorted(step.numbers.items())
        return repr(parts).replace(" ", "")

    content = pd.util.hash_array(np.array([text(step) for step in steps], object))
    refuse_repeats(content, codes_of(np.array([str(x.action) for x in steps])), episode, tested)


def _vocabulary(schema: FactSchema, train: Demonstrations) -> Vocabulary:
    facts = replace(fact_vocabulary(train.states, schema), joins=True)
    return invent(train, schema.signature, facts=facts)
