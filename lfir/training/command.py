"""The LightningCLI behind `lfir fit`, `validate` and `test`."""

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace, lazy_instance
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from lfir.datamodules.base import DemonstrationData
from lfir.errors import InputError
from lfir.generator import GatedReader, PathDecoder, TreeAstReader
from lfir.irl.objectives import Likelihood
from lfir.training.callbacks import Progress
from lfir.training.module import RuleLearner
from lfir.training.run import TRAINER_DEFAULTS, folder_options

_REFUSED = {
    "overfit_batches": "a batch is a batch for the generator, not data",
    "val_check_interval": "rules change only once per epoch",
    "use_distributed_sampler": "every process holds all steps",
    "limit_val_batches": "the validation steps are one batch; set --data.validation instead",
    "limit_test_batches": "the test steps are one batch; set --data.test instead",
    "limit_predict_batches": "predict reads the whole file",
    "barebones": "a fit needs its callbacks",
    "default_root_dir": "use --run_dir instead",
}
_COLUMNS = ("episode", "time", "action", "group", "terminal", "state", "later_column")
_PATHS = [f"data.init_args.{name}" for name in ("path", "root", "transitions", "cache_dir")]
_PATHS += ["model.rules", "model.pretrained"]


class Command(LightningCLI):
    """Parses the arguments and builds the objects. It runs and writes nothing."""

    model: RuleLearner
    datamodule: DemonstrationData

    def __init__(self, name: str, args: Sequence[str], run_dir: Path | None) -> None:
        self.run_dir = run_dir
        try:
            super().__init__(
                RuleLearner,
                DemonstrationData,
                subclass_mode_data=True,
                save_config_callback=None,
                seed_everything_default=0,
                trainer_defaults=TRAINER_DEFAULTS,
                auto_configure_optimizers=False,
                parser_kwargs={
                    "prog": f"lfir {name}",
                    "exit_on_error": False,
                    "description": _ABOUT,
                },
                args=list(_names_as_text(args)),
                run=False,
            )
        except InputError:
            raise
        except (argparse.ArgumentError, MisconfigurationException, TypeError, ValueError) as error:
            raise InputError(_short(error, name)) from error

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parts: dict[str, Any] = {"trajectory_reader": GatedReader, "ast_reader": TreeAstReader}
        parts |= {"decoder": PathDecoder, "objective": Likelihood}
        parser.set_defaults({f"model.{name}": lazy_instance(part) for name, part in parts.items()})

    def before_instantiate_classes(self) -> None:
        trainer = self.config["trainer"]
        for flag, reason in _REFUSED.items():
            if trainer[flag] or (trainer[flag] is not None and flag.startswith("limit")):
                raise InputError(f"--trainer.{flag} cannot apply: {reason}.")
        if re.search("(16|64)-true|^64$|transformer", str(trainer["precision"])):
            raise InputError("--trainer.precision must be 32-true, bf16-mixed or 16-mixed.")
        if re.search("spawn|fork|notebook|fsdp|deepspeed", str(trainer["strategy"]).lower()):
            raise InputError("--trainer.strategy must be auto or ddp: each process keeps a search.")
        for key in _PATHS:  # So that the saved config works from any folder.
            if isinstance(self.config.get(key), str):
                self.config[key] = str(Path(self.config[key]).absolute())
        text = self.parser.dump(self.config, skip_unset=False)
        self.saved = text, yaml.safe_load(text)
        for logger in _listed(trainer["logger"]):
            if (
                isinstance(logger, Namespace)
                and logger.get("init_args.save_dir") == "."
                and self.run_dir
            ):
                logger["init_args.save_dir"] = str(self.run_dir)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = vars(self.config_init["trainer"])
        own_checkpoints = any(isinstance(c, ModelCheckpoint) for c in _listed(given["callbacks"]))
        options = folder_options(self.run_dir, given["enable_checkpointing"] is not False)
        options["enable_checkpointing"] |= own_checkpoints
        options["callbacks"] += [Progress()] * (given["enable_progress_bar"] is not False)
        for key in ("callbacks", "plugins"):
            options[key] += _listed(given[key])
        if given["logger"] not in (None, True) and self.run_dir:
            options["logger"] = given["logger"]
        return Trainer(**given | options)


_ABOUT = (
    "Besides the options below: --run_dir DIR is the run's folder, and --ckpt_path FILE resumes "
    "from or evaluates a checkpoint. --config also takes the name of a bundled config."
)


def _names_as_text(args: Sequence[str]) -> Iterator[str]:
    """Hands column names over as JSON, since as a flag `Time [h]: x` would be read as a dict."""
    rest = iter(args)
    for arg in rest:
        flag, equals, value = arg.partition("=")
        if flag.removeprefix("--data.") not in _COLUMNS:
            yield arg
            continue
        name = value if equals else next(rest, "")
        if not name or (flag == "--data.action" and name.startswith("[") and name.endswith("]")):
            yield f"{flag}={name}"
        else:
            yield "--config=" + json.dumps(
                {"data": {"init_args": {flag.removeprefix("--data."): name}}}
            )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _short(error: BaseException, command: str) -> str:
    """jsonargparse's message, without its trace of the types that it tried."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, InputError):
            return str(cause)
        cause = cause.__cause__ or cause.__context__
    if absent := re.search(r"arguments are required: ([\w., ]+)", str(error)):
        if absent[1] == "data":
            return "No dataset. Pass one, as in: lfir fit --config sorting"
        flags = [f"--data.{name.rpartition('.')[2]}" for name in absent[1].split(", ")]
        return f"This config needs {', '.join(flags)}. Add what is missing."
    lines = [line.strip(" -") for line in str(error).splitlines()]
    noise = (
        "Does not validate",
        "Subtypes:",
        "Errors:",
        "Given value",
        "Expected a <class 'NoneType'>",
    )
    kept = " ".join(line for line in dict.fromkeys(lines) if line and not line.startswith(noise))
    kept = re.sub(r"init_args\.|Problem with given class_path \S+ |Parser key ", "", kept)
    return f"{kept[:400].rstrip('.!')}. Correct the config or flag; see lfir {command} --help."
