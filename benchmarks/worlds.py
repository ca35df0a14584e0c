"""The three puzzle worlds, and the Blocksworld problems of the 2000 planning competition."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from benchmarks.common import DATA, SEEDS, each, run_fit, table
from lfir.data.demonstrations import total
from lfir.datamodules import BlocksWorldData, SortingData
from lfir.planning.rollouts import moves_to_solve, roll_out
from lfir.planning.worlds.blocksworld import BlocksWorld, Towers

WORLDS = ("blocksworld", "sorting", "path")


def read_pddl(path: Path) -> Towers:
    """A block that the goal puts on nothing belongs on the ground."""
    start, goal = path.read_text().lower().split("(:goal")
    names = re.search(r"\(:objects([^)]*)\)", start)[1].split()

    def below(text: str) -> tuple[int, ...]:
        on = dict(re.findall(r"\(on\s+([^\s)]+)\s+([^\s)]+)\)", text))
        return tuple(names.index(on[name]) if name in on else len(names) for name in names)

    return Towers(below(start), below(goal))


def moves_alone(world, starts, rules, rng: np.random.Generator) -> np.ndarray:
    """What the rules take on each problem, as in a fit's test; NaN where they fail."""
    return moves_to_solve(roll_out(world, starts, partial(total, rules), rng, remember=False))


def competition(model) -> str:
    lengths = pd.read_csv(DATA / "ipc2000_blocks/plan_lengths.csv")
    problems = [
        read_pddl(DATA / f"ipc2000_blocks/problems/{name}.pddl") for name in lengths.problem
    ]
    moves = moves_alone(BlocksWorld((4, 11)), problems, model.rules, np.random.default_rng(0))
    ratio = moves.sum() / lengths.optimal_moves_computed.sum()
    return f"{np.isfinite(moves).sum()} of {len(moves)}, {ratio:.3f}"


def fewest_swaps(seed: int) -> float:
    """The optimum on a seed's test problems: slots less cycles."""
    torch.manual_seed(seed)
    graphs = [
        csr_array(np.eye(50)[list(values)])
        for values in SortingData(steps=50).task.simulation.problems(50)
    ]
    return np.mean([50 - connected_components(graph)[0] for graph in graphs])


def solved() -> str:
    rows = []
    for world in WORLDS:
        for seed in SEEDS:
            model, seconds, gigabytes, _ = run_fit("--config", world, "--seed_everything", seed)
            found = model.metrics
            moves = f"{found.get('test/moves_50', np.nan):.2f}"
            moves += f" (optimal {fewest_swaps(seed):.2f})" if world == "sorting" else ""
            rows.append(
                [
                    world,
                    seed,
                    len(model.rules),
                    f"{np.mean([r.nodes for r in model.rules]):.1f}",
                    f"{found['test/solved_10']:.1%}",
                    f"{found['test/solved_50']:.1%}",
                    moves,
                    competition(model) if world == "blocksworld" else "",
                    f"{seconds:.0f}",
                    f"{gigabytes:.2f}",
                ]
            )
    headers = [
        "world",
        "seed",
        "rules",
        "nodes per rule",
        "solved at 10",
        "solved at 50",
        "moves at 50",
    ]
    return table([*headers, "IPC solved, moves / optimal", "seconds", "GB"], rows)


def teacher_moves(world, state, rng) -> int:
    """The expert's moves on one problem, without noise."""
    moves = 0
    while not world.solved(state):
        legal = world.scene(state).legal
        state = world.after(state, legal[rng.choice(np.flatnonzero(world.expert(state, legal)))])
        moves += 1
    return moves


def looking_ahead(problems: int = 30) -> str:
    """BlocksWorld at 50 blocks. The teacher's figure is its mean over ten tries at each problem."""
    sizes = ["--data.test_sizes=[50]", f"--data.test_problems={problems}"]
    model = run_fit("--config", "blocksworld", *sizes, "--data.look_ahead=true").model
    torch.manual_seed(0)
    simulation = BlocksWorldData(steps=50, sizes=(4, 11), test_problems=problems).task.simulation
    starts = simulation.problems(50)
    rng = np.random.default_rng(0)
    teacher = np.mean([teacher_moves(simulation.world, x, rng) for x in starts * 10])
    alone = moves_alone(simulation.world, starts, model.rules, rng)
    rows = [
        ("the teacher", 1.0, teacher),
        ("the rules alone", np.isfinite(alone).mean(), np.nanmean(alone)),
        ("with look-ahead", model.metrics["test/solved_50"], model.metrics["test/moves_50"]),
    ]
    cells = [[name, f"{x:.0%}", f"{n:.1f}", f"{n / teacher:.3f}"] for name, x, n in rows]
    return table(["player", "solved", "moves", "moves / teacher's"], cells)


def adversarial() -> str:
    rows = []
    for world in WORLDS:
        for mode, rollouts in (("rollouts", 100), ("offline", 0)):
            flags = [
                "--config",
                world,
                "--config",
                "adversarial",
                "--model.objective.rollouts",
                rollouts,
            ]
            runs = [run_fit(*flags, "--seed_everything", seed) for seed in SEEDS[:2]]
            solved = [
                each((r.model.metrics[f"test/solved_{n}"] for r in runs), ".1%") for n in (10, 50)
            ]
            moves = each((r.model.metrics.get("test/moves_50", np.nan) for r in runs), ".1f")
            rules = each((len(r.model.rules) for r in runs), "d")
            rows.append(
                [world, mode, rules, *solved, moves, each((r.seconds for r in runs), ".0f")]
            )
    return table(
        ["world", "sampler", "rules", "solved at 10", "solved at 50", "moves at 50", "seconds"],
        rows,
    )
