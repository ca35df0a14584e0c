"""Cross-validation by group: the whole search is repeated with each fold held out."""

from dataclasses import replace

import numpy as np

from lfir.data.task import SPLITS, Task
from lfir.logic.packed import Array
from lfir.logic.parsing import RuleFile
from lfir.search.conclusion import conclude
from lfir.search.discovery import Discovery
from lfir.search.effects import decision_of
from lfir.search.findings import Conclusion, Fold
from lfir.search.search import MOST_ROUNDS
from lfir.search.stability import SAME, overlap

_TRAIN, _VALIDATION, _TEST, _LATER = range(len(SPLITS))


def fold_splits(task: Task, seed: int) -> list[Array]:
    """For each fold, a split (S,) that tests on it. Steps that the fit holds out stay out."""
    seen = np.isin(task.split, (_TRAIN, _VALIDATION))
    groups, number = np.unique(task.data.group[seen], return_inverse=True)
    fold = np.full(len(seen), -1)
    fold[seen] = np.random.default_rng(seed).permutation(len(groups))[number] % task.folds
    return [
        np.where(fold == k, _TEST, np.where(seen, task.split, _LATER)) for k in range(task.folds)
    ]


def cross_validate(discovery: Discovery, result: Conclusion, most_rounds: int | None) -> None:
    """Add the folds to a result, and unless refits have, how often each rule comes back in them."""
    result.folds = _folds(discovery, most_rounds)
    for rule in () if result.stability else (weighted.rule for weighted in result.model.rules):
        problem = discovery.policy[decision_of(rule, discovery.task.data)].search.problem
        found = [
            any(overlap(problem, rule, other.rule) >= SAME for other in fold.model.rules)
            for fold in result.folds
        ]
        result.stability[rule] = float(np.mean(found))


def _folds(discovery: Discovery, most_rounds: int | None) -> list[Fold]:
    """Policy rules for each fold. The fit's own generator has seen all, so it takes no part."""
    request = discovery.request
    lines = [line for line in request.given.lines if not line.reward]
    request = replace(request, reward=None, given=RuleFile(lines, request.given.definitions))
    if discovery.request.reward:
        request = replace(request, people="same" if request.people == "auto" else request.people)
    rounds = most_rounds if most_rounds and most_rounds > 0 else MOST_ROUNDS
    folds = []
    for split in fold_splits(discovery.task, request.seed):
        search = Discovery(discovery.task.with_split(split), request)
        search.run(rounds)
        folds.append(Fold(split, conclude(search, 0).model))
    return folds
