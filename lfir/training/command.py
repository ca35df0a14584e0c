"""The LightningCLI behind `lfir fit`, `validate`, `test`, `pretrain` and `benchmark`."""

import argparse
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jsonargparse
import yaml
from jsonargparse import Namespace
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from lfir import datamodules
from lfir.configuration import init_args, read_config
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.generated.module import GeneratedData
from lfir.errors import InputError
from lfir.files import read_text
from lfir.migrations import upgraded_config
from lfir.training.arguments import DEFAULT_PARTS, FILE_ARGUMENTS, class_path
from lfir.training.callbacks import Progress
from lfir.training.module import RuleLearner
from lfir.training.pretraining import Pretrainer
from lfir.training.stored_run import StoredRun
from lfir.training.tracking import TrackRules
from lfir.training.trainer import TRAINER_DEFAULTS, build_trainer, listed

_ABOUT = (
    "Besides the options below: --run_dir DIR is the run's folder, and --ckpt_path FILE resumes "
    "from or evaluates a checkpoint. --config also takes the name of a bundled config, and --model "
    "the import path of a subclass of RuleLearner."
)
_ABOUT_BENCHMARK = (
    "Besides the options below, which set the pretraining: --run_dir DIR is the run's folder; "
    "--pretrained RUN scores those weights instead; --logs CONFIG ... adds the data of fits' "
    "configs; --tasks N is the number of tasks from each family (6); and --trees N ... are the "
    "numbers of trees to score (10 100 1000)."
)
_REFUSED = {
    "overfit_batches": "the training batches are drawn anew in every round",
    "val_check_interval": "rules change only once per epoch",
    "limit_val_batches": "the validation steps are one batch; set --data.validation instead",
    "limit_test_batches": "the test steps are one batch; set --data.test instead",
    "limit_predict_batches": "predict reads the whole file",
    "barebones": "a fit needs its callbacks",
    "default_root_dir": "use --run_dir instead",
}
_COLUMNS = (
    *("episode", "time", "action", "group", "terminal", "state", "later_column"),
    *("weight", "alternative", "event"),
)


class _Parser(LightningArgumentParser):
    """Reads configs of any release, and as UTF-8 rather than in the locale's encoding."""

    def parse_path(self, path: Any, *args: Any, **kwargs: Any) -> Namespace:
        text = read_text(path)
        written = jsonargparse.get_loader("yaml")(text)
        if isinstance(written, dict) and (upgraded := upgraded_config(written)) != written:
            text = yaml.safe_dump(upgraded, sort_keys=False)
        with jsonargparse.Path(path).relative_path_context():
            return self.parse_string(text, Path(path).name, *args, **kwargs)


class Command(LightningCLI):
    """Parses the arguments and builds the objects. It runs and writes nothing.

    Args:
        name: The command, for its help and its errors.
        args: Configs, each as `--config=FILE`, and flags.
        run_dir: Where the Trainer is to log and save, if anywhere.
    """

    model: Any
    datamodule: Any
    config_text: str

    def __init__(self, name: str, args: Sequence[str], run_dir: Path | None) -> None:
        self.run_dir = run_dir
        self.pretraining = name in ("pretrain", "benchmark")
        datamodules.import_all()
        try:
            super().__init__(
                Pretrainer if self.pretraining else RuleLearner,
                GeneratedData if self.pretraining else DemonstrationData,
                subclass_mode_model=not self.pretraining and _names_a_learner(args),
                subclass_mode_data=True,
                save_config_callback=None,
                seed_everything_default=0,
                trainer_defaults=TRAINER_DEFAULTS,
                load_from_checkpoint_support=False,  # RuleLearner has its own.
                parser_class=_Parser,
                parser_kwargs={
                    "prog": f"lfir {name}",
                    "exit_on_error": False,
                    "description": _ABOUT_BENCHMARK if name == "benchmark" else _ABOUT,
                },
                args=list(_names_as_text(args)),
                run=False,
            )
        except InputError:
            raise
        except (argparse.ArgumentError, MisconfigurationException, TypeError, ValueError) as error:
            raise InputError(_short(error, name)) from error

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        # Not `lazy_instance`, which reads the source of every frame on the stack.
        parts = {name: {"class_path": class_path(part)} for name, part in DEFAULT_PARTS.items()}
        if self.pretraining:
            del parts["objective"]
        if self.subclass_mode_model:
            parser.set_defaults(model={"class_path": "lfir.RuleLearner", "init_args": parts})
        else:
            parser.set_defaults({f"model.{name}": part for name, part in parts.items()})

    def before_instantiate_classes(self) -> None:
        _check_trainer(self.config["trainer"], {} if self.pretraining else _REFUSED)
        learner = self.config["model.init_args" if self.subclass_mode_model else "model"]
        for section in (learner, self.config.get("data.init_args", {})):
            for name in FILE_ARGUMENTS:
                if isinstance(section.get(name), str):
                    section[name] = str(Path(section[name]).absolute())
        if self.config.get("lr_scheduler") and not self.config.get("optimizer"):
            # Lightning would silently drop a scheduler that comes without an optimiser.
            rate = Namespace(lr=learner.get("learning_rate", 3e-3))
            adam = Namespace(class_path="torch.optim.Adam", init_args=rate)
            self.config["optimizer"] = self.parser.parse_object(
                Namespace(optimizer=adam), self.config
            )["optimizer"]
        self.config_text = self.parser.dump(self.config, skip_unset=False)
        for logger in listed(self.config["trainer.logger"]):
            if isinstance(logger, Namespace) and self.run_dir:
                _attach_to_run(logger, StoredRun(self.run_dir))

    def after_instantiate_classes(self) -> None:
        # The config knows a part's arguments even where the part does not keep them.
        learner = init_args(yaml.safe_load(self.config_text)["model"])
        parts = (*DEFAULT_PARTS, "people_reader")
        self.model.save_hyperparameters({k: learner[k] for k in parts if learner.get(k)})

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = dict(vars(self.config_init["trainer"]))
        own: list[Callback] = [] if self.pretraining else [TrackRules()]
        if given["enable_progress_bar"] is not False:
            own.append(TQDMProgressBar(refresh_rate=50) if self.pretraining else Progress())
        return build_trainer(given | {"callbacks": own + listed(given["callbacks"])}, self.run_dir)


def _check_trainer(trainer: Namespace, refused: Mapping[str, str]) -> None:
    for flag, reason in refused.items():
        if trainer[flag] or (trainer[flag] is not None and flag.startswith("limit")):
            raise InputError(f"--trainer.{flag} cannot apply: {reason}.")
    if re.search("(16|64)-true|^64$|transformer", str(trainer["precision"])):
        raise InputError("--trainer.precision must be 32-true, bf16-mixed or 16-mixed.")
    if re.search("spawn|fork|notebook|fsdp|deepspeed", str(trainer["strategy"]).lower()):
        raise InputError("--trainer.strategy must be auto or ddp: each process keeps a search.")


def _attach_to_run(logger: Namespace, run: StoredRun) -> None:
    """Let a logger write within the run folder, and go on with the folder's W&B run."""
    settings = logger.get("init_args", {})
    if settings.get("save_dir") == ".":
        settings["save_dir"] = str(run.folder)
    if logger["class_path"].endswith("WandbLogger") and run.wandb_id.exists():
        settings["id"] = settings.get("id") or read_text(run.wandb_id).strip()


def _names_a_learner(args: Sequence[str]) -> bool:
    """Whether the model's class is named. If not, its options stay flat, in the help as well."""
    named = False
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        flag, equals, value = arg.partition("=")
        value = value if equals else following
        if flag in ("--config", "--model") and os.path.isfile(value):
            config = read_config(Path(value))
            section = config.get("model") if flag == "--config" else config
            named |= isinstance(section, dict) and "class_path" in section
        elif flag == "--model":
            named |= "class_path" in value or bool(re.fullmatch(r"[\w.]+", value))
        else:
            named |= flag.startswith(("--model.class_path", "--model.init_args", "--model.help"))
    return named


def _names_as_text(args: Sequence[str]) -> Iterator[str]:
    """Hands column names over as JSON, since as a flag `Time [h]: x` would be read as a dict."""
    rest = iter(args)
    for arg in rest:
        flag, equals, value = arg.partition("=")
        option = flag.removeprefix("--data.")
        if not flag.startswith("--data.") or option not in _COLUMNS:
            yield arg
            continue
        name = value if equals else next(rest, "")
        if not name or (option == "action" and name.startswith("[") and name.endswith("]")):
            yield f"{flag}={name}"
        else:
            yield "--config=" + json.dumps({"data": {"init_args": {option: name}}})


def _short(error: BaseException, command: str) -> str:
    """jsonargparse's message, without its trace of the types that it tried."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, InputError):
            return str(cause)
        cause = cause.__cause__ or cause.__context__
    if absent := re.search(r"arguments are required: ([\w., ]+)", str(error)):
        if absent[1] == "data":
            example = "pretrain" if command == "pretrain" else "sorting"
            return f"No dataset. Pass one, as in: lfir {command} --config {example}"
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
