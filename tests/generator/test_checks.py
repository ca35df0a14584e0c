"""Each check refuses the fault that it is for, and lets sound parts through."""

import pytest
import torch
from torch import nn

from lfir import InputError
from lfir.generator import (
    AstReader,
    Decoder,
    GatedReader,
    GruReader,
    PathDecoder,
    Tokens,
    TrajectoryReader,
    TransformerReader,
    TreeAstReader,
    check_backbone,
    check_causal,
)
from lfir.generator.generator import Generator
from tests.support import TINY, refusal


class NodeReader(AstReader):
    """A dense layer, then `mix(self, x, nodes, cache)`."""

    def __init__(self, mix):
        super().__init__(48)
        self.dense = nn.Linear(48, 48)
        self.mix = mix

    def forward(self, nodes, trajectory, mask, cache):
        return self.mix(self, self.dense(nodes.predicate), nodes, cache)


class TokenReader(TrajectoryReader):
    """A dense layer, then `mix(x, mask)`."""

    def __init__(self, mix):
        super().__init__(48)
        self.dense = nn.Linear(48, 48)
        self.mix = mix

    def forward(self, tokens):
        return self.mix(self.dense(tokens.values), tokens.mask)


class PeekingDecoder(Decoder):
    """Sees the next node, through a gate that starts closed."""

    def __init__(self, width: int = 48):
        super().__init__(width)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, path, tree, trajectory, mask, cache):
        return path + self.gate * tree.roll(-1, 1)


def with_layer(layer, mix):
    reader = NodeReader(mix)
    reader.layer = layer
    return reader


def count_children(_, x, nodes, cache):
    positions = nodes.start + torch.arange(x.shape[1])
    return x + (nodes.parent[:, None] == positions[:, None]).sum(-1, keepdim=True)


def cache_without_batch(_, x, nodes, cache):
    cache.tensors["mine"] = x[None]
    return x


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def generator_with(reader):
    return Generator(GatedReader(), reader, PathDecoder())


REFUSED_BY_A_FIT = [
    (lambda _, x, *rest: x[..., :5], r"\(3, 6, 48\), but returned \(3, 6, 5\)"),
    (lambda _, x, *rest: (x, x), "returned a tuple"),
    (lambda _, x, *rest: x + 0.01 * x.mean(1, keepdim=True).detach(), "sees later nodes"),
    (count_children, "sees later nodes"),
]
REFUSED_BY_THE_FULL_CHECK = [
    (lambda _, x, *rest: x.log(), "finite values"),
    (lambda _, x, *rest: x + x.mean(0), "mixes the rows"),
    (lambda _, x, *rest: x.cumsum(1), "one node at a time .* node 1 differs"),
    (cache_without_batch, r"first axis, but one has shape \(1, 3, 1, 48\)"),
    (lambda _, x, *rest: x.detach(), "gradient to its input"),
    (lambda _, x, nodes, cache: nodes.depth, "gradient to dense.weight"),
]


@pytest.mark.parametrize(("mix", "message"), REFUSED_BY_A_FIT)
def test_a_generator_refuses_a_wrong_shape_and_a_look_ahead(mix, message):
    for check in (generator_with, check_backbone):
        with pytest.raises(InputError, match=message):
            check(NodeReader(mix))


@pytest.mark.parametrize(("mix", "message"), REFUSED_BY_THE_FULL_CHECK)
def test_lesser_faults_are_found_on_request_only(mix, message):
    generator_with(NodeReader(mix))
    with pytest.raises(InputError, match=message):
        check_backbone(NodeReader(mix))


def test_the_full_check_finds_padding_batch_statistics_and_a_stranger():
    with pytest.raises(InputError, match="reads padding"):
        check_backbone(TokenReader(lambda x, mask: x + x.mean(1, keepdim=True)))
    with pytest.raises(InputError, match="sees later nodes"):
        check_backbone(with_layer(nn.BatchNorm1d(48), lambda own, x, *rest: own.layer(x.mT).mT))
    with pytest.raises(InputError, match="Expected a TrajectoryReader"):
        check_backbone(GruReader)


def test_a_fit_with_a_peeking_decoder_ends_before_anything_is_written(capsys, tmp_path):
    flags = [f"--model.decoder={__name__}.PeekingDecoder", "--run_dir=run"]
    message = refusal(capsys, "fit", "--config=sorting", *TINY, *flags)
    assert "PeekingDecoder sees later nodes" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.filterwarnings("error")
def test_checking_disturbs_neither_the_random_state_nor_the_part():
    def mix(own, x, nodes, cache):
        own.calls += 1
        noise = torch.randn_like(x) + torch.randn(x.shape, generator=own.source)
        return own.layer(x) + 0.1 * noise

    reader = with_layer(nn.Sequential(nn.LazyLinear(48), nn.Dropout()), mix)
    reader.calls = 0
    reader.source = torch.Generator()
    nn.init.zeros_(reader.dense.bias)
    starts = []
    for part in (reader, TreeAstReader()):
        others = GatedReader(), PathDecoder()
        torch.manual_seed(3)
        starts.append(Generator(others[0], part, others[1]).start)
        assert torch.initial_seed() == 3
    assert torch.equal(*starts)
    assert reader.calls == 0
    assert reader.training
    assert not reader.dense.bias.any()


def test_a_part_that_cannot_run_on_the_cpu_is_let_through_with_a_warning():
    def mix(*_):
        raise NotImplementedError("CUDA only")

    with pytest.warns(UserWarning, match="NodeReader is unchecked.*CUDA only"):
        generator_with(NodeReader(mix))


@pytest.mark.parametrize("kind", [GatedReader, TransformerReader])
def test_readers_look_ahead_unless_causal_and_share_their_parameters(kind):
    plain = kind(blocks=2)
    with pytest.raises(InputError, match=r"not causal.*later tokens"):
        check_causal(plain)
    causal = kind(blocks=2, causal=True)
    causal.load_state_dict(plain.state_dict())
    check_causal(causal)
    check_backbone(causal)


@pytest.mark.parametrize("kind", [GatedReader, TransformerReader, GruReader])
def test_a_causal_reader_carries_a_token_forward_and_never_back(kind):
    reader = kind() if kind is GruReader else kind(causal=True)
    check_causal(reader)
    values = torch.randn(1, 2000, 48, generator=torch.Generator().manual_seed(0)).requires_grad_()
    output = reader(Tokens(values, values, torch.ones(1, 2000, dtype=torch.bool)))
    output[0, 1500, 0].backward()
    reached = values.grad[0].abs().sum(-1) > 0
    assert reached[1490:1501].all()
    assert not reached[1501:].any()


@pytest.mark.parametrize(
    "mix", [lambda x, mask: x / x.shape[1], lambda x, mask: x + mask.sum(1)[:, None, None]]
)
def test_a_reader_that_knows_the_length_is_not_causal(mix):
    with pytest.raises(InputError, match="length of the sequence"):
        check_causal(TokenReader(mix))
