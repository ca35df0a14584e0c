"""The trained generator's best trees for one episode, for `explain`."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jsonargparse import ArgumentParser

from lfir import storage
from lfir.data.demonstrations import Demonstrations
from lfir.discovery.vocabularies import vocabulary_from
from lfir.errors import InputError
from lfir.files import read_text
from lfir.generator import AstReader, Decoder, TrajectoryReader
from lfir.generator.generator import Generator
from lfir.irl.objectives import Likelihood
from lfir.logic.formula import Rule
from lfir.logic.printing import rule_text
from lfir.logic.vocabulary import Vocabulary
from lfir.search.sampling import TreeSampler, step_gains
from lfir.training import checkpoints

_PARTS = {"trajectory_reader": TrajectoryReader, "ast_reader": AstReader, "decoder": Decoder}
_SAMPLES = 512


def stored_generator(run_dir: Path) -> tuple[Generator, Vocabulary]:
    """Rebuilds only lfir's own parts: explaining a run must not import what its config names."""
    config = yaml.safe_load(read_text(run_dir / storage.CONFIG))["model"]
    parser = ArgumentParser(exit_on_error=False)
    for name, base in _PARTS.items():
        known = {f"{c.__module__}.{c.__name__}" for c in _subclasses(base)}
        known |= {f"lfir.generator.{c.__name__}" for c in _subclasses(base)}
        if config[name]["class_path"] not in known:
            raise InputError(f"Import {config[name]['class_path']} first, or ask for 0 trees.")
        parser.add_subclass_arguments(base, name)
    parts = parser.instantiate(parser.parse_object({name: config[name] for name in _PARTS}))
    generator, checkpoint = Generator(*(parts[name] for name in _PARTS)), checkpoints.read(run_dir)
    checkpoints.load_generator(generator, checkpoint)
    return generator, vocabulary_from(checkpoint["lfir"]["vocabulary"])


def _subclasses(base: Any) -> list[type]:
    return [found for child in base.__subclasses__() for found in (child, *_subclasses(child))]


def suggest(
    generator: Generator, vocabulary: Vocabulary, data: Demonstrations, count: int
) -> list[tuple[str, float]]:
    """Trees sampled for these steps, with the log-likelihood that each alone adds there."""
    found: dict[tuple[Rule, bytes], tuple[str, float]] = {}
    readable = data.states.readable([*data.states.columns, *data.states.facts])
    vocabulary = vocabulary.without({n for p in vocabulary.arities for n in p.names} - readable)
    for decision in range(len(data.decisions)):
        problem = Likelihood().problem(data, None, decision, None)
        fit = problem.fit([], [])
        sampler = TreeSampler(problem, vocabulary, data.episode)
        rules = sampler.propose(generator.eval(), fit, _SAMPLES, np.random.default_rng(0))
        for rule in sorted(dict.fromkeys(rules), key=lambda rule: len(rule_text(rule))):
            where = problem.fires(rule).where
            if not rule.is_intercept and problem.counts[where].any():
                entry = rule_text(rule), float(step_gains(problem, fit, rule)[1].sum())
                found.setdefault((Rule(rule.action), where.tobytes()), entry)
    return sorted(found.values(), key=lambda entry: -entry[1])[:count]
