"""Builds a fit from keyword arguments instead of a config."""

import inspect
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml
from lightning.pytorch import Callback, LightningModule, Trainer

from lfir.datamodules import EventsData, TableData, TrajectoriesData
from lfir.datamodules.table.source import with_column_names
from lfir.errors import InputError, nearest
from lfir.irl.objectives import Likelihood
from lfir.migrations import FORMAT
from lfir.model import Model
from lfir.search.settings import SearchSettings
from lfir.training import checkpoints
from lfir.training.arguments import FILE_ARGUMENTS, describe, plain
from lfir.training.callbacks import Progress
from lfir.training.folder import RunFolder
from lfir.training.module import RuleLearner
from lfir.training.options import as_declared
from lfir.training.run import run_fit
from lfir.training.stored_run import BACKBONE
from lfir.training.suggestions import suggest
from lfir.training.tracking import TrackRules
from lfir.training.trainer import TRAINER_DEFAULTS, build_trainer, quiet_lightning

_AGENTS_L2 = 1e-6  # As in configs/trajectories.yaml.


class _SaveInitialWeights(Callback):
    """Keeps the weights of parts that the caller built, which no seed could bring back."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        about = {"format_version": FORMAT, "initial": True}
        checkpoints.write({"lfir": about, "state_dict": pl_module.state_dict()}, self.path)


def fit_table(
    options: dict[str, Any], run_dir: str | Path | None, seed: int
) -> tuple[Model, list[str]]:
    """The model, and notes on the table and the result. `lfir.fit` documents the arguments."""
    options = with_column_names(options)
    seed = as_declared("seed", seed, int)
    run_dir = as_declared("run_dir", run_dir, str | None)
    data_class = _data_class(options)
    if data_class is TrajectoriesData:
        given = {name: value for name, value in options.items() if value is not None}
        options = {"people": "same"} | ({} if "objective" in given else {"l2": _AGENTS_L2}) | given
    epochs = options.pop("max_epochs", TRAINER_DEFAULTS["max_epochs"])
    limits = TRAINER_DEFAULTS | {"max_epochs": as_declared("max_epochs", epochs, int | None)}
    data, learner = _sorted_options(options, data_class)
    folder = RunFolder(Path(run_dir)) if run_dir else None
    with torch.random.fork_rng([]), quiet_lightning():
        torch.manual_seed(seed % (1 << 64))
        source = data_class(**data)
        module = RuleLearner(**learner)
        settings = dict(module.hparams)
        callbacks: list[Callback] = [TrackRules(), Progress(quiet=True)]
        if folder and (parts := [learner[name] for name in BACKBONE if learner.get(name)]):
            _warn_of_lost_arguments(parts)
            if not settings["pretrained"]:
                settings["pretrained"] = folder.path / "initial.ckpt"
                callbacks.append(_SaveInitialWeights(settings["pretrained"]))
        config = _config(seed, limits, settings, data, data_class)
        if folder:
            folder.check(config, first_process=True)
        trainer = build_trainer(limits | {"callbacks": callbacks}, folder.path if folder else None)
        conclusion, fault = run_fit(trainer, module, source, folder, config)
    hook = partial(suggest, module.generator.cpu(), source.task.vocabulary)
    notes = [*source.task.notes, *conclusion.notes, *conclusion.verdict[1:]]
    if fault:
        notes.append(f"{fault} The model is returned whole: keep it with model.save(path).")
    return replace(conclusion.model, suggest=hook), notes


def _data_class(options: dict[str, Any]) -> type:
    episode, action, event = (options.get(x) is not None for x in ("episode", "action", "event"))
    if not (episode or action or event or isinstance(options["path"], pd.DataFrame)):
        return TrajectoriesData
    if not (episode and (action or event)):
        raise InputError("lfir.fit needs episode= and action=, or for an event log event=.")
    return EventsData if event else TableData


def _sorted_options(
    options: dict[str, Any], data_class: type
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of the DataModule and of the learner, as their signatures claim them."""
    owners = (data_class, SearchSettings, Likelihood, RuleLearner)
    signatures = [inspect.signature(owner, eval_str=True).parameters for owner in owners]
    known = [name for parameters in signatures for name in parameters]
    for name in options:
        if name not in known:
            raise InputError(f"lfir.fit has no option {name!r}. {nearest(name, known)}")
    data, search, objective, learner = (
        {
            k: as_declared(k, v, parameters[k].annotation)
            for k, v in options.items()
            if k in parameters
        }
        for parameters in signatures
    )
    for name, kind, own in (
        ("search", SearchSettings, search),
        ("objective", Likelihood, objective),
    ):
        if own and learner.get(name):
            raise InputError(f"lfir.fit got both {name}= and {next(iter(own))}=. Pass only one.")
        learner[name] = learner.get(name) or kind(**own)
    return data, learner


def _warn_of_lost_arguments(parts: list[Any]) -> None:
    for part in parts:
        kept = describe(part)["init_args"]
        if lost := [name for name in part.init_args if name not in kept]:
            warnings.warn(
                f"config.yaml lacks {', '.join(lost)} of {type(part).__name__}, since it holds "
                "only numbers, text and lists. Add it there before you repeat the run.",
                stacklevel=4,
            )


def _config(
    seed: int,
    limits: dict[str, Any],
    learner: dict[str, Any],
    data: dict[str, Any],
    data_class: type,
) -> str:
    """The same fit for the command line, which must be given files for frames and arrays."""

    def written(arguments: dict[str, Any]) -> dict[str, Any]:
        found = {}
        for name, value in arguments.items():
            in_memory = name == "path" and not isinstance(value, str | Path)
            in_memory |= callable(value) and name in data
            in_memory |= name == "env" and not isinstance(value, str | None)
            if not (in_memory or isinstance(value, pd.DataFrame | np.ndarray)):
                is_file = name in FILE_ARGUMENTS and isinstance(value, str | Path)
                found[name] = Path(value).absolute() if is_file else value
            elif name != "path":  # Left out, it would silently make this another fit.
                found[name] = f"(given in Python: pass --data.{name})"
        return found

    config = {
        "seed_everything": seed,
        "trainer": limits,
        "model": written(learner),
        "data": {
            "class_path": f"lfir.datamodules.{data_class.__name__}",
            "init_args": written(data),
        },
    }
    return yaml.safe_dump(plain(config), sort_keys=False)
