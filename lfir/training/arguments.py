"""Constructor arguments as plain data for checkpoints and configs, and objects from that data."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from lfir.configuration import imported_class
from lfir.generator import (
    AstReader,
    Decoder,
    GatedReader,
    PathDecoder,
    TrajectoryReader,
    TreeAstReader,
)
from lfir.generator.contracts import Part
from lfir.generator.generator import Generator
from lfir.irl.adversarial import Adversarial
from lfir.irl.objectives import Likelihood
from lfir.logic.states import States
from lfir.logic.vocabulary import Vocabulary
from lfir.search.settings import SearchSettings
from lfir.search.vocabularies import vocabulary_from
from lfir.training import checkpoints
from lfir.training.stored_run import BACKBONE

DEFAULT_PARTS: dict[str, Any] = {
    "trajectory_reader": GatedReader,
    "ast_reader": TreeAstReader,
    "decoder": PathDecoder,
    "objective": Likelihood,
}
"""The learner's swappable parts, which a config names by `class_path`."""
FILE_ARGUMENTS = (
    *("path", "test_path", "root", "transitions", "cache_dir", "rules", "pretrained"),
    *("domain", "problems", "plans", "kinds"),
)
"""Saved as absolute paths, so that a run's config works from any folder."""
_BASES = (TrajectoryReader, AstReader, Decoder, Likelihood, Adversarial)
_SIMPLE = str | int | float | list | tuple | dict | Path | np.generic | None


def plain(value: Any) -> Any:
    """Numbers, strings, lists and dicts, which `torch.load(weights_only=True)` and YAML accept."""

    def convert(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, nn.Module | Likelihood):
            return describe(item)
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        return str(item)

    return json.loads(json.dumps(value, default=convert))


def class_path(kind: type) -> str:
    """How a config names a class."""
    return f"{kind.__module__}.{kind.__name__}"


def describe(part: object) -> dict[str, Any]:
    """A part's `class_path`, and those of its arguments that are plain data.

    A backbone records its arguments. An objective keeps each in the attribute of its name.
    """
    kind = type(part)
    parameters = inspect.signature(kind).parameters
    if isinstance(part, Part):
        found = {name: parameter.default for name, parameter in parameters.items()} | part.init_args
    else:
        found = {name: value for name, value in vars(part).items() if name in parameters}
    arguments = {name: value for name, value in found.items() if isinstance(value, _SIMPLE)}
    return {"class_path": class_path(kind), "init_args": plain(arguments)}


def is_default_backbone(parts: Mapping[str, Any]) -> bool:
    """Whether the generator's three parts have the default classes and arguments."""

    def is_default(part: Any, kind: type) -> bool:
        usual = inspect.signature(kind).parameters
        given = part.init_args.items()
        return type(part) is kind and all(usual[name].default == x for name, x in given)

    return all(is_default(parts[name], DEFAULT_PARTS[name]) for name in BACKBONE)


def build_part(name: str, description: Mapping[str, Any] | None) -> Any:
    """The part that `describe` or a config describes. Its class must be imported already."""
    if description is None:
        return DEFAULT_PARTS[name]()
    kind = imported_class(name, description["class_path"], _BASES)
    return kind(**description.get("init_args", {}))


def build_arguments(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for `RuleLearner`: the given ones, and objects for the stored ones."""
    parts = {
        name: build_part(name, stored.get(name)) for name in DEFAULT_PARTS if name not in given
    }
    if stored.get("people_reader") and "people_reader" not in given:
        parts["people_reader"] = build_part("people_reader", stored["people_reader"])
    search = SearchSettings(**stored.get("search") or {})
    return {**stored, **parts, "search": search, **given}


def stored_generator(run_dir: Path, states: States) -> tuple[Generator, Vocabulary]:
    """A run's trained generator, and its vocabulary for some steps."""
    checkpoint = checkpoints.read(run_dir)
    stored = checkpoint["hyper_parameters"]
    generator = Generator(*(build_part(name, stored.get(name)) for name in BACKBONE))
    checkpoints.load_generator(generator, checkpoint)
    return generator, vocabulary_from(checkpoint["lfir"]["vocabulary"], states)
