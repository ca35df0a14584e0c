"""Whether the generator earns its place, for each backbone."""

import time
from functools import partial
from random import Random

import numpy as np
import torch

from benchmarks.common import SEEDS, each, span, table
from lfir.configuration import config_path
from lfir.data.demonstrations import total
from lfir.datamodules.base import BATCHES_PER_ROUND
from lfir.generator.generator import teaching_loss
from lfir.training.command import Command
from lfir.training.trainer import quiet_lightning

BACKBONES = ("uniform", "default", "transformer", "gru", "sequential_ast", "mlp_decoder")
WORLDS = ("blocksworld", "sorting")
TREES = 6000
SECONDS = 5.0
ROUNDS = 6


class Bench:
    """One world and backbone, driven round by round without the Trainer."""

    def __init__(self, world: str, backbone: str, seed: int, *flags: str) -> None:
        names = [world] + [f"backbones/{backbone}"] * (backbone != "default")
        args = [*(f"--config={config_path(name)}" for name in names), f"--seed_everything={seed}"]
        with quiet_lightning():
            command = Command("fit", [*args, "--data.steps=2200", *flags], None)
        self.module = command.model
        self.rng = np.random.default_rng(seed)
        self.module.prepare(command.datamodule.task)
        self.search, self.sampler = self.module.discovery.policy[0]
        self.generator = None if self.module.uniform else self.module.generator
        self.optimiser = self.module.configure_optimizers()

    def sample(self, *_) -> list:
        count = self.search.settings.proposals
        return self.sampler.propose(self.generator, self.search.fit, count, self.rng)

    def teach(self) -> None:
        for _ in range(BATCHES_PER_ROUND if self.generator and self.sampler.trees else 0):
            self.optimiser.zero_grad()
            teaching_loss(
                *self.generator(self.sampler.batch(self.rng)), self.module.entropy_weight
            ).backward()
            self.optimiser.step()


def first_rule(bench: Bench, trees: int = TREES, seconds: float = SECONDS) -> tuple[float, float]:
    """Against the empty model, the best g^2 / 2h after so many distinct trees, and so long."""
    search = bench.search
    seen = set()
    elites = []
    curve = []
    search.begin(Random(0))

    def gains(sums) -> np.ndarray:
        hits, mass, squares, _ = sums(search.fit.point.probabilities, 0.0).T
        return (hits - mass) ** 2 / (2 * (mass - squares + 1))

    began = time.monotonic()
    while len(seen) < trees or time.monotonic() - began < seconds:
        fresh = [
            r
            for r in dict.fromkeys(bench.sample())
            if r not in seen and search.proposer.allowed(r.body)
        ]
        fresh = fresh[: trees - len(seen)] if len(seen) < trees else fresh
        seen.update(fresh)
        elites = search.proposer.score(gains, fresh + [move.rule for move in elites], 128)
        curve.append((len(seen), time.monotonic() - began, elites[0].gain))
        if bench.generator:
            bench.sampler.choose_targets(search.fit, [move.rule for move in elites])
            bench.teach()
    by_count = max(gain for count, _, gain in curve if count <= trees)
    return by_count, max(gain for _, clock, gain in curve if clock <= max(seconds, curve[0][1]))


def window_advantage(bench: Bench) -> float:
    """Nats by which the best trees are likelier with their own windows than with others."""
    batch = bench.sampler.batch(bench.rng, windows=256)
    shuffled = batch._replace(owner=bench.rng.permutation(256)[batch.owner])
    with torch.no_grad():
        return float((bench.generator(batch)[0] - bench.generator(shuffled)[0]).mean())


def alone() -> str:
    rows = []
    controls = {}
    for world in WORLDS:
        for backbone in BACKBONES:
            gains = []
            advantages = []
            for seed in SEEDS:
                bench = Bench(world, backbone, seed, "--model.search.edits=0")
                gains.append(first_rule(bench))
                advantages += [window_advantage(bench)] if bench.generator else []
            by_count, by_time = np.array(gains).T
            control = controls.setdefault(world, (by_count, by_time))
            leads = [
                f"{a.mean() / b.mean() - 1:+.0%}"
                for a, b in zip((by_count, by_time), control, strict=True)
            ]
            rows.append(
                [
                    world,
                    backbone,
                    each(by_count, ".0f"),
                    leads[0],
                    each(by_time, ".0f"),
                    leads[1],
                    each(advantages, ".2f"),
                ]
            )
    headers = [
        "world",
        "backbone",
        f"gain at {TREES:,} trees",
        "lead",
        f"gain at {SECONDS:.0f} s",
        "lead",
    ]
    return table([*headers, "own windows, nats"], rows)


def with_edits() -> str:
    rows = []
    for world in WORLDS:
        for backbone in BACKBONES:
            reached = [
                _first_solution(
                    Bench(
                        world, backbone, seed, "--data.test_sizes=[20]", "--data.test_problems=30"
                    )
                )
                for seed in SEEDS
            ]
            trees, seconds = np.array([found for found in reached if found] or [(np.nan, np.nan)]).T
            rows.append(
                [
                    world,
                    backbone,
                    f"{sum(map(bool, reached))} of {len(reached)}",
                    span(trees),
                    span(seconds, ".1f"),
                ]
            )
    return table(
        ["world", "backbone", f"solved within {ROUNDS} rounds", "trees scored", "seconds"], rows
    )


def _first_solution(bench: Bench) -> tuple[int, float] | None:
    """The effort until the best rules solve all problems within 3% of the expert's moves."""
    discovery = bench.module.discovery
    source = discovery.task.simulation
    world = source.world
    seconds = 0.0
    expert = 0
    for state in source.problems(20):
        while not world.solved(state):
            legal = world.scene(state).legal
            state = world.after(
                state, legal[bench.rng.choice(np.flatnonzero(world.expert(state, legal)))]
            )
            expert += 1 / source.test_problems
    for _ in range(ROUNDS):
        began = time.monotonic()
        discovery.run_round(discovery.policy, bench.sample, lambda item: [item], 0)
        bench.teach()
        seconds += time.monotonic() - began
        found = source.evaluate(partial(total, discovery.draft().rules))
        if found["solved_20"] == 1 and found["moves_20"] <= 1.03 * expert:
            return discovery.scored, seconds
    return None
