"""`rules.json`: reading a stored model, of any format so far."""

import json
from pathlib import Path
from typing import Any

from lfir.choice.kinds import Kinds
from lfir.choice.own import Own, Spread
from lfir.choice.population import Population
from lfir.choice.traits import Traits
from lfir.data.schema import Schema
from lfir.datamodules.events.recipe import EventRecipe
from lfir.datamodules.events.schema import EventSchema
from lfir.datamodules.facts.schema import FactSchema
from lfir.datamodules.table.schema import TableSchema
from lfir.errors import InputError
from lfir.files import read_text
from lfir.irl.mdp import RewardScale
from lfir.irl.support import Support
from lfir.logic.parsing import parse_rules
from lfir.logic.weighted import Fitted, WeightedRule
from lfir.migrations import upgrade_rules
from lfir.model import Model

RULES = "rules.json"
RULES_TEXT = "rules.txt"
CONFIG = "config.yaml"
METRICS = "metrics.json"
CHECKPOINT = "checkpoints/last.ckpt"


def _schema(document: dict[str, Any]) -> Schema:
    stored = document["schema"]
    if document["kind"] == "events":
        return EventSchema(EventRecipe(**stored["recipe"]), TableSchema(**stored["table"]))
    return {"table": TableSchema, "facts": FactSchema}[document["kind"]](**stored)


def _population(document: dict[str, Any], policy: list[WeightedRule]) -> Population | None:
    if "people" not in document:
        return None
    stored = document["people"]
    deviations = {
        rule.rule: tuple(map(float, entry["deviations"]))
        for rule, entry in zip(policy, document["rules"], strict=True)
        if "deviations" in entry
    }
    if stored["model"] == "kinds":
        return Kinds(tuple(stored["shares"]), deviations, tuple(stored.get("names", ())))
    entries = zip(policy, document["rules"], strict=True)
    own = Own({rule.rule: Spread(**x["spread"]) for rule, x in entries if "spread" in x})
    if stored["model"] == "own":
        return own
    traits = Traits.restore(stored, deviations, own)
    if len(traits.encoding.reference) != len(policy):
        raise ValueError("the reader was trained for other rules")
    return traits


def from_json(text: str, source: str | Path) -> Model:
    try:
        document = json.loads(text)
        upgrade_rules(document, source)
        schema = _schema(document)

        def rule(entry: dict[str, Any], mark: str = "") -> WeightedRule:
            place = f"{source}, {entry['text']}"
            (line,) = parse_rules(f"{mark}0 {entry['text']}", schema.signature, place).lines
            interval = entry["interval"] and (entry["interval"][0], entry["interval"][1])
            if line.free:
                raise InputError(f"{place}: a number is missing. Write one in place of the ?.")
            numbers = tuple(
                Fitted(x["kind"], x["value"], (x["interval"][0], x["interval"][1]))
                for x in entry.get("parameters", ())
            )
            weight, error = float(entry["weight"]), entry["standard_error"]
            possible = float(entry.get("possible_spread", 0))
            return WeightedRule(line.rule, weight, error, interval, numbers, possible)

        policy = [rule(entry) for entry in document["rules"]]
        return Model(
            schema,
            policy,
            [rule(entry, "reward ") for entry in document["reward_rules"]],
            document["reward_scale"] and RewardScale(**document["reward_scale"]),
            parse_rules("\n".join(document["definitions"]), None, str(source)).definitions,
            document["metrics"],
            population=_population(document, policy),
            goal=parse_rules(document.get("goal", ""), schema.signature, f"{source}, goal").goal,
            failed_checks=document.get("failed_checks", []),
            support=Support(**document["support"]) if "support" in document else None,
            correlations={
                frozenset((one.rule, other.rule)): float(value)
                for one, entry in zip(policy, document["rules"], strict=True)
                for other, value in zip(policy, entry.get("correlations", ()), strict=False)
                if value
            },
        )
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"{source} is not a complete rules file ({type(error).__name__}: {error}). "
            "Restore it, or fit again."
        ) from error


def load(path: Path) -> Model:
    if path.is_dir() and not (path / RULES).exists():
        advice = f"Resume it: lfir fit --ckpt_path {path / CHECKPOINT}"
        begun = (path / CONFIG).exists()
        raise InputError(f"{path} has no {RULES}. {advice if begun else 'Name a run folder.'}")
    file = path / RULES if path.is_dir() else path
    return from_json(read_text(file), file)
