"""The trained generator's best trees for one episode, for `explain`."""

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.generator.generator import Generator
from lfir.irl.objectives import Likelihood
from lfir.logic.formula import Rule
from lfir.logic.printing import rule_text
from lfir.logic.vocabulary import Vocabulary
from lfir.search.sampling import TreeSampler, step_gains

_SAMPLES = 256


def suggest(
    generator: Generator, vocabulary: Vocabulary, data: Demonstrations, count: int
) -> list[tuple[str, float]]:
    """Trees sampled for these steps, with the log-likelihood that each alone adds there."""
    found: dict[tuple[Rule, bytes], tuple[str, float]] = {}
    readable = data.states.readable([*data.states.columns, *data.states.facts])
    vocabulary = vocabulary.without({n for p in vocabulary.arities for n in p.names} - readable)
    for decision in range(len(data.decisions)):
        problem = Likelihood().problem(data, decision, None)
        fit = problem.fit([], [])
        sampler = TreeSampler(problem, vocabulary, data.episode, scaled=False)
        rules = sampler.propose(generator.eval(), fit, _SAMPLES, np.random.default_rng(0)).fresh
        for rule in sorted(dict.fromkeys(rules), key=lambda rule: len(rule_text(rule))):
            where = problem.fires(rule).where
            if not rule.is_intercept and problem.counts[where].any():
                entry = rule_text(rule), float(step_gains(problem, fit, rule)[1].sum())
                found.setdefault((Rule(rule.action), where.tobytes()), entry)
    return sorted(found.values(), key=lambda entry: -entry[1])[:count]
