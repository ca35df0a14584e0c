"""Builds a fit from keyword arguments instead of a config."""

import inspect
import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning.pytorch import Trainer

from lfir.datamodules import TableData
from lfir.errors import InputError, nearest
from lfir.irl.objectives import Likelihood
from lfir.model import Model
from lfir.search.settings import SearchSettings
from lfir.training import run
from lfir.training.module import RuleLearner
from lfir.training.suggestions import suggest

_FILES = ("path", "transitions", "rules", "pretrained")
_LISTS = ("ignore", "categorical", "keep", "missing", "subgroups", "forbid")


def fit_table(
    options: dict[str, Any], run_dir: str | Path | None, seed: int
) -> tuple[Model, list[str]]:
    """The model, and notes on how the table was read."""
    options = {k: [v] if k in _LISTS and isinstance(v, str) else v for k, v in options.items()}
    if options.get("anchor_action") is not None:
        options["anchor_action"] = str(options["anchor_action"])
    limits = run.TRAINER_DEFAULTS | {"max_epochs": options.pop("max_epochs", run.MAX_EPOCHS)}
    owners = (TableData, SearchSettings, Likelihood, RuleLearner)
    accepted = [inspect.signature(owner).parameters for owner in owners]
    for name in options:
        if not any(name in some for some in accepted):
            known = [name for some in accepted for name in some]
            raise InputError(f"lfir.fit has no option {name!r}. {nearest(name, known)}")
    data, search, objective, learner = (
        {k: options[k] for k in options if k in some} for some in accepted
    )
    folder = run.choose_run_dir(run_dir, resuming=False) if run_dir else None
    with torch.random.fork_rng([]), run.quiet_lightning():
        torch.manual_seed(seed)
        source = TableData(**data)
        learner.setdefault("objective", Likelihood(**objective))
        learner.setdefault("search", SearchSettings(**search))
        module = RuleLearner(**learner)
        trainer = Trainer(**limits, **run.folder_options(folder))
        config = _config(data, module, learner, limits, seed)
        model = run.run_fit(trainer, module, source, folder, (yaml.safe_dump(config), config))
    hook = partial(suggest, module.generator.cpu(), source.task.vocabulary)
    return replace(model, suggest=hook), list(source.task.notes)


def _config(
    data: dict[str, Any],
    module: RuleLearner,
    learner: dict[str, Any],
    limits: dict[str, Any],
    seed: int,
) -> dict[str, Any]:
    """The same fit for the command line. A DataFrame or array has no place in it."""

    def plain(values: dict[str, Any]) -> dict[str, Any]:
        simple = str | int | float | list | tuple | dict | Path
        kept = {k: v for k, v in values.items() if isinstance(v, simple)}
        files = {k: Path(values[k]).absolute() for k in _FILES if k in kept}
        return json.loads(json.dumps(kept | files, default=str))

    def named(part: object, **init_args: Any) -> dict[str, Any]:
        return {
            "class_path": f"{type(part).__module__}.{type(part).__name__}",
            "init_args": init_args,
        }

    generator, request = module.generator, module.request
    parts = {
        name: named(getattr(generator, name))
        for name in ("trajectory_reader", "ast_reader", "decoder")
    }
    parts["objective"] = named(request.objective, l2=float(request.objective.l2))
    return {
        "seed_everything": seed,
        "trainer": limits,
        "model": parts | plain(learner | {"search": asdict(request.settings)}),
        "data": {"class_path": "lfir.datamodules.TableData", "init_args": plain(data)},
    }
