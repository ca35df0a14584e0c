import numpy as np
import pytest

from benchmarks.worlds import competition, moves_alone, teacher_moves
from lfir import load
from lfir.planning.worlds.blocksworld import BlocksWorld
from lfir.planning.worlds.experts import record
from lfir.planning.worlds.path import FindingPath
from lfir.planning.worlds.sorting import Sorting
from tests.support import needs_data

WORLDS = {
    "blocksworld": BlocksWorld((4, 11)),
    "sorting": Sorting((4, 12)),
    "path": FindingPath((8, 12)),
}


@pytest.mark.parametrize(("name", "mean"), [("blocksworld", 69.6), ("sorting", 45.5), ("path", 4)])
def test_the_experts_take_the_protocols_moves_at_50_objects(name, mean):
    world = WORLDS[name]
    rng = np.random.default_rng(0)
    moves = [teacher_moves(world, world.problem(50, rng, test=True), rng) for _ in range(60)]
    assert np.mean(moves) == pytest.approx(mean, rel=0.03)


@pytest.mark.parametrize("name", WORLDS)
def test_demonstrations_have_at_most_12_objects(name):
    assert (
        record(WORLDS[name], 500, 0.05, np.random.default_rng(0)).demonstrations.states.objects
        == 12
    )


@pytest.mark.parametrize("name", WORLDS)
def test_learned_rules_solve_larger_problems_and_no_rules_do_not(name, world_runs):
    model = load(world_runs(name))
    world = WORLDS[name]
    rng = np.random.default_rng(0)
    problems = [world.problem(20, rng, test=True) for _ in range(60)]
    assert model.metrics["test/solved_20"] == 1
    assert model.metrics["test/moves_20"] < 1.1 * np.mean(
        [teacher_moves(world, p, rng) for p in problems]
    )
    assert len(model.rules) <= 8
    assert np.isfinite(moves_alone(world, problems, [], rng)).mean() < 0.2


@needs_data
def test_blocksworld_rules_solve_the_competition_problems(world_runs):
    solved, ratio = competition(load(world_runs("blocksworld"))).split(", ")
    assert solved == "102 of 102"
    assert float(ratio) <= 1.1
