"""Rewards about states: acting on them, learning with them, and finding planted ones."""

from functools import cache, partial

import gymnasium
import numpy as np

import lfir
from benchmarks.common import SCRATCH, SEEDS, Run, each, run_fit, table
from benchmarks.planning import EVERY_THIRD, ROOT, best_known, is_valid
from benchmarks.synthetic import domains, planners
from benchmarks.synthetic.blocks import Blocks
from lfir.gym import AddReward
from lfir.logic.printing import definition_lines, rule_text
from lfir.logic.state_rules import progress
from lfir.planning.climbing import climb
from lfir.planning.worlds.blocksworld import BlocksWorld, Towers
from lfir.planning.worlds.experts import noisy_choice
from lfir.planning.worlds.sorting import Sorting

WORLDS = {"blocksworld": (BlocksWorld((4, 11)), 30), "sorting": (Sorting((4, 12)), 10)}
SIZE = 50
PDDL = ("ferry", "miconic", "blocksworld")
MOST_EPISODES = 50_000


def shown(model: lfir.Model) -> str:
    names = model.definitions
    lines = [f"{x.weight:+.3g}  {rule_text(x.rule, names)}" for x in model.reward_rules]
    lines += model.goal_lines()
    for line in reversed(definition_lines(names)):
        if line.split()[1].split("(")[0].rstrip(":") in "".join(lines):
            lines.append(line)
    return "```text\n" + "\n".join(lines) + "\n```"


@cache
def fitted(world: str, seed: int) -> Run:
    return run_fit("--config", world, "--model.discount", 0.9, "--seed_everything", seed)


def _expert_moves(world, state, rng) -> int:
    moves = 0
    while not world.solved(state):
        legal = world.scene(state).legal
        state = world.after(state, legal[noisy_choice(world.expert(state, legal), 0, rng)])
        moves += 1
    return moves


def worlds() -> str:
    rows = []
    for name, (world, problems) in WORLDS.items():
        rng = np.random.default_rng(100)
        starts = [world.problem(SIZE, rng, test=True) for _ in range(problems)]
        expert = np.array([_expert_moves(world, start, rng) for start in starts])
        for seed in SEEDS[:3]:
            model, seconds, *_ = fitted(name, seed)
            plans = [climb(world, x, partial(progress, model.reward_rules), 1, rng) for x in starts]
            done = np.array([plan is not None for plan in plans])
            ratio = sum(map(len, filter(None, plans))) / max(expert[done].sum(), 1)
            played = [f"{done.sum()} of {problems}", f"{ratio:.3f}", f"{seconds:.0f}"]
            rows.append([name, seed, len(model.reward_rules), *played])
    headers = ["world", "seed", "reward rules", "solved", "moves / expert's", "CPU seconds"]
    return "\n\n".join([table(headers, rows), *(shown(fitted(x, 0).model) for x in WORLDS)])


def solved_by_reward(model: lfir.Model, domain: str, level: str, numbers: range) -> list[tuple]:
    """For each problem that was solved, the plan's length and the best known."""
    moves = []
    for name in (f"p{number:02}.pddl" for number in numbers):
        problem = ROOT / domain / level / name
        if plan := lfir.solve(model, problem, by_reward=True):
            assert is_valid(ROOT / domain / "domain.pddl", problem, str(plan))
            moves.append((len(plan.actions), best_known()[domain, level, name]))
    return moves


def pddl() -> str:
    rows = []
    for domain in PDDL:
        paths = {"domain": "domain.pddl", "problems": "train", "plans": "plans"}
        flags = [f"--data.{option}={ROOT / domain / path}" for option, path in paths.items()]
        flags += ["--config=pddl", "--model.discount=0.9"]
        models = [run_fit(*flags, f"--seed_everything={seed}").model for seed in SEEDS[:3]]
        sizes = each((len(model.reward_rules) for model in models), "d")
        for level, numbers in (("easy", EVERY_THIRD), ("medium", EVERY_THIRD[:3])):
            solved = [solved_by_reward(model, domain, level, numbers) for model in models]
            found = f"{each(map(len, solved), 'd')} of {len(numbers)}"
            ratios = (f"{np.divide(*np.sum(moves, 0)):.3f}" if moves else "-" for moves in solved)
            rows.append([f"{domain}, {level}", sizes, found, ", ".join(ratios)])
    return table(["problems", "reward rules", "solved", "moves / best known"], rows)


def episodes_to_learn(env: gymnasium.Env, seed: int, start: float, explore: float) -> int:
    """Until 90 of the last 100 episodes were solved, by Q-learning from values of `start`."""
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    q, legal = {}, env.unwrapped.legal

    def values(state: Towers) -> np.ndarray:
        if state not in q:
            q[state] = start + 1e-9 * rng.random(len(legal(state)))
        return q[state]

    solved = []
    while sum(solved[-100:]) < 90 and len(solved) < MOST_EPISODES:
        state, _ = env.reset()
        ended = cut = False
        while not (ended or cut):
            own = values(state)
            choice = rng.integers(len(own)) if rng.random() < explore else own.argmax()
            state, reward, ended, cut, _ = env.step(legal(state)[choice])
            own[choice] = reward + (0 if ended else 0.9 * values(state).max())
        solved.append(ended)
    return len(solved)


def q_learning() -> str:
    rows = []
    for start, explore in ((0.0, 0.1), (0.0, 0.3), (1.0, 0.0), (1.0, 0.1)):
        plain = [episodes_to_learn(Blocks(), seed, start, explore) for seed in SEEDS]
        model = fitted("blocksworld", 0).model
        env = Blocks()
        paid = AddReward(env, model, env.describe, env.name)
        helped = [episodes_to_learn(paid, seed, start, explore) for seed in SEEDS]
        ratios = [f"{(sum(helped) - n) / (sum(plain) - n):.3f}" for n in (0, 100 * len(SEEDS))]
        rows.append([f"{start:g}", f"{explore:g}", each(plain, "d"), each(helped, "d"), *ratios])
    headers = ["first values", "random moves", "paid at the goal", "with the reward", "ratio"]
    return table([*headers, "ratio before those 100"], rows)


def implied_loss(model: lfir.Model, records: list[dict]) -> float:
    """The log loss of the reward's soft-optimal policy, under the puzzle's true moves."""
    pairs = [(state, goal) for goal in planners.STATES for state in planners.STATES]
    number = {frozenset(planners.facts(*pair)): index for index, pair in enumerate(pairs)}
    moves = [
        (index, action, number[frozenset(planners.facts(after, goal))])
        for index, (state, goal) in enumerate(pairs)
        for action, after in planners.moves(state).items()
        if state != goal
    ]
    policy = model.plan([planners.facts(*pair) for pair in pairs], moves, soft=True)
    chance = policy.set_index(["state", "action"]).probability.to_dict()
    steps = [x for x in records if "action" in x]
    return -np.mean(np.log([chance[number[frozenset(x["facts"])], x["action"]] for x in steps]))


def players() -> str:
    rows = []
    models = []
    for seed in SEEDS[:3]:
        path = domains.write_jsonl(planners.play(20_000, seed), SCRATCH / "players.jsonl")
        flags = ["--data.path", path, "--model.discount", planners.DISCOUNT]
        model, seconds, *_ = run_fit("--config", "facts", *flags, "--seed_everything", seed)
        test = planners.play(10_000, 100 + seed)
        true = -np.mean(np.log([x["chance"] for x in test if "action" in x]))
        losses = [f"{loss:.4f}" for loss in (true, implied_loss(model, test))]
        nodes = sum(rule.nodes for rule in model.rules)
        rows.append([seed, *losses, len(model.reward_rules), nodes, f"{seconds:.0f}"])
        models.append(model)
    headers = ["seed", "true policy", "reward", "reward rules", "policy nodes", "CPU seconds"]
    return f"{table(headers, rows)}\n\n{shown(models[0])}"
