"""Three analyses of public logs in a folder `choices`; docs/results.md names their sources."""

from pathlib import Path

import pandas as pd

import lfir

columns = {"episode": "episode", "time": "t", "action": "action", "group": "id"}

# Loss aversion: how much more a loss weighs than a gain.
gambles = pd.read_csv("choices/mixed_gambles.csv.gz").drop(columns="response_ms")
Path("gambles.txt").write_text("action <- per gain\naction <- per loss")
model = lfir.fit(
    gambles, **columns, rules="gambles.txt", discover=False, people="own", drift=False, test=0
)
weights = model.to_frame().reset_index().set_index("rule").weight
aversion = f"-{weights['action <- per loss']} / {weights['action <- per gain']}"
everyone = model.estimate(aversion)
each = model.estimate(aversion, people=gambles)
groups = model.estimate(aversion, people=gambles, by="gains_range_doubled")

# Which columns matter for bail, whether or not they have a rule.
bail = pd.read_csv("choices/bail.csv.gz")
model = lfir.fit(bail, **columns)
sex, race = model.effect(bail, "male"), model.effect(bail, "white")
report = model.effect(bail, "risk_report_shown")

# The share of each strategy, in each treatment of a repeated game.
strategies = Path(__file__).with_name("strategies.txt")
games = pd.read_csv("choices/prisoners_dilemma.csv.gz")
outcomes = ["partner_action", "payoff"]
model = lfir.fit(games, **columns, outcomes=outcomes, kinds=strategies, test=0)
treatment = ["continuation_probability", "mutual_cooperation_payoff"]
shares = model.shares(games, by=treatment)
people = model.people(games)
simulated = model.simulate(games, outcomes=lambda row: {"partner_action": "cooperate"}, seed=0)
