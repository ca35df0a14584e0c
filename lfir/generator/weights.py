"""A generator's weights as a NumPy archive, which holds numbers only and so runs no code."""

import io
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lfir.errors import InputError
from lfir.files import replacing
from lfir.generator.ast_readers import TreeAstReader
from lfir.generator.decoders import PathDecoder
from lfir.generator.generator import Generator
from lfir.generator.trajectory_readers import GatedReader

SHIPPED = Path(__file__).with_name("default.npz")
"""The default backbone after `lfir pretrain --config pretrain`."""


@cache
def shipped() -> Generator:
    """The default backbone with those weights, for sampling. It has seen no user's data."""
    with torch.random.fork_rng([]):
        generator = Generator(GatedReader(), TreeAstReader(), PathDecoder())
    generator.load_state_dict(read_weights(SHIPPED))
    return generator.eval()


def save_weights(generator: Generator, path: Path) -> None:
    buffer = io.BytesIO()
    arrays = {name: value.cpu().numpy() for name, value in generator.state_dict().items()}
    np.savez_compressed(buffer, **arrays)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return {name: torch.from_numpy(arrays[name]) for name in arrays}
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}. Name one that lfir pretrain wrote.") from error
