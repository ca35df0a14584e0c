"""Checks that a swappable part keeps the contract of its base class."""

import warnings

import torch
from torch import Tensor

from lfir.errors import InputError
from lfir.generator.contracts import AstReader, Cache, Decoder, Part, TrajectoryReader
from lfir.generator.probing import NODES, ROWS, Inputs, Probe

# Outputs agree if they differ by less than this share of the largest one.
_TOLERANCE = 1e-4
_CAUSAL_TOKENS = 40
_CAUSAL_CUTS = (1, 2, 7, 16, 33, 39)


def check_backbone(part: TrajectoryReader | AstReader | Decoder) -> None:
    """Test a reader or decoder on random inputs. A copy of it runs, on the CPU.

    The output must be finite and have the right shape, and must depend neither on other rows of
    the batch nor on padding. Gradients must reach the inputs and every trainable parameter. In an
    AST reader or decoder, no node may see a later one, and reading one node at a time with the
    cache must equal reading all at once.

    Raises:
        InputError: At the first fault, with what was expected and what was found.
    """
    roles = [role for role in (TrajectoryReader, AstReader, Decoder) if isinstance(part, role)]
    if not roles:
        raise InputError(f"Expected a TrajectoryReader, AstReader or Decoder, but found {part!r}.")
    probe = Probe(part, roles[0])
    inputs = Inputs.draw(part.width)
    with torch.no_grad():
        if not probe(inputs).isfinite().all():
            raise InputError(f"{probe.name} must return finite values, but returned NaN or inf.")
        _check_rows(probe, inputs)
        _check_padding(probe, inputs)
        if probe.role is not TrajectoryReader:
            _check_later_nodes(probe, inputs)
            _check_cache(probe, inputs)
            probe.part.train()  # Batch statistics, for one, look ahead in training alone.
            _check_later_nodes(probe, inputs)
    _check_gradients(probe, inputs)


@torch.no_grad()
def check_causal(reader: TrajectoryReader) -> None:
    """Test that a reader's output at a token depends on that token and earlier ones alone.

    A copy of it runs, on the CPU and in eval mode.

    Raises:
        InputError: If an output changes with later tokens or with the length of the sequence.
    """
    probe = Probe(reader, TrajectoryReader)
    inputs = Inputs.draw(reader.width, _CAUSAL_TOKENS)
    other = Inputs.draw(reader.width, _CAUSAL_TOKENS, seed=1)
    _check_rows(probe, inputs)  # Another row may hold later steps of the same person.
    whole = probe(inputs)
    for cut in _CAUSAL_CUTS:
        real = inputs.mask[:, :cut]
        changes = {
            "later tokens": inputs._replace(tokens=_spliced(inputs.tokens, other.tokens, cut)),
            "the length of the sequence": inputs.first_tokens(cut),
        }
        for cause, changed in changes.items():
            if gap := _gap(whole[:, :cut][real], probe(changed)[:, :cut][real]):
                raise InputError(
                    f"{probe.name} is not causal: its output for the first {cut} token(s) must "
                    f"not depend on {cause}, but changed by {gap:.2g}. Use GruReader, or "
                    "GatedReader or TransformerReader with causal set to true."
                )


@torch.no_grad()
def check_essentials(part: Part, role: type[Part]) -> None:
    """What every fit demands of an AST reader or decoder: the shape, and no sight of later nodes.

    A part that cannot run here, such as one with a kernel for GPUs only, may still be sound. It
    gets a warning.
    """
    try:
        _check_later_nodes(Probe(part, role), Inputs.draw(part.width))
    except InputError:
        raise
    except Exception as error:
        message = f"{type(part).__name__} is unchecked: a copy of it failed on the CPU ({error!r})."
        warnings.warn(message, stacklevel=2)


def _gap(expected: Tensor, found: Tensor, noise: float = 0.0) -> float:
    """The largest difference; 0 if rounding or `noise` explains it."""
    gap = float((expected - found).abs().max())
    return gap if gap > _TOLERANCE * float(expected.abs().max()) + noise else 0.0


def _spliced(early: Tensor, late: Tensor, cut: int) -> Tensor:
    return torch.cat([early[:, :cut], late[:, cut:]], dim=1)


def _check_later_nodes(probe: Probe, inputs: Inputs) -> None:
    whole = probe(inputs)
    noise = 4 * _gap(whole, probe(inputs))  # Not 0 for a part with a random source of its own.
    other = Inputs.draw(probe.part.width, seed=1)
    chain = (torch.arange(NODES) - 1).expand(ROWS, -1)  # Parents that continue any tree.
    for cut in range(1, NODES):
        changed = inputs._replace(
            nodes=_spliced(inputs.nodes, other.nodes, cut),
            parent=_spliced(inputs.parent, chain, cut),
        )
        if gap := _gap(whole[:, :cut], probe(changed)[:, :cut], noise):
            raise InputError(
                f"{probe.name} sees later nodes: its output for the first {cut} node(s) must not "
                f"depend on the rest, but changed by {gap:.2g}. In training it would read the "
                "answer. Let each node use only itself and earlier ones, as with a causal mask."
            )


def _check_rows(probe: Probe, inputs: Inputs) -> None:
    whole = probe(inputs)
    for row in range(ROWS):
        if gap := _gap(whole[row], probe(inputs.rows(torch.tensor([row])))[0]):
            raise InputError(
                f"{probe.name} mixes the rows of a batch: row {row} must give the same output "
                f"alone, but changed by {gap:.2g}. Treat the first axis as the batch."
            )


def _check_padding(probe: Probe, inputs: Inputs) -> None:
    padded = inputs.rows(torch.tensor([ROWS - 1]))
    unpadded = probe(padded.first_tokens(int(padded.mask.sum())))
    if gap := _gap(unpadded, probe(padded)[:, : unpadded.shape[1]]):
        raise InputError(
            f"{probe.name} reads padding: its output must be the same without the padded tokens, "
            f"but changed by {gap:.2g}. Use only the tokens where the mask is True."
        )


def _check_cache(probe: Probe, inputs: Inputs) -> None:
    whole = probe(inputs)
    cache = Cache()
    rows = torch.arange(ROWS)
    for position in range(NODES):
        if position == NODES // 2:  # As in sampling, when the first tree is finished.
            rows = rows[1:]
            cache.keep(rows)
        alone = probe(inputs.rows(rows).node(position), cache, position)
        if gap := _gap(whole[rows, position], alone[:, 0]):
            raise InputError(
                f"{probe.name} must give the same output one node at a time as all at once, but "
                f"node {position} differs by {gap:.2g}. Keep what later nodes need in the cache."
            )
        for tensor in cache.tensors.values():
            if tensor.shape[:1] != rows.shape:
                raise InputError(
                    f"{probe.name} must cache tensors with the batch of {len(rows)} as their "
                    f"first axis, but one has shape {tuple(tensor.shape)}. Move the batch first."
                )


@torch.enable_grad()
def _check_gradients(probe: Probe, inputs: Inputs) -> None:
    given = inputs.tokens if probe.role is TrajectoryReader else inputs.nodes
    given.requires_grad_()
    probe.part.zero_grad()
    output = probe(inputs)
    if output.requires_grad:
        # A random direction, since a plain sum is constant after a LayerNorm.
        output.backward(torch.randn(output.shape, generator=torch.Generator().manual_seed(0)))
    trained = {name: p for name, p in probe.part.named_parameters() if p.requires_grad}
    for name, tensor in {"its input": given, **trained}.items():
        if tensor.grad is None or not tensor.grad.isfinite().all():
            found = "none" if tensor.grad is None else "NaN or inf"
            raise InputError(
                f"{probe.name} must pass a finite gradient to {name}, but passed {found}. "
                "Look for a detached tensor, an unused layer or a division by zero."
            )
