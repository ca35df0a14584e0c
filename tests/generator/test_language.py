"""The generator writes scales, learned values and joins, with evidence that points to them."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import lfir
from benchmarks.synthetic import learners
from lfir.datamodules.facts.scenes import fact_vocabulary
from lfir.datamodules.generated.held_out import FAMILIES
from lfir.datamodules.generated.tables import table
from lfir.generator import GatedReader, PathDecoder, TreeAstReader
from lfir.generator.generator import Generator
from lfir.generator.scores import scale_scores
from lfir.generator.weights import shipped
from lfir.generator.writing import sample_uniformly
from lfir.irl.objectives import Likelihood
from lfir.logic import formula as f
from lfir.logic.formula import Rule
from lfir.logic.parsing import parse_rule
from lfir.logic.predicates import Fact, Fading, OfPast
from lfir.logic.tokens import JOIN, Token
from lfir.search.residuals import DenseSteps
from lfir.search.sampling import TreeSampler
from lfir.search.trials import shares, summary
from tests.support import SCHEMA, fit, random_demonstrations

CPU = torch.device("cpu")


def sampler_for(data, vocabulary):
    return TreeSampler(Likelihood().problem(data, 0, None), vocabulary, data.episode)


@pytest.fixture(scope="module")
def joining():
    data = random_demonstrations(0, 200)[1]
    return sampler_for(data, replace(fact_vocabulary(data.states, SCHEMA), joins=True))


@pytest.mark.parametrize("seed", range(4))
def test_a_sampled_rule_survives_encoding_and_reads_no_outcome_of_its_own_row(seed):
    rng = np.random.default_rng(seed)
    data, vocabulary, _ = table(300, rng)
    sampler = sampler_for(data, vocabulary)
    grammar, options = sampler.grammar, len(sampler.problem.options)
    rules = [*map(grammar.decode, sample_uniformly(grammar, [(0,)] * 150, rng).trees)]
    assert sum(isinstance(x.scale and x.scale.quantity, OfPast) for x in rules) > 10
    for rule in rules:
        assert not {x for term in rule.terms for x in term.present_names} & {*vocabulary.outcomes}
        if tokens := grammar.encode(rule):
            again = sampler.problem.fires(grammar.decode(tokens)).dense(options)
            np.testing.assert_allclose(again, sampler.problem.fires(rule).dense(options))
    assert np.mean([grammar.encode(rule) is not None for rule in rules]) > 0.9


def test_a_join_is_written_and_masks_the_residual_where_it_holds(joining):
    problem, grammar, rng = joining.problem, joining.grammar, np.random.default_rng(0)
    rule = parse_rule("give(X, Y) <- exists Z: near(X, Z) and owns(Y, Z)")
    head, *join = grammar.encode(rule)
    assert grammar.tokens[join[0]] == JOIN and grammar.decode([head, *join]) == rule
    residual = rng.normal(size=len(problem.options))
    steps = DenseSteps(problem, grammar, CPU, rng)
    evidence = steps.evidence([steps.residual(residual, [rule.action], [])])
    owns = f.Literal(Fact("owns"), (0, 1))
    under = residual[problem.fires(Rule(rule.action, f.conjoin(rule.body, owns))).where]
    found = evidence.at([(0, head, grammar.index[Token("and")], *join)])[0]
    expected = under.sum() / (max(under @ under, abs(under.sum()) / 2) + 0.1) ** 0.5
    assert found[grammar.index[Token("literal", *owns[:2])], 0] == pytest.approx(expected, 1e-3)


def test_actions_on_pairs_need_no_relation():
    data = random_demonstrations(0, 200)[1]
    vocabulary = replace(fact_vocabulary(data.states, SCHEMA), joins=True).without(["near", "owns"])
    sampler = sampler_for(data, vocabulary)
    trees = sampler.propose(shipped(), sampler.problem.fit([], []), 200, np.random.default_rng(0))
    assert JOIN not in sampler.grammar.index and trees.fresh


def test_a_scales_score_is_that_of_a_regression_on_the_gradients():
    rng = np.random.default_rng(0)
    values, known = rng.normal(size=(2, 900, 3))
    values += known
    residual = rng.normal(size=(900, 3)) + 0.1 * values
    own, other = ((x * residual).sum(1) for x in (values, known))
    fresh = own - other * (own @ other) / (other @ other)
    basis = other[:, None] / np.linalg.norm(other)
    found = scale_scores(*map(torch.tensor, (residual, values[None], basis)))[0]
    assert found[0] == pytest.approx(fresh.sum() / np.linalg.norm(fresh), rel=0.01)
    assert found[2] == pytest.approx(fresh @ fresh / (own @ own), rel=0.01)


def test_pushing_back_is_the_transpose_of_a_fading_mean():
    rng = np.random.default_rng(0)
    data, vocabulary, _ = table(400, rng)
    for term in (x.quantity for x in vocabulary.scales if isinstance(x.quantity, Fading)):
        values = np.nan_to_num(data.states.values(term))
        residual = rng.normal(size=values.shape)
        pushed = np.nansum(term.influence(data.states, residual))
        assert pushed == pytest.approx((residual * values).sum()) and pushed != 0


def test_without_edits_the_shipped_weights_find_a_learned_value_for_each_stimulus():
    frame = learners.play(learners.Learner(stimuli=3), 0, people=15).drop(columns="loss")
    model = fit(frame, **learners.COLUMNS, edits=0, max_epochs=2, people="same")
    assert any("learned(" in str(x) and "for each stimulus" in str(x) for x in model.rules)


def test_the_benchmark_tells_trained_weights_from_untrained_ones():
    torch.manual_seed(0)
    generators = {"shipped": lfir.RuleLearner().generator.eval()}
    generators["untrained"] = Generator(GatedReader(), TreeAstReader(), PathDecoder()).eval()
    tasks = [FAMILIES["nearness"](np.random.default_rng([7, x]), x) for x in range(4)]
    found = summary([("near", shares(*task, generators, [10])) for task in tasks], "shipped")
    trained, untrained = found[found.family == "all"].share
    assert trained > 0.5 > 2 * untrained
