"""Whole runs, from checking the input to filling the folder; and a stored run's test."""

import errno
import logging
import math
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from lfir import storage
from lfir.configuration import read_config
from lfir.data.task import Task
from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.generated.module import GeneratedData
from lfir.errors import InputError
from lfir.files import unwritable
from lfir.generator.weights import save_weights
from lfir.migrations import has_fingerprint
from lfir.model import Model
from lfir.report.wording import known_before_sentence
from lfir.search.findings import Conclusion
from lfir.training import checkpoints
from lfir.training.evaluation import check_rules
from lfir.training.folder import RunFolder
from lfir.training.metrics import measure
from lfir.training.module import RuleLearner
from lfir.training.pretraining import Pretrainer
from lfir.training.splits import StoredSplit
from lfir.training.stored_run import StoredRun
from lfir.training.tracking import tracked, upload_rules
from lfir.training.trainer import write_faults

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
_MOST_SHOWN = 12
_log = logging.getLogger(__name__)


def run_fit(
    trainer: Trainer,
    module: RuleLearner,
    data: DemonstrationData,
    folder: RunFolder | None,
    config: str,
    checkpoint: Path | None = None,
    show: Callable[[Conclusion], None] = lambda conclusion: None,
) -> tuple[Conclusion, InputError | None]:
    """Fit, test and fill the folder. Nothing is written until the input has passed every check.

    Args:
        trainer: From `build_trainer`.
        module: The learner.
        data: The demonstrations.
        folder: Without one, nothing is written.
        config: The text of the run's `config.yaml`.
        checkpoint: One to resume from.
        show: Is given the result before anything large is written.

    Returns:
        The result; and the error, if some of it could not be written.
    """
    module.name_objects(data)
    if checkpoint:
        stored = storage.from_json(checkpoints.read(checkpoint)["lfir"]["model"], checkpoint)
        data.name_objects(stored.schema.signature.objects)
        _check_resume(checkpoint, module, data.task, config)
        module.pretrained = None
    module.prepare(data.task, checked=bool(checkpoint))
    own = folder if trainer.is_global_zero else None
    if trainer.is_global_zero and data.task.known_before:
        print(known_before_sentence(data.task.known_before, _MOST_SHOWN), file=sys.stderr)
    with _orderly_stop(own), _begun(own, trainer, config):
        if own and module.split:
            module.split.save(StoredRun(own.path).split)
        with folder.passed_on() if folder else nullcontext():
            trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
        trainer.test(module, datamodule=data, verbose=False)
        conclusion = module.choose_rules()
        if not own:
            return conclusion, None
        model = conclusion.model
        faults = _attempt(own, partial(own.write_rules, model))
        uploads = [] if faults else [partial(upload_rules, trainer, own.path, model, data.task)]
        try:
            faults += _attempt(own, partial(show, conclusion))
        finally:  # A reader such as `head` may have closed the console.
            faults += _attempt(
                own,
                partial(own.write_report, conclusion, data.task, module.request),
                partial(own.update_checkpoint, model),
                partial(data.export, own.path),
                *uploads,
            )
    return conclusion, next(iter([*faults, *write_faults(trainer)]), None)


def _attempt(folder: RunFolder, *writes: Callable[[], None]) -> list[InputError]:
    """Try each in turn, since the disk may have room for the next. Returns what went wrong."""
    faults = []
    for write in writes:
        try:
            with _orderly_disk(folder):
                write()
        except InputError as error:
            faults.append(error)
    return faults


def run_pretraining(
    trainer: Trainer,
    module: Pretrainer,
    data: GeneratedData,
    folder: RunFolder,
    config: str,
    checkpoint: Path | None = None,
    then: Callable[[], None] = lambda: None,
) -> None:
    """Pretrain, and leave the generator's weights in the folder. Most arguments are `run_fit`'s.

    The first process calls `then` afterwards, while the loggers are still open.
    """
    own = folder if trainer.is_global_zero else None
    with _orderly_stop(own, "pretrain"), _begun(own, trainer, config):
        if trainer.max_epochs != 0:
            with folder.passed_on():
                trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
        if own:
            save_weights(module.generator, StoredRun(own.path).weights)
            then()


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


def _begun(folder: RunFolder | None, trainer: Trainer, config: str) -> AbstractContextManager[None]:
    if not folder:
        return nullcontext()
    folder.claim(config)
    return tracked(trainer, StoredRun(folder.path), config)


@contextmanager
def _orderly_stop(folder: RunFolder | None, command: str = "fit") -> Iterator[None]:
    """Ends a fit that is cut short with one line and a failing status."""

    def say(cause: str) -> None:
        if folder:
            advice = f"To go on: lfir {command} --ckpt_path {StoredRun(folder.path).checkpoint}"
            _log.warning(f"Stopped by {cause} before the run was complete. {advice}")

    try:
        with _orderly_disk(folder):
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


@contextmanager
def _orderly_disk(folder: RunFolder | None) -> Iterator[None]:
    """A logger or the console may meet a full disk. lfir's own writes raise `InputError`."""
    try:
        yield
    except OSError as error:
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
    module.name_objects(data)
    check_rules(module.model, data.task)
    module.split = stored_split(source, data.task, module.model)
    evaluate = trainer.validate if command == "validate" else trainer.test
    figures = evaluate(module, datamodule=data, verbose=False)[0]
    split = "validation" if command == "validate" else "test"
    if data.evaluated.part(split) is None:
        raise InputError(
            f"The data has none of this run's {split} steps. Use the data of the fit, or fit again "
            f"with --data.{split} 0.15."
        )
    return figures


def stored_split(source: Path, task: Task, model: Model) -> StoredSplit:
    """The split of the fit that made a run's folder or checkpoint."""
    run = StoredRun.of(source) if source.suffix == ".ckpt" else StoredRun(source)
    checkpoint = source if source.suffix == ".ckpt" else run.checkpoint
    if source.suffix == ".ckpt":
        if found := StoredSplit.near(source, checkpoints.read(source)["lfir"]["fingerprint"]):
            return found
    elif run.split.exists():
        return StoredSplit.read(run.split)
    if not _unchanged(task, model, checkpoint):
        raise InputError(
            f"{source} was fitted on other steps, and has no {run.split.name} to say which were "
            "held out. Use the data of the fit, or fit again."
        )
    return StoredSplit.of(task)


def _unchanged(task: Task, model: Model, checkpoint: Path) -> bool:
    """By the checkpoint's fingerprint; for a run that kept no checkpoint, by its test figure."""
    if checkpoint.exists():
        return has_fingerprint(task, checkpoints.read(checkpoint)["lfir"]["fingerprint"])
    test = task.part("test")
    if test is None or "test/log_loss" not in model.metrics:
        return False
    loss = measure(model, test, ranking=False)["log_loss"]
    return math.isclose(loss, model.metrics["test/log_loss"], rel_tol=1e-6)
