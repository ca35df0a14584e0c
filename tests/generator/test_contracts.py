"""One suite for every backbone config."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import lfir.generator
from lfir.configuration import CONFIGS
from lfir.datamodules.facts.scenes import fact_vocabulary
from lfir.generator import check_backbone
from lfir.generator.batches import tree_batch
from lfir.generator.contracts import Part
from lfir.generator.generator import teaching_loss
from lfir.generator.writing import sample_uniformly
from lfir.irl.objectives import Likelihood
from lfir.logic import formula as f
from lfir.logic.parsing import parse_rule
from lfir.logic.predicates import Fact
from lfir.search.sampling import TreeSampler
from lfir.training.command import Command
from tests.support import SCHEMA, random_demonstrations

BACKBONES = sorted(path.stem for path in CONFIGS.glob("backbones/*.yaml"))


def build(backbone):
    configs = [f"--config={CONFIGS / name}.yaml" for name in ("sorting", f"backbones/{backbone}")]
    generator = Command("fit", configs, None).model.generator
    torch.nn.init.normal_(
        generator.match.weight, std=10 / generator.decoder.width
    )  # Far from the prior.
    return generator


@pytest.fixture(scope="module", params=BACKBONES)
def generator(request):
    return build(request.param)


@pytest.fixture(scope="module")
def sampler():
    data = random_demonstrations(0)[1]
    problem = Likelihood().problem(data, 0, None)
    return TreeSampler(problem, fact_vocabulary(data.states, SCHEMA), data.episode)


@pytest.fixture(scope="module")
def evidence(sampler):
    fit = sampler.problem.fit([], [])
    return sampler.evidence(fit, [], torch.device("cpu"), np.random.default_rng(0))


OPENINGS = [(0,)] * 24


def with_trees(batch, evidence, trees):
    windows = type(batch.windows)(*(field[: len(trees)] for field in batch.windows))
    found = evidence.along([(0, *tree) for tree in trees])
    return tree_batch(evidence.grammar, batch.spelling, windows, trees, found)


def sample(generator, batch, evidence, rng):
    return generator.sample(evidence, batch.spelling, batch.windows, OPENINGS, rng)


@pytest.fixture
def batch(sampler, evidence):
    p = sampler.problem.fit([], []).point.policy
    windows = sampler.windows(np.array([0, 4, 8, 11] * 6), p)
    trees = sample_uniformly(sampler.grammar, OPENINGS, np.random.default_rng(0)).trees
    assert not windows.mask.all()
    empty = SimpleNamespace(spelling=sampler.spelling, windows=windows)
    return with_trees(empty, evidence, sorted(trees, key=len))


def test_every_part_is_in_some_backbone():
    used = {type(module) for name in BACKBONES for module in build(name).modules()}
    offered = [part for part in vars(lfir.generator).values() if inspect.isclass(part)]
    assert {p for p in offered if issubclass(p, Part) and not inspect.isabstract(p)} <= used


@pytest.mark.parametrize("name", ["trajectory_reader", "ast_reader", "decoder"])
def test_each_part_keeps_its_contract(generator, name):
    check_backbone(getattr(generator, name))


def test_a_samples_log_probability_is_its_teacher_forced_one(generator, batch, evidence):
    samples = sample(generator, batch, evidence, np.random.default_rng(0))
    forced = generator(with_trees(batch, evidence, samples.trees))[0]
    np.testing.assert_allclose(forced.detach(), samples.log_probabilities, atol=2e-3)
    assert max(map(len, samples.trees)) > 4


def test_no_position_sees_a_later_one(generator, batch, evidence):
    seen = []
    hook = generator.match.register_forward_hook(lambda _m, _in, out: seen.append(out))
    index = evidence.grammar.index
    head = batch.tokens[0, 0]
    conjunction = index["and", None, ()]
    rain = index["literal", Fact("rain"), ()]
    true = index["true", None, ()]
    negation = index["not", None, ()]
    trees = [
        [head, conjunction, rain, negation, rain],
        [head, conjunction, rain, conjunction, true, rain],
    ]
    same = type(batch.windows)(*(field[[0, 0]] for field in batch.windows))
    generator(with_trees(batch._replace(windows=same), evidence, trees))
    hook.remove()
    torch.testing.assert_close(seen[0][0, :4], seen[0][1, :4], atol=1e-4, rtol=0)
    assert not torch.allclose(seen[0][0, 4], seen[0][1, 4], atol=1e-3)


def test_padding_changes_nothing(generator, batch):
    together = generator(batch)[0]
    real = int(batch.windows.mask[1].sum())
    alone = type(batch.windows)(*(field[1:2, :real] for field in batch.windows))
    length = int((batch.tokens[1] >= 0).sum())
    rows = {x: getattr(batch, x)[1:2, :length] for x in ("evidence", "tokens", "holes", "allowed")}
    one = batch._replace(windows=alone, **rows)
    short = generator(one)[0]
    torch.testing.assert_close(short[0], together[1], atol=1e-4, rtol=0)


def test_the_window_matters_and_all_three_parts_learn(generator, batch):
    log_probability, entropy = generator(batch)
    others = type(batch.windows)(*(np.roll(field, 1, 0) for field in batch.windows))
    assert not torch.allclose(generator(batch._replace(windows=others))[0], log_probability)
    generator.zero_grad()
    teaching_loss(log_probability, entropy, 0.2).backward()
    for part in (generator.trajectory_reader, generator.ast_reader, generator.decoder):
        assert all(p.grad is not None and p.grad.isfinite().all() for p in part.parameters())
        assert sum(p.grad.abs().sum() for p in part.parameters()) > 0


def test_it_runs_in_bfloat16(generator, batch, evidence):
    with torch.autocast("cpu", torch.bfloat16):
        assert generator(batch)[0].isfinite().all()
        assert len(sample(generator, batch, evidence, np.random.default_rng(0)).trees) == 24


def test_every_sample_is_a_valid_rule_and_encoding_inverts_decoding(sampler):
    grammar = sampler.grammar
    encoded = 0
    for tree in sample_uniformly(grammar, [(0,)] * 1500, np.random.default_rng(1)).trees:
        rule = grammar.decode(tree)
        assert not f.free(rule.body) & ~f.scope_of(rule.action)
        if tokens := grammar.encode(rule):
            assert grammar.decode(tokens) == rule
            encoded += 1
    assert encoded > 1300


def test_teaching_makes_a_rare_tree_common(sampler, batch, evidence):
    generator = build("gru")
    rng = np.random.default_rng(0)
    rule = parse_rule("give(X, Y) <- near(X, Y) and exists Z: owns(Y, Z) and red(Z)")
    batch = with_trees(batch, evidence, [sampler.grammar.encode(rule)] * 24)

    def share():
        return sample(generator, batch, evidence, rng).trees.count(batch.tokens[0].tolist()) / 24

    assert share() == 0
    optimiser = torch.optim.Adam(generator.parameters(), 3e-3)
    for _ in range(80):
        optimiser.zero_grad()
        teaching_loss(*generator(batch), 0.0).backward()
        optimiser.step()
    assert share() > 0.15
