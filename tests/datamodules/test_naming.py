from pathlib import Path
from random import Random

import pytest

import lfir
from benchmarks.synthetic import domains, puzzles
from lfir.datamodules import FactsData
from tests.support import refusal, run


def written(records):
    return str(domains.write_jsonl(records, Path("log.jsonl")))


def picking(steps):
    """The expert takes a red ball, and only its name tells red from the other colours."""
    rng, records = Random(0), []
    for episode in range(steps):
        balls = {f"b{rng.randrange(99)}": rng.choice(["red", "blue", "tan"]) for _ in range(4)}
        liked = [ball for ball, colour in balls.items() if colour == "red" or rng.random() < 0.02]
        facts = [f"colour({ball},{colour})" for ball, colour in balls.items()]
        legal, action = [f"take({ball})" for ball in balls], rng.choice(liked or list(balls))
        step = {"facts": facts, "legal": legal, "action": f"take({action})"}
        records.append({"episode": episode} | step)
    return records


def test_no_object_is_named_unasked():
    assert not FactsData(written(puzzles.hanoi(1000, 0, discs=2))).task.schema.objects


def test_objects_that_given_rules_mention_are_named_in_the_fit_and_its_test(capsys):
    Path("mine.txt").write_text('take(X) <- colour(X, "red")')
    flags = ["--config=facts", "--data.path", written(picking(300)), "--model.rules=mine.txt"]
    run("fit", *flags, "--model.discover=false", "--run_dir=run")
    model = lfir.load("run")
    assert model.schema.objects == ["red"] and model.rules[0].weight > 2
    run("test", "--run_dir=run")
    Path("mine.txt").write_text('take(X) <- colour(X, "redd")')
    assert "cannot name the object 'redd'" in refusal(capsys, "fit", *flags)


def test_a_rule_finds_the_listed_object_and_keeps_it_when_stored():
    flags = ["--data.objects=[red, blue, tan]", "--trainer.max_epochs=2", "--run_dir=run"]
    run("fit", "--config=facts", "--data.path", written(picking(600)), *flags)
    model, legal = lfir.load("run"), ["take(a)", "take(z)"]
    assert [str(rule) for rule in model.rules] == ['take(X) <- colour(X, "red")']
    assert model.action_probabilities(["colour(a,tan)", "colour(z,red)"], legal)["take(z)"] > 0.9
    without_red = model.action_probabilities(["colour(a,tan)", "colour(z,blue)"], legal)
    assert without_red["take(z)"] == pytest.approx(0.5)
    assert ", red)" in str(model.explain("log.jsonl", episode=1))


def test_a_misspelt_object_is_refused(capsys):
    flags = ["--data.path", written(picking(20)), "--data.objects=[redd]"]
    assert "log.jsonl has no 'redd'. Did you mean 'red'" in refusal(
        capsys, "fit", "--config=facts", *flags
    )
