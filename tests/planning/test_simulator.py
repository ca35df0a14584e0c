"""A user's simulator behaves as a built-in world does, and a faulty one gets a short error."""

from functools import partial

import numpy as np
import pytest
import torch

import lfir
from lfir.data.demonstrations import total
from lfir.datamodules import Simulator, SimulatorData
from lfir.planning.simulation import WorldSimulation
from lfir.planning.worlds.sorting import Sorting
from tests.support import refusal, run

SMALL = {"steps": 150, "sizes": (3, 4), "test_sizes": (6,), "test_problems": 20}
FIT = ["fit", "--data=lfir.datamodules.SimulatorData", f"--data.simulator={__name__}.Corridor"]
FIT += ["--data.steps=400", "--data.sizes=[3,6]", "--data.test_sizes=[15]"]
FIT += ["--data.test_problems=20", "--model.search.patience=2", "--model.uniform=true"]
FIT += ["--model.search.proposals=64", "--model.search.edits=200"]


class Swaps(Simulator):
    """The built-in Sorting, in strings. It gives sets, and spells actions with a space."""

    def problem(self, size, rng):
        return tuple(rng.permutation(size).tolist())

    def facts(self, state):
        pairs = [(i, j) for i in range(len(state)) for j in range(len(state))]
        before = {f"before(s{i},s{j})" for i, j in pairs if i < j}
        return before | {f"smaller(s{i},s{j})" for i, j in pairs if state[i] < state[j]}

    def legal(self, state):
        return {f"swap(s{i}, s{j})" for j in range(len(state)) for i in range(j)}

    def after(self, state, action):
        i, j = map(int, action[len("swap(s") : -1].split(", s"))
        return tuple(state[{i: j, j: i}.get(slot, slot)] for slot in range(len(state)))

    def solved(self, state):
        return list(state) == sorted(state)

    def step_limit(self, start):
        return 2 * len(start)

    def expert(self, state):
        wrong = next(slot for slot, value in enumerate(state) if slot != value)
        return f"swap(s{wrong}, s{state.index(wrong)})"


class Unsorted(Sorting):
    """The oracle. It draws a solved problem again, as a user's simulator does."""

    def problem(self, size, rng, test=False):
        state = super().problem(size, rng)
        return self.problem(size, rng) if self.solved(state) else state


class Corridor(Simulator):
    """Walk to the door. A state is the length, the walker's cell and the door's."""

    def __init__(self, slack: int = 0):
        self.slack = slack

    def problem(self, size, rng):
        return size, *rng.integers(size, size=2).tolist()

    def facts(self, state):
        return ["door_ahead"] if state[2] > state[1] else []

    def legal(self, state):
        return ["back", "forward"]

    def after(self, state, action):
        size, at, door = state
        return size, min(max(at + (1 if action == "forward" else -1), 0), size - 1), door

    def solved(self, state):
        return state[1] == state[2]

    def step_limit(self, start):
        return abs(start[1] - start[2]) + self.slack

    def expert(self, state):
        return ["forward" if state[2] > state[1] else "back"]


@pytest.fixture(autouse=True)
def seeded():
    """A DataModule takes its seed from torch."""
    torch.manual_seed(0)


def changed(**methods):
    return type("Faulty", (Swaps,), methods)()


def test_strings_give_the_same_moves_and_states_as_the_built_in_world():
    task = SimulatorData(Swaps(), **SMALL).task
    own = task.simulation
    visited = [state.value for state in own.visited]
    built_in = WorldSimulation(Unsorted((3, 4)), visited, (6,), 20, own.seed)
    ours = own.explore()
    theirs = built_in.explore()
    np.testing.assert_array_equal(ours.moves.toarray(), theirs.moves.toarray())
    for name, truth in ours.states.take(ours.visited).contents().items():
        np.testing.assert_array_equal(truth, theirs.states.take(theirs.visited).contents()[name])
        np.testing.assert_array_equal(truth, task.data.states.contents()[name])

    rules = lfir.Model(task.schema, []).with_rules("+1 swap(X, Y) <- smaller(Y, X)").rules
    score = partial(total, rules)
    assert own.evaluate(score) == built_in.evaluate(score)
    assert own.evaluate(score)["solved_6"] == 1


def test_the_adversarial_objective_plays_and_a_log_replaces_the_expert(capsys, monkeypatch):
    run(*FIT, "--model.discover=false", "--data.simulator.slack=1", "--run_dir=recorded")
    assert lfir.load("recorded").metrics["test/solved_15"] < 0.8
    monkeypatch.delattr(Corridor, "expert")
    assert "--data.path" in refusal(capsys, *FIT)
    logged = [*FIT, "--data.path=recorded/steps.jsonl"]
    assert "Remove --model.discount" in refusal(capsys, *logged, "--model.discount=0.9")
    run(*logged, "--config=adversarial", "--run_dir=run")
    assert lfir.load("run").metrics["test/solved_15"] == 1
    run("test", "--run_dir=run")


def test_a_reward_explains_the_expert():
    run(*FIT, "--model.discount=0.9", "--run_dir=run")
    assert lfir.load("run").metrics["test/reward_log_loss"] < 0.3  # Coin flips score 0.69.


def jump_when_long(self, state):
    return Swaps.legal(self, state) | ({"jump"} if len(state) > 5 else set())


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"expert": lambda *_: "swap(s0,s9)"}, r"expert chose 'swap\(s0,s9\)', which is not legal"),
        ({"expert": lambda *_: []}, "expert gave no action"),
        ({"expert": lambda *_: None}, "expert gave None"),
        ({"legal": lambda *_: []}, "legal gave no action"),
        ({"legal": jump_when_long}, "action 'jump', which was never legal"),
        ({"solved": lambda *_: True}, "all solved at the start"),
        ({"solved": lambda _, s: len(s) > 5 or Swaps.solved(_, s)}, "size 6 were all solved"),
        ({"facts": lambda *_: "rain"}, "facts gave 'rain'. Return a list"),
        ({"facts": lambda *_: [("on", 1, 2)]}, "facts: cannot read"),
        ({"problem": lambda *_: [1, 0]}, "problem gave a state that is not hashable"),
        ({"after": lambda *_: None}, "after gave None"),
        ({"after": lambda *_: object()}, "Make it deterministic"),
        ({"step_limit": lambda *_: 0}, "step_limit gave 0"),
    ],
)
def test_a_faulty_simulator_is_refused_before_the_fit(methods, message):
    with pytest.raises(lfir.InputError, match=message) as caught:
        SimulatorData(changed(**methods), **SMALL).load()
    assert str(caught.value).startswith("Faulty")
    assert len(str(caught.value)) < 300


def test_a_lost_expert_and_unseen_facts_get_notes():
    def facts(self, state):
        return Swaps.facts(self, state) | ({"long"} if len(state) > 5 else set())

    assert not SimulatorData(Swaps(), **SMALL).task.notes
    simulator = changed(facts=facts, expert=lambda *_: "swap(s0, s1)")
    unseen, lost = SimulatorData(simulator, **SMALL).task.notes
    assert unseen.endswith("lack: long.")
    assert "unsolved at the step limit" in lost


def test_a_simulator_gets_a_measure_of_progress():
    flags = [f"--data.simulator={__name__}.Swaps", "--data.sizes=[3,5]", "--data.test_sizes=[7]"]
    flags += ["--model.discount=0.9", "--model.reward_about=states", "--trainer.max_epochs=4"]
    run(*FIT, *flags, "--run_dir=run")
    assert lfir.load("run").metrics["test/reward_solved_7"] == 1
