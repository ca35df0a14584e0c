"""The evidence against plain loops, and what the shipped weights make of it."""

from itertools import product

import numpy as np
import pytest
import torch

import lfir
from benchmarks.generator import gap_closed
from lfir.datamodules.facts.scenes import fact_vocabulary
from lfir.generator import GatedReader, PathDecoder, TreeAstReader
from lfir.generator.generator import Generator
from lfir.generator.scores import Chains, literal_scores
from lfir.generator.writing import sample_uniformly
from lfir.irl.objectives import Likelihood
from lfir.logic import formula as f
from lfir.logic.formula import Rule
from lfir.logic.parsing import parse_rule
from lfir.logic.predicates import Fact
from lfir.logic.printing import rule_text
from lfir.logic.tokens import Token
from lfir.search.residuals import DenseSteps
from lfir.search.sampling import TreeSampler
from lfir.search.settings import SearchSettings
from tests.support import SCHEMA, random_demonstrations


@pytest.fixture(scope="module")
def sampler():
    data = random_demonstrations(0, 200)[1]
    problem = Likelihood().problem(data, 0, None)
    return TreeSampler(problem, fact_vocabulary(data.states, SCHEMA), data.episode)


def test_a_literals_score_is_a_z_score():
    rng = np.random.default_rng(0)
    residual, truth = rng.normal(0.2, 1, 500), rng.random(500) < 0.3
    found = literal_scores(torch.tensor(residual[None]), torch.tensor(1.0 * truth[None]))
    for side, holds in enumerate((truth, ~truth)):
        centred = holds - np.average(holds, weights=residual**2)
        expected = [x @ residual / np.linalg.norm(x * residual) for x in (holds, centred)]
        np.testing.assert_allclose(found[side, 0, 0, :2], expected, rtol=1e-3)


def test_meeting_in_the_middle_scores_each_chain_as_a_loop_does():
    rng = np.random.default_rng(0)
    relations, literals = rng.random((2, 150, 5, 5)) < 0.3, rng.random((2, 150, 5)) < 0.5
    residual = rng.normal(size=(150, 5))
    residual -= residual.mean()
    degree = relations.sum(-1)
    means = relations / np.maximum(degree, 1)[..., None]
    ends = [*(degree / (1 + degree))]
    ends += [np.einsum("sxz,sz->sx", m, x - x.mean()) for x in literals for m in means]

    def score(path, end):
        pushed = residual
        for relation in path:
            pushed = np.einsum("sx,sxz->sz", pushed, means[relation])
        return abs((pushed * (end - end.mean()) / end.std()).sum()) / np.linalg.norm(pushed)

    tensors = (torch.tensor(1.0 * x).float() for x in (relations, literals, np.ones((150, 5))))
    found = Chains(*tensors).scores(torch.tensor(residual[None]).float(), 3)[0]
    for first in range(2):
        scores = [[score((), end) for end in ends[first::2]]]
        scores += [[score((first,), end) for end in ends]]
        scores += [[score((first, second), end) for second, end in product(range(2), ends)]]
        expected = [x for some in scores for x in (max(some), np.mean(np.square(some)) ** 0.5)]
        np.testing.assert_allclose(found[first, 1:], expected, rtol=2e-3)


def test_a_finished_sibling_masks_the_residual_where_plain_evaluation_says(sampler):
    problem, grammar, rng = sampler.problem, sampler.grammar, np.random.default_rng(0)
    action = problem.actions[-1]
    head, conjunction = grammar.head(action), grammar.index[Token("and")]
    residual = rng.normal(size=len(problem.options))
    steps = DenseSteps(problem, grammar, torch.device("cpu"), rng)
    evidence = steps.evidence([steps.residual(residual, [action], [])])
    literal = next(x for x in grammar.literals if f.free(x) == 3)
    token = grammar.index[Token("literal", *literal[:2])]
    informative = 0
    for tree in sample_uniformly(grammar, [(0, head)] * 80, rng).trees:
        both = Rule(action, f.conjoin(grammar.decode(tree).body, literal))
        under = residual[problem.fires(both).where]
        found = evidence.at([(0, head, conjunction, *tree[1:])])[0, token, 0]
        assert found == pytest.approx(
            under.sum() / (max(under @ under, abs(under.sum()) / 2) + 0.1) ** 0.5, abs=1e-3
        )
        informative += len(under) > 0 and len(tree) > 3
    assert informative > 10


def test_an_opening_holds_all_of_a_rule_but_one_part(sampler):
    grammar, rng = sampler.grammar, np.random.default_rng(0)
    rule = parse_rule("give(X, Y) <- near(X, Y) and exists Z: owns(Y, Z) and red(Z)")
    rain = grammar.index[Token("literal", Fact("rain"))]
    regrown = {rule_text(grammar.decode([*grammar.opening(rule, rng), rain])) for _ in range(300)}
    assert {text.partition(" <- ")[2] for text in regrown} >= {
        "rain",
        "near(X, Y) and rain",
        "rain and exists Z: owns(Y, Z) and red(Z)",
        "near(X, Y) and rain and exists Z: owns(Y, Z)",
        "near(X, Y) and exists Z: owns(Y, Z) and (red(Z) or rain)",
    }


def test_the_shipped_weights_find_deep_rules_and_untrained_ones_do_not():
    gaps = []
    for trained in (True, False):
        torch.manual_seed(0)
        learner = lfir.RuleLearner(search=SearchSettings(edits=0, patience=1))
        if not trained:
            learner.generator = Generator(GatedReader(), TreeAstReader(), PathDecoder())
        gaps.append(gap_closed(learner, seed=100).gap)
    assert gaps[0] > 0.95
    assert gaps[1] < 0.6
