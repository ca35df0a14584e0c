"""Checkpoints hold tensors and plain data only, and are replaced in one step."""

import io
import logging
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from lfir import storage
from lfir.data.task import Task
from lfir.errors import InputError
from lfir.files import replacing
from lfir.generator.generator import Generator
from lfir.generator.weights import read_weights
from lfir.migrations import has_fingerprint, upgrade_checkpoint
from lfir.training.evaluation import how_to_read_as_before
from lfir.training.stored_run import StoredRun

_log = logging.getLogger(__name__)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the target and renames, so that a killed run never leaves half a file.

    Attributes:
        fault: Why the latest checkpoint could not be written. The fit goes on without it.
    """

    fault: InputError | None = None

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        # Before a SLURM requeue, Lightning saves in mid-round under this name, and would later
        # load that file over the final rules. A requeued job resumes from the last whole round.
        if Path(path).name.startswith("hpc_ckpt_"):
            return
        try:
            write(checkpoint, Path(path))
            self.fault = None
        except InputError as error:
            if not self.fault:
                _log.warning(f"{error} The fit goes on without this checkpoint.")
            self.fault = error

    def remove_checkpoint(self, path: Any) -> None:
        if not self.fault:  # Otherwise nothing has taken its place.
            super().remove_checkpoint(path)


def write(checkpoint: dict[str, Any], path: Path) -> None:
    """Serialises in memory, since `torch.save` reports a full disk as an internal error."""
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    with replacing(path) as partial:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(buffer.getbuffer())


def read(path: Path) -> dict[str, Any]:
    """A checkpoint, or the last one of a run folder, in today's format."""
    path = path / storage.CHECKPOINT if path.is_dir() else path
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        upgrade_checkpoint(checkpoint, path)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Name a run's {storage.CHECKPOINT}.") from error
    except (
        OSError,
        RuntimeError,
        EOFError,
        LookupError,
        TypeError,
        pickle.UnpicklingError,
    ) as error:
        raise InputError(f"{path} is not an lfir checkpoint. Name one that fit wrote.") from error
    return checkpoint


def load_pretrained(generator: Generator, source: Path) -> bool:
    """From an archive of weights, a checkpoint, or a run folder. Says if they were ever trained."""
    source = weights if (weights := StoredRun(source).weights).exists() else source
    if source.suffix == ".npz":
        _load(generator, read_weights(source))
        return True
    checkpoint = read(source)
    load_generator(generator, checkpoint)
    return not checkpoint["lfir"].get("initial")


def load_generator(generator: Generator, checkpoint: dict[str, Any]) -> None:
    """Give a generator the weights that a checkpoint holds for it."""
    weights = {
        name.removeprefix("generator."): weight
        for name, weight in checkpoint["state_dict"].items()
        if name.startswith("generator.")
    }
    _load(generator, weights)


def _load(generator: Generator, weights: dict[str, torch.Tensor]) -> None:
    try:
        generator.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            "The checkpoint's generator has other parts or sizes. Use the backbone of its run."
        ) from error


def check_reader(learner: torch.nn.Module, checkpoint: dict[str, Any]) -> None:
    """Refuse a checkpoint whose reader of people, or lack of one, is not the learner's."""
    ours, theirs = (
        {name: x.shape for name, x in weights.items() if name.startswith("personal.")}
        for weights in (learner.state_dict(), checkpoint["state_dict"])
    )
    if ours != theirs:
        raise InputError(
            "The checkpoint has another --model.people_reader, or none. Use the settings of its "
            "run, or start a new run; --model.rules reuses its rules."
        )


def check_resumable(stored: dict[str, Any], task: Task, source: str | Path) -> None:
    """Refuse data on which a checkpoint's search would mean nothing."""
    if "search" not in stored:
        raise InputError(f"{source} holds a generator but no fit. Pass it as --model.pretrained.")
    model = storage.from_json(stored["model"], source)
    lost = [x for x in model.schema.signature.names if x not in task.schema.signature.names]
    if lost or not has_fingerprint(task, stored["fingerprint"]):
        change = f"{lost[0]!r} is gone" if lost else "the values, rows or split have changed"
        raise InputError(
            f"{source} was fitted on other steps: {change}. {how_to_read_as_before(model, task)} "
            "In a new run, --model.pretrained reuses its generator and --model.rules its rules."
        )
