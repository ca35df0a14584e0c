"""Rewards against known truth, and on clinical data."""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path

from benchmarks import people_data
from benchmarks.common import DATA, SCRATCH, SEEDS, each, fit, listing, run_fit, table
from benchmarks.synthetic import mdps, taxi
from lfir.data.demonstrations import Options, total
from lfir.irl.counting import Network, counted
from lfir.irl.dynamics import MatrixDynamics
from lfir.irl.planning import plan
from lfir.irl.soft import anchor_reward
from lfir.logic.formula import Action
from lfir.planning.simulation import WorldSimulation
from lfir.planning.worlds.toll import TollRoads, entry_costs

BUS_STATES = 90
BUS = {"episode": "bus_id", "time": "period", "action": "action", "state": "state"}
BUS |= {"anchor_action": "replace", "discount": 0.9999, "ignore": "period"}
REWARD = {**mdps.COLUMNS, "anchor_action": "idle", "discount": mdps.DISCOUNT}


def bus_data(groups: list[int]) -> tuple[pd.DataFrame, np.ndarray]:
    """Rust's sample, and his transitions: a replaced engine moves on from state 0."""
    months = pd.read_csv(DATA / "rust_bus/bus_months.csv")
    months = months[months.group.isin(groups) & (months.period > 0)]
    keep = np.zeros((BUS_STATES, BUS_STATES))
    for step, share in months.increment.value_counts(normalize=True).items():
        keep[range(BUS_STATES), np.minimum(np.arange(BUS_STATES) + int(step), BUS_STATES - 1)] += (
            share
        )
    frame = months[["bus_id", "period", "state"]].assign(
        action=np.where(months["replace"], "replace", "keep")
    )
    return frame, np.stack([keep, np.tile(keep[0], (BUS_STATES, 1))])


def bus_estimates(groups: list[int], folder) -> tuple[list[float], list[float]]:
    """Replacement cost, slope and log-likelihood; and the first two's standard errors."""
    frame, transitions = bus_data(groups)
    (rules := folder / "bus.txt").write_text("reward keep <- true\nreward keep <- true per state\n")
    model = fit(
        frame,
        **BUS,
        transitions=transitions,
        rules=str(rules),
        discover=False,
        l2=0,
        validation=0,
        test=0,
    )
    policy = model.plan(pd.DataFrame({"state": range(BUS_STATES)}), transitions, soft=True)
    likelihood = np.log(
        policy.to_numpy()[frame.state, (frame.action == "replace").astype(int)]
    ).sum()
    cost, slope = model.reward_rules
    return [cost.weight, -1000 * slope.weight, likelihood], [
        cost.standard_error,
        1000 * slope.standard_error,
    ]


def bus() -> str:
    published = {
        "1 to 4": ([1, 2, 3, 4], "9.7558, 2.6275, -300.250"),
        "4": ([4], "10.0750, 2.2930, -163.584"),
    }
    rows = []
    for name, (groups, theirs) in published.items():
        (cost, slope, likelihood), errors = bus_estimates(groups, SCRATCH)
        rows.append(
            [
                name,
                f"{cost:.4f} ({errors[0]:.2f})",
                f"{slope:.4f} ({errors[1]:.2f})",
                f"{likelihood:.3f}",
                theirs,
            ]
        )
    frame, transitions = bus_data([1, 2, 3, 4])
    unaided = fit(frame, **BUS, transitions=transitions)
    headers = [
        "groups",
        "replacement cost (s.e.)",
        "maintenance slope (s.e.)",
        "log-likelihood",
        "published",
    ]
    found = "```text\n" + repr(unaided) + "\n```"
    return f"{table(headers, rows)}\n\nUnaided, on 85% of the buses of groups 1 to 4:\n\n{found}"


def _anchor_estimate(policy: np.ndarray, mdp: mdps.Planted, frame: pd.DataFrame) -> np.ndarray:
    options = Options.from_mask(
        [Action(name) for name in mdps.ACTIONS], np.ones(policy.shape, bool)
    )
    steps = frame.merge(mdp.states.reset_index(names="state")).sort_values(["machine", "day"])
    state = steps.state.to_numpy()
    goes_on = steps.day.to_numpy() < mdps.LENGTH - 1
    taken = 3 * state + np.searchsorted(mdps.ACTIONS, steps.action)
    moves = taken[goes_on], np.roll(state, -1)[goes_on]
    dynamics = counted(options, *moves, Network(options, mdp.states.to_numpy(), *moves))
    return anchor_reward(dynamics, policy.ravel(), options.kind == 0, mdps.DISCOUNT).reshape(-1, 3)


def planted() -> str:
    rows = []
    for seed in range(20, 30):
        mdp = mdps.machine(seed)
        changed = mdps.machine(seed, changed=True)
        frame = mdps.demonstrate(mdp, 40_000, seed)
        model = fit(frame, **REWARD, seed=seed)
        at_rows = pd.concat([frame, model.predict_proba(frame)], axis=1)
        by_state = at_rows.groupby(list(mdp.states))[mdps.ACTIONS].mean()
        policy = (
            mdp.states.join(by_state, on=list(mdp.states))[mdps.ACTIONS].fillna(1 / 3).to_numpy()
        )
        myopic = np.log(policy / policy[:, :1])
        estimates = (
            model.reward(mdp.states).to_numpy(),
            _anchor_estimate(policy, mdp, frame),
            myopic,
        )
        squares = [((found - mdp.reward)[:, 1:] ** 2).mean(1) for found in estimates]
        visits = mdp.states.join(frame.value_counts(list(mdp.states)), on=list(mdp.states))["count"]
        errors = [np.average(some, weights=visits.fillna(0)) ** 0.5 for some in squares]
        errors.insert(1, squares[0].mean() ** 0.5)
        best, random = (
            mdps.worth(changed, p)
            for p in (np.eye(3)[mdps.solve(changed, False).argmax(1)], np.full_like(policy, 1 / 3))
        )
        plans = (
            model.plan(changed.states, changed.transitions).to_numpy(),
            np.eye(3)[policy.argmax(1)],
        )
        kept = [(mdps.worth(changed, plan) - random) / (best - random) for plan in plans]
        rows.append(
            [
                seed,
                len(model.reward_rules),
                *(f"{e:.3f}" for e in errors),
                *(f"{k:.1%}" for k in kept),
            ]
        )
    headers = [
        "seed",
        f"rules ({mdps.PLANTED_RULES} planted)",
        "RMSE",
        "RMSE, states unweighted",
        "RMSE, anchor estimate",
        "RMSE, myopic",
    ]
    return table([*headers, "gain kept by planning", "gain kept by policy rules"], rows)


def discount() -> str:
    (planted := SCRATCH / "machine.txt").write_text(mdps.RULES)
    settings = {
        "planted": ({"rules": planted, "discover": False}, range(40, 80)),
        "discovered at 0.6": ({"discount": 0.6}, range(40, 50)),
    }
    rows = []
    for name, (options, seeds) in settings.items():
        found = []
        for seed in seeds:
            frame = mdps.demonstrate(mdps.machine(seed), 40_000, seed)
            model = fit(frame, **REWARD | options, estimate_discount=True, seed=seed)
            found.append([model.metrics[f"reward/discount{x}"] for x in ("", "_low", "_high")])
        estimate, low, high = np.transpose(found)
        inside = (low <= mdps.DISCOUNT) & (high >= mdps.DISCOUNT)
        counts = [f"{x.sum()} of {len(x)}" for x in (inside[:10], inside)]
        rows.append([name, each(estimate[:10]), *counts, f"{np.median(high - low):.2f}"])
    headers = ["rules", "the first ten estimates", "their intervals hold 0.9", "all intervals do"]
    return table([*headers, "median width"], rows)


def continuous() -> str:
    correlations = []
    counts = []
    for seed in SEEDS[:3]:
        frame, truth = mdps.continuous(40_000, seed)
        model = fit(frame, **REWARD, seed=seed)
        correlations.append(
            np.corrcoef(model.reward(frame).to_numpy()[:, 1:].ravel(), truth[:, 1:].ravel())[0, 1]
        )
        counts.append(len(model.reward_rules))
    return f"Correlation by seed: {each(correlations)}, with {each(counts, 'd')} rules (5 planted)."


def route(world, start, reward, discount: float) -> list:
    """The states that the best plan passes, up to a solved one or the first repeat."""
    graph = WorldSimulation(world, [start], (), 0, 0).explore()
    states = graph.states
    options = graph.options
    dynamics = MatrixDynamics(options, graph.moves)
    best = options.best(plan(dynamics, reward(states, options), discount))
    passed = [start]
    at = 0
    while not world.solved(passed[-1]) and passed[-1] not in passed[:-1]:
        option = best[at]
        passed.append(world.after(passed[-1], np.r_[options.kind[option], options.args[option]]))
        at = int(dynamics.matrix[[option]].toarray().argmax())
    return passed


def toll_ratio(model, problems: int, size: int) -> float:
    """The cost of the routes planned on the learned reward, over that of the cheapest."""
    world = TollRoads((8, 12))
    rng = np.random.default_rng(0)
    costs = np.zeros(2)
    for _ in range(problems):
        start = world.problem(size, rng, test=True)
        passed = route(world, start, partial(total, model.reward_rules), 1.0)
        price = entry_costs(start.graph)
        paid = sum(price[state.at] for state in passed[1:]) if world.solved(passed[-1]) else np.inf
        costs += (
            paid,
            shortest_path(start.graph.edges * price, indices=start.at)[start.graph.target],
        )
    return costs[0] / costs[1]


def toll() -> str:
    rows = []
    for seed in SEEDS:
        model = run_fit("--config", "toll_roads", "--seed_everything", seed).model
        rows.append(
            [
                seed,
                "; ".join(f"`{rule!r}`" for rule in model.reward_rules),
                f"{toll_ratio(model, 100, 200):.3f}",
            ]
        )
    return table(["seed", "reward rules", "cost / cheapest"], rows)


def taxi_plans() -> str:
    world = taxi.taxi()
    driver = taxi.expert(world, temperature=0.3)
    options = {"episode": "trip", "time": "step", "action": "action", "ignore": "step"}
    options |= {"state": "state", "terminal": "ended", "transitions": world.transitions}
    rows = []
    for seed, anchor in enumerate(("north", "east", "pickup")):
        frame = taxi.demonstrate(world, driver, 1500, seed)
        model = fit(frame, **options, anchor_action=anchor, discount=taxi.DISCOUNT, seed=seed)
        plans = [model.plan(world.states, world.transitions, cautious=x) for x in (True, False)]
        returns = [taxi.worth(world, x) for x in (driver, *map(np.asarray, plans))]
        rows.append([seed, anchor, len(model.reward_rules), *(f"{x:.2f}" for x in returns)])
    return table(["seed", "anchor", "reward rules", "expert", "plan", "without caution"], rows)


def clinical() -> str:
    mimic = [
        "mimic4",
        "--data.root",
        DATA / "mimic4_demo",
        "--model.anchor_action",
        "none",
        "--model.discount",
        0.9,
    ]
    rows = []
    shown = []
    icu = ["icu_sepsis", "--model.discount", 0.9]
    for name, flags in (("ICU-Sepsis", icu), ("MIMIC-IV demo", mimic)):
        model, seconds, *_ = run_fit("--config", *flags)
        losses = [f"{model.metrics[key]:.3f}" for key in ("test/log_loss", "test/reward_log_loss")]
        rows.append([name, len(model.rules), len(model.reward_rules), *losses, f"{seconds:.0f}"])
        rules = [rule for rule in model.reward_rules if not rule.rule.is_intercept]
        strongest = sorted(rules, key=lambda rule: -abs(rule.weight) / rule.standard_error)[:4]
        shown.append(f"The best-supported reward rules of {name}:\n\n{listing(strongest)}")
    headers = [
        "data",
        "policy rules",
        "reward rules",
        "log loss, policy rules",
        "log loss, implied policy",
        "seconds",
    ]
    log = people_data.sepsis()
    began = time.process_time()
    model = fit(log.train, **log.options, anchor_action="none", discount=0.9)
    losses = [f"{model.metrics[key]:.3f}" for key in ("test/log_loss", "test/reward_log_loss")]
    sizes = len(model.rules), len(model.reward_rules)
    rows.append(["Sepsis events", *sizes, *losses, f"{time.process_time() - began:.0f}"])
    return "\n\n".join([table(headers, rows), *shown])
