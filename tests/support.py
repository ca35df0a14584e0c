"""Random inputs, the plain oracle, and ways to run the command."""

import subprocess
import sys
import warnings
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest

import lfir
from benchmarks.common import DATA
from lfir.cli import main
from lfir.datamodules import TableData
from lfir.datamodules.facts.scenes import Scene, demonstrate
from lfir.datamodules.facts.schema import FactSchema
from lfir.irl.objectives import Likelihood
from lfir.logic import formula as f
from lfir.logic.formula import Junction, Literal
from lfir.logic.parsing import parse_rules
from lfir.logic.predicates import Fact, Identity
from lfir.search.conclusion import conclude
from lfir.search.discovery import Discovery, Request
from lfir.search.settings import SearchSettings

ROOT = Path(__file__).parent.parent
SCHEMA = FactSchema(
    {"rain": 0, "red": 1, "near": 2, "owns": 2}, {"wait": 0, "take": 1, "give": 2}, ["ann", 'b "2"']
)
TINY = ["--data.steps=300", "--data.test_sizes=[8]", "--data.test_problems=5"]
TINY += ["--trainer.max_epochs=2", "--model.search.edits=100", "--model.search.proposals=32"]
TABLE = ["--config=table", "--data.episode=patient", "--data.time=hour", "--data.action=action"]

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"the public data is not in {DATA}")


def concluded(frame, rules=None, discover=True, people="auto", drift=True, l2=0.05, **columns):
    """What the search finds in a table, without a Trainer or a generator."""
    task = TableData(frame, **columns).task
    given = parse_rules(Path(rules).read_text() if rules else "", task.schema.signature)
    request = Request(
        Likelihood(l2), SearchSettings(), given, None, discover, 0, 1, people, drift=drift
    )
    search = Discovery(task, request)
    search.run()
    return conclude(search, 0)


def discover(frame, **options):
    return concluded(frame, **options).model


def random_scenes(seed, steps=70):
    rng, scenes = np.random.default_rng(seed), []
    for _ in range(steps):
        n = int(rng.integers(1, 5))
        facts = {
            k: np.argwhere(rng.random((n,) * arity) < 0.35) for k, arity in SCHEMA.facts.items()
        }
        legal = [(1, a, 0) for a in range(n)] + [(2, *pair) for pair in product(range(n), repeat=2)]
        rows = np.array([(0, 0, 0), *(a for a in legal if rng.random() < 0.7)])
        places = zip(SCHEMA.objects, rng.permutation(4), strict=False)
        scenes.append(Scene(n, facts, rows, {k: i for k, i in places if i < n}))
    return scenes


def random_demonstrations(seed, steps=70):
    scenes, rng = random_scenes(seed, steps), Random(seed)
    chosen = [rng.randrange(len(scene.legal)) for scene in scenes]
    return scenes, demonstrate(scenes, chosen, np.arange(steps) // 5, SCHEMA)


def random_formula(rng, scope=3, depth=4):
    slots, roll = [slot for slot in (0, 1) if scope >> slot & 1], rng.random()
    if depth == 0 or roll < 0.15:
        if slots and rng.random() < 0.1:
            own = Identity(rng.choice(SCHEMA.objects))
            return Literal(own, (rng.choice(slots),), rng.random() < 0.4)
        name = rng.choice(list(SCHEMA.facts))
        test = rng.choice(["", "+", "*"]) if SCHEMA.facts[name] == 2 else ""
        named = rng.choices([*SCHEMA.objects, *[""] * 4 * len(slots)], k=SCHEMA.facts[name])
        args = tuple(rng.choice(slots) for place in named if not place)
        return Literal(Fact(name, test).about(*named), args, rng.random() < 0.4)
    if roll < 0.55:
        parts = [random_formula(rng, scope, depth - 1) for _ in range(rng.randint(2, 3))]
        return f.join(rng.choice(["and", "or"]), parts)
    var = rng.randrange(2)
    body = random_formula(rng, scope | 1 << var, depth - 1)
    return f.quantify(rng.choice(["exists", "forall"]), var, body)


def holds(formula, scene, objects):
    """The oracle: a plain loop over groundings."""
    if isinstance(formula, Literal):
        name = formula.predicate.name
        number = scene.named
        variables = (objects[slot] for slot in formula.args)
        if isinstance(formula.predicate, Identity):
            return (next(variables) == number.get(name)) != formula.negated
        test = formula.predicate.closure
        places = formula.predicate.objects or [""] * len(formula.args)
        given = tuple(number.get(place) if place else next(variables) for place in places)
        true = {tuple(args) for args in scene.facts[name].tolist()}
        for _ in range(scene.objects if test else 0):
            true |= {(a, d) for a, b in true for c, d in true if b == c}
        true |= {(a, a) for a in range(scene.objects) if test == "*"}
        return (given in true) != formula.negated
    if isinstance(formula, Junction):
        values = [holds(part, scene, objects) for part in formula.parts]
    else:
        rebound = [
            (o, objects[1]) if formula.var == 0 else (objects[0], o) for o in range(scene.objects)
        ]
        values = [holds(formula.body, scene, binding) for binding in rebound]
    return all(values) if formula.op in ("and", "forall") else any(values)


def run(*args):
    assert main([str(arg) for arg in args]) == 0


def refusal(capsys, *args):
    """The short error that a command ends with."""
    capsys.readouterr()
    assert main([str(arg) for arg in args]) == 2
    message = capsys.readouterr().err.rpartition("Error: ")[2]
    assert len(message) < 600
    return message


def process(*args, **options):
    command = [sys.executable, "-m", "lfir", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def fit(frame, **options):
    """A quick `lfir.fit` that keeps its notes to itself."""
    with warnings.catch_warnings(action="ignore"):
        return lfir.fit(frame, **{"patience": 2, "proposals": 32} | options)
