from pathlib import Path

import numpy as np
import pytest

import lfir
from benchmarks.synthetic import domains, tables
from benchmarks.trust import matches
from lfir.logic.formula import size
from tests.support import fit, run

FRAME = tables.planted(4000, seed=2, useless=1).frame


def texts(model):
    return [str(rule) for rule in model.rules if not str(rule).endswith("<- true")]


def test_planted_rules_are_found_and_predict_as_well_as_the_truth(planted_model):
    frame, truth = tables.planted(10_000, seed=99, useless=2)
    best = tables.log_loss(truth, frame.action)
    assert tables.log_loss(planted_model.predict_proba(frame), frame.action) < best + 0.01
    assert min(matches(planted_model, frame)) > 0.8
    untrained = fit(FRAME, **tables.COLUMNS, discover=False)
    assert tables.log_loss(untrained.predict_proba(frame), frame.action) > best + 0.1


def test_no_rule_survives_shuffled_actions():
    shuffled = FRAME.assign(action=np.random.default_rng(0).permutation(FRAME.action))
    assert texts(fit(shuffled, **tables.COLUMNS)) == []


def test_held_out_rows_have_no_say_in_rules_or_weights():
    from lfir.datamodules import TableData

    task = TableData(FRAME, **tables.COLUMNS).task
    changed, held_out = FRAME.copy(), task.data.row[task.steps("test")]
    changed.loc[held_out, ["temperature", "action"]] = [41.05, "fluids"]
    first, second = (fit(frame, **tables.COLUMNS, max_epochs=2) for frame in (FRAME, changed))
    assert first.to_text() == second.to_text()


def test_a_sample_is_searched_and_all_steps_place_the_threshold():
    rng = np.random.default_rng(0)
    frame = FRAME[["patient", "hour"]].assign(x=rng.uniform(0, 100, len(FRAME)).round(1))
    frame["action"] = np.where(
        rng.random(len(frame)) < np.where(frame.x > 73.5, 0.99, 0.01), "go", "stay"
    )
    assert texts(fit(frame, **tables.COLUMNS, max_steps=200)) == ["go <- x > 73.5"]


def test_a_smooth_effect_becomes_a_scaled_rule_unless_those_are_off():
    frame = tables.smooth(3000, 0).frame
    assert any(" per " in text for text in texts(fit(frame, **tables.COLUMNS, max_epochs=2)))
    assert not any(
        " per " in t for t in texts(fit(frame, **tables.COLUMNS, max_epochs=1, scaled=False))
    )


def test_the_user_can_pin_forbid_cap_and_fix_a_sign():
    Path("mine.txt").write_text(
        "define frail: age > 85 and noise0 > 0\npin treat <- frail\n"
        "negative fluids <- pressure <= 95\ntreat <- noise0 > 1\n"
    )
    limits = {"forbid": ["lactate"], "max_rules": 6, "max_nodes": 3}
    model = fit(FRAME, **tables.COLUMNS, rules="mine.txt", **limits)
    weights = {str(rule): rule.weight for rule in model.rules}
    assert "treat <- frail" in model.to_text()
    assert weights["fluids <- pressure <= 95"] == 0
    assert "treat <- noise0 > 1" not in weights
    assert "lactate" not in model.to_text()
    assert len(weights) == 6
    assert max(size(rule.rule.body) for rule in model.rules) <= 3
    assert model.metrics["test/log_loss"] < model.metrics["test/given_rules_log_loss"] - 0.02


def test_a_named_predicate_is_preferred_to_its_threshold():
    model = fit(FRAME, **tables.COLUMNS, predicates={"fever": "temperature > 38.2"})
    assert any("fever" in text and "temperature" not in text for text in texts(model))


def test_redundancy_in_the_starting_rules_does_not_survive():
    Path("mine.txt").write_text(
        "fluids <- pressure <= 95 and pressure <= 200\nfluids <- not not pressure <= 95.1\n"
    )
    found = texts(fit(FRAME, **tables.COLUMNS, rules="mine.txt", max_epochs=2))
    assert [text for text in found if "pressure" in text] == ["fluids <- pressure <= 95"]


def test_a_needless_closure_does_not_survive():
    log = domains.write_jsonl(domains.demonstrate(domains.Lift, 1000, 0), Path("log.jsonl"))
    Path("mine.txt").write_text("leave(X, Y) <- wants+(X, Y)")
    run(
        "fit",
        "--config=facts",
        "--data.path",
        log,
        "--run_dir=run",
        "--model.rules=mine.txt",
        "--trainer.max_epochs=1",
    )
    assert "wants+" not in lfir.load("run").to_text()


def test_intervals_cover_pinned_weights():
    Path("mine.txt").write_text(tables.PLANTED)
    truth, covered = lfir.logic.parsing.parse_rules(tables.PLANTED).lines, []
    for seed in range(15):
        model = fit(
            tables.planted(3000, seed, 0).frame, **tables.COLUMNS, rules="mine.txt", discover=False
        )
        bounds = {rule.rule: rule.interval for rule in model.rules}
        covered += [bounds[line.rule][0] < line.weight < bounds[line.rule][1] for line in truth]
        assert max(high - low for low, high in bounds.values()) < 2
    assert 0.88 < np.mean(covered) < 1


def test_intervals_widen_when_an_episode_repeats_itself():
    once = FRAME[FRAME.hour == 0]
    repeated = once.loc[once.index.repeat(16)].assign(hour=list(range(16)) * len(once))
    first, second = (fit(f, **tables.COLUMNS, discover=False).rules[0] for f in (once, repeated))
    assert second.standard_error == pytest.approx(first.standard_error, rel=0.05)


def test_refits_report_how_often_a_rule_returns():
    fit(FRAME, **tables.COLUMNS, refits=2, max_rules=4, run_dir="run")
    assert "Found again</dt><dd>100%" in Path("run/report.html").read_text()


@pytest.mark.parametrize("domain", [domains.Ferry, domains.Lift])
def test_a_new_relational_domain_is_solved_at_a_larger_size(domain):
    log = domains.write_jsonl(domains.demonstrate(domain, 2000, 0), Path("log.jsonl"))
    run("fit", "--config=facts", "--data.path", log, "--run_dir=run", "--model.uniform=true")
    model = lfir.load("run")
    moves = [
        [domains.moves(domain, 12, k, p) for k in range(5)]
        for p in (domains.greedy(model), domain.expert)
    ]
    assert sum(moves[0]) <= 1.1 * sum(moves[1])
    assert len(model.rules) <= 12


@pytest.mark.parametrize("rollouts", [0, 40])
def test_the_adversarial_objective_learns_to_sort(rollouts):
    flags = [
        "--data.steps=1200",
        "--data.test_sizes=[10]",
        "--data.test_problems=40",
        "--trainer.max_epochs=3",
    ]
    run(
        "fit",
        "--config=sorting",
        "--config=adversarial",
        f"--model.objective.rollouts={rollouts}",
        "--run_dir=run",
        *flags,
    )
    assert lfir.load("run").metrics["test/solved_10"] >= 0.95
