"""Brings what earlier releases stored up to today's format. No other module looks at a version.

Each kind of file has one function, called where the file is read. It takes the steps from the
file's format to the next, and so on up to `FORMAT`. A step describes two formats that no longer
change, so it spells out names and defaults instead of importing today's.
"""

import hashlib
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lfir.configuration import init_args, read_config
from lfir.data.task import Task
from lfir.errors import InputError
from lfir.logic import predicates as p
from lfir.logic.formula import Action, Literal, Rule
from lfir.logic.printing import stored_text
from lfir.logic.terms import Predicate

FORMAT = 3
"""The version of all that a run stores."""

RENAMED = {
    "lfir.datamodules.events.EventsData": "lfir.datamodules.EventsData",
    "lfir.datamodules.facts.FactsData": "lfir.datamodules.FactsData",
    "lfir.datamodules.generated.GeneratedData": "lfir.datamodules.GeneratedData",
    "lfir.datamodules.mimic.MimicData": "lfir.datamodules.MimicData",
    "lfir.datamodules.table.TableData": "lfir.datamodules.TableData",
}
"""The DataModules whose defining module has moved. A config may name one by that module."""

Document = dict[str, Any]


def upgrade_rules(document: Document, source: str | Path) -> None:
    """The content of a `rules.json`, in place."""
    if _advance(document, source) < 2 and document["kind"] == "table":
        document["schema"]["actions"] = document["schema"].pop("outcomes")


def upgrade_split(document: Document, source: str | Path) -> None:
    """The content of a `split.json`, in place. Format 1 had none, and format 2 listed the names."""
    if _advance(document, source) < 3:
        salt = document["fingerprint"]
        document["digests"] = {
            split: sorted(hashlib.sha256(f"{salt}{x}".encode()).hexdigest()[:16] for x in names)
            for split, names in document.pop("groups").items()
        }


def upgrade_checkpoint(checkpoint: Document, path: Path | None = None) -> None:
    """A checkpoint, in place. The model in it is the text of a `rules.json`, with its own version.

    Args:
        checkpoint: As `torch.load` gives it.
        path: Its file, which Lightning's hooks are not told.
    """
    version = _advance(checkpoint["lfir"], path or "The checkpoint")
    if version < 2:
        _add_head(checkpoint)
        _vocabulary_as_text(checkpoint["lfir"]["vocabulary"])
        checkpoint["hyper_parameters"] = _arguments_beside(path) | {"people": "same"}
    if version < 3:
        _drop_shift(checkpoint)
        if "search" in checkpoint["lfir"]:  # Otherwise it holds only a generator.
            _keep_best_rules(checkpoint["lfir"]["search"])


def upgraded_config(config: Document) -> Document:
    """A config has no version, and a user may have written it, so its content must tell."""
    model = config.get("model")
    data = config.get("data")
    parts = {"trajectory_reader", "ast_reader", "decoder", "objective", "search"}
    whole = "seed_everything" in config and isinstance(model, dict) and parts <= model.keys()
    if whole and "people" not in config["model"]:  # Format 1 gave everyone the same weights.
        config = config | {"model": config["model"] | {"people": "same"}}
    if whole and isinstance(data, dict) and str(data.get("class_path")).endswith(".TableData"):
        config = config | {"data": (data := data | {"init_args": _with_codes(init_args(data))})}
    if isinstance(data, dict) and str(data.get("class_path")) in RENAMED:
        config = config | {"data": data | {"class_path": RENAMED[data["class_path"]]}}
    return config


def has_fingerprint(task: Task, fingerprint: str) -> bool:
    """Whether a stored fingerprint is this task's. Without the data, none can be upgraded.

    That of format 1 covers the training episodes' lengths and choices, but not their values.
    """
    if fingerprint == task.fingerprint:
        return True
    parts = [task.train.episode, *(decision.chosen for decision in task.train.decisions)]
    digest = hashlib.sha256(b"".join(part.astype("<i8").tobytes() for part in parts))
    return fingerprint == digest.hexdigest()


def _advance(document: Document, source: str | Path) -> int:
    """Mark a document as of today's format, and return the format that it had."""
    version = document["format_version"]
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{source} has format {version}; this lfir reads up to {FORMAT}. Upgrade lfir."
        )
    document["format_version"] = FORMAT
    return int(version)


# From format 1 to 2


def _add_head(checkpoint: Document) -> None:
    """The generator had no head for the evidence. Give it one that is silent until trained."""
    import torch

    from lfir.generator.head import EvidenceHead

    weights = checkpoint["state_dict"]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        head = EvidenceHead(len(weights["generator.start"])).state_dict()
    weights.update({f"generator.head.{name}": weight for name, weight in head.items()})
    for state in checkpoint.get("optimizer_states", ()):
        (group,) = state["param_groups"]
        group["params"] = list(range(len(group["params"]) + len(head)))


def _vocabulary_as_text(vocabulary: Document) -> None:
    """A predicate was a list of its fields and its arity."""
    vocabulary["predicates"] = [_predicate_text(*entry) for entry in vocabulary["predicates"]]
    vocabulary["alternatives"] = False


def _predicate_text(
    name: str, test: str, value: float | str, change: bool, when: str, span: float, arity: int
) -> str:
    column = p.Column(name)
    now: Predicate
    if test in ("holds", "+", "*"):
        objects = value.split(",") if isinstance(value, str) else ()
        now = p.Fact(name, test.removeprefix("holds")).about(*objects)
    elif test == "missing":
        now = p.Missing(column)
    elif isinstance(value, str):
        now = p.Identity(value) if arity else p.Category(column, value)
    else:
        now = p.Compare(p.Change(column) if change else column, test, value)
    predicate = now if when == "now" else p.Past(Literal(now), when, span)
    return stored_text(Rule(Action("test", arity), Literal(predicate, (0, 1)[:arity])))


def _arguments_beside(checkpoint: Path | None) -> Document:
    """The learner's arguments were kept only in the run's config, which may be gone."""
    if checkpoint:
        with suppress(InputError):
            config = read_config(checkpoint.absolute().parent.parent / "config.yaml")
            return init_args(config.get("model") or {})
    return {}


# From format 2 to 3


def _with_codes(table: Document) -> Document:
    """Before the option `levels` existed, numbers in the action column were always codes."""
    if "levels" in table or not isinstance(table.get("action"), str):
        return table
    return table | {"categorical": [*(table.get("categorical") or ()), table["action"]]}


def _drop_shift(checkpoint: Document) -> None:
    """A reader's training also moved the mean weights. Such a reader starts again."""
    if checkpoint["state_dict"].pop("personal.shift", None) is None:
        return
    checkpoint["lfir"].pop("reader", None)
    for state in checkpoint.get("optimizer_states", ()):
        own = state["param_groups"][-1]["params"]
        state["state"] = {key: x for key, x in state["state"].items() if key not in own}
        own.pop()


def _keep_best_rules(searches: Document) -> None:
    """Rules were chosen by another score, so each search starts afresh from its best ones."""
    policies = [_with_quoted_heads(state["best"]) for state in searches["policy"]]
    searches["policy"] = [_search_from(rules) for rules in policies]
    searches["reward"] = [_search_from(state["best"]) for state in searches["reward"]]


def _with_quoted_heads(policy: dict[str, float]) -> dict[str, float]:
    """An action of the data with a name such as `@goal` was written like lfir's own heads."""
    return {re.sub(r"^@\w+", r"`\g<0>`", text): weight for text, weight in policy.items()}


def _search_from(rules: dict[str, float]) -> Document:
    return {
        "current": dict(rules),
        "best": rules,
        "spreads": [[[], math.inf], [[], math.inf]],
        "scored": 0,
        "counters": {"best_score": -math.inf, "idle": 0, "hopeless": 0, "since_sampled": 0},
    } | {name: [] for name in ("elites", "origins", "archive", "barred", "concepts")}
