"""Checkpoints hold tensors and plain data only, and are replaced in one step."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from lfir import storage
from lfir.data.demonstrations import Demonstrations
from lfir.errors import InputError
from lfir.files import replacing
from lfir.generator.generator import Generator


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the target and renames, so that a killed run never leaves half a file."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            torch.save(checkpoint, partial)


def read(path: Path) -> dict[str, Any]:
    """A checkpoint, or the last one of a run folder."""
    path = path / storage.CHECKPOINT if path.is_dir() else path
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["lfir"]["format_version"]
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
    storage.check_format(version, path)
    return checkpoint


def load_generator(generator: Generator, checkpoint: dict[str, Any]) -> None:
    weights = {k.removeprefix("generator."): v for k, v in checkpoint["state_dict"].items()}
    try:
        generator.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            "The checkpoint's generator has other parts or sizes. Use the backbone of its run."
        ) from error


def fingerprint(train: Demonstrations) -> str:
    """Changes when the training decisions do, which makes a stored search meaningless."""
    parts = [train.episode, *(decision.chosen for decision in train.decisions)]
    return hashlib.sha256(b"".join(part.astype("<i8").tobytes() for part in parts)).hexdigest()
