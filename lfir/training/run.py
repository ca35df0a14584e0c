"""Whole runs, from checking the input to filling the folder; and a stored run's test."""

import errno
import logging
import math
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from lfir import storage
from lfir.configuration import read_config
from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.generated import GeneratedData
from lfir.discovery.findings import Conclusion
from lfir.errors import InputError
from lfir.files import unwritable, write_text
from lfir.generator.weights import save_weights
from lfir.model import Model
from lfir.stored_run import StoredRun
from lfir.training import checkpoints
from lfir.training.callbacks import upload_rules, wandb_loggers
from lfir.training.evaluation import check_rules
from lfir.training.folder import RunFolder
from lfir.training.metrics import measure
from lfir.training.module import RuleLearner
from lfir.training.pretraining import Pretrainer
from lfir.training.splits import StoredSplit

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
_log = logging.getLogger(__name__)


def run_fit(
    trainer: Trainer,
    module: RuleLearner,
    data: DemonstrationData,
    folder: RunFolder | None,
    config: str,
    checkpoint: Path | None = None,
) -> Conclusion:
    """Fit, test and fill the folder. Nothing is written until the input has passed every check.

    Args:
        trainer: From `build_trainer`.
        module: The learner.
        data: The demonstrations.
        folder: Without one, nothing is written.
        config: The text of the run's `config.yaml`.
        checkpoint: One to resume from.
    """
    module.name_objects(data)
    if checkpoint:
        stored = storage.from_json(checkpoints.read(checkpoint)["lfir"]["model"], checkpoint)
        data.name_objects(stored.schema.signature.objects)
        _check_resume(checkpoint, module, data.task, config)
        module.pretrained = None
    module.prepare(data.task)
    own = folder if trainer.is_global_zero else None
    with _orderly_stop(own):
        if own:
            _begin(own, trainer, config)
            StoredSplit.of(data.task).save(StoredRun(own.path).split)
        with folder.passed_on() if folder else nullcontext():
            trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
        trainer.test(module, datamodule=data, verbose=False)
        conclusion = module.choose_rules()
        if own:
            own.fill(conclusion, data.task)
            data.export(own.path)
            upload_rules(trainer, own.path)
    return conclusion


def run_pretraining(
    trainer: Trainer,
    module: Pretrainer,
    data: GeneratedData,
    folder: RunFolder,
    config: str,
    checkpoint: Path | None = None,
) -> None:
    """Pretrain, and leave the generator's weights in the folder. The arguments are `run_fit`'s."""
    own = folder if trainer.is_global_zero else None
    with _orderly_stop(own, "pretrain"):
        if own:
            _begin(own, trainer, config)
        with folder.passed_on():
            trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
        if own:
            save_weights(module.generator, StoredRun(own.path).weights)
        for logger in wandb_loggers(trainer):
            logger.experiment.finish()


def _check_resume(checkpoint: Path, module: RuleLearner, task: Task, config: str) -> None:
    stored = checkpoints.read(checkpoint)
    checkpoints.load_generator(module.generator, stored)
    checkpoints.check_reader(module, stored)
    checkpoints.check_resumable(stored["lfir"], task, checkpoint)
    earlier = StoredRun.of(checkpoint).config
    for key in ("optimizer", "lr_scheduler") if earlier.exists() else ():
        if read_config(earlier).get(key) != yaml.safe_load(config).get(key):
            raise InputError(
                f"{checkpoint} holds the state of another --{key}. Resume with the run's own, or "
                "start a new run with --model.pretrained."
            )


def _begin(folder: RunFolder, trainer: Trainer, config: str) -> None:
    run = StoredRun(folder.path)
    folder.claim(config)
    for logger in trainer.loggers:
        logger.log_hyperparams(yaml.safe_load(config))
    for tracker in wandb_loggers(trainer):
        write_text(run.wandb_id, tracker.experiment.id)


@contextmanager
def _orderly_stop(folder: RunFolder | None, command: str = "fit") -> Iterator[None]:
    """Ends a fit that is cut short with one line and a failing status."""

    def say(cause: str) -> None:
        if folder:
            advice = f"To go on: lfir {command} --ckpt_path {StoredRun(folder.path).checkpoint}"
            _log.warning(f"Stopped by {cause} before the run was complete. {advice}")

    try:
        yield
    except SIGTERMException:  # Left alone, it would end the process with status 0.
        say("SIGTERM")
        raise SystemExit(128 + signal.SIGTERM) from None
    except (KeyboardInterrupt, SystemExit) as error:
        # Within the Trainer, Lightning turns Ctrl-C into an exit.
        if isinstance(error, SystemExit) and not isinstance(error.__context__, KeyboardInterrupt):
            raise
        say("Ctrl-C")
        raise KeyboardInterrupt from None
    except OSError as error:  # From a logger; lfir's own writes raise InputError.
        if not folder or error.errno not in _DISK_FAULTS:
            raise
        raise unwritable(error.filename or folder.path, error) from error


def run_evaluation(
    trainer: Trainer, module: RuleLearner, data: DemonstrationData, source: Path, command: str
) -> Mapping[str, float]:
    """`validate` or `test` the rules in `module.model`, on the split that their run had.

    Args:
        trainer: From `build_trainer`.
        module: A learner that has been given the run's rules.
        data: The demonstrations, which may have changed since.
        source: The run's folder or checkpoint.
        command: `validate` or `test`.
    """
    run = StoredRun.of(source) if source.suffix == ".ckpt" else StoredRun(source)
    checkpoint = source if source.suffix == ".ckpt" else run.checkpoint
    module.name_objects(data)
    check_rules(module.model, data.task)
    if run.split.exists():
        module.split = StoredSplit.read(run.split)
    elif not _unchanged(data.task, module.model, checkpoint):
        raise InputError(
            f"{source} was fitted on other steps, and has no {run.split.name} to say which were "
            "held out. Use the data of the fit, or fit again."
        )
    evaluate = trainer.validate if command == "validate" else trainer.test
    figures = evaluate(module, datamodule=data, verbose=False)[0]
    split = "validation" if command == "validate" else "test"
    if data.evaluated.part(split) is None:
        raise InputError(
            f"The data has none of this run's {split} steps. Use the data of the fit, or fit again "
            f"with --data.{split} 0.15."
        )
    return figures


def _unchanged(task: Task, model: Model, checkpoint: Path) -> bool:
    """By the checkpoint's fingerprint; for a run that kept no checkpoint, by its test figure."""
    if checkpoint.exists():
        return checkpoints.fitted_on(checkpoints.read(checkpoint)["lfir"], task)
    test = task.part("test")
    if test is None or "test/log_loss" not in model.metrics:
        return False
    loss = measure(model, test, ranking=False)["log_loss"]
    return math.isclose(loss, model.metrics["test/log_loss"], rel_tol=1e-6)
