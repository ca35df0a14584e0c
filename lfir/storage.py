"""`rules.json`: a model as plain data."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from lfir.errors import InputError
from lfir.files import read_text, write_text
from lfir.logic.parsing import parse_rules
from lfir.logic.printing import definition_lines
from lfir.model import Model, RewardScale, WeightedRule
from lfir.sources.facts.scenes import FactSchema
from lfir.sources.table.schema import TableSchema

FORMAT = 1
RULES, RULES_TEXT, CONFIG, METRICS = "rules.json", "rules.txt", "config.yaml", "metrics.json"
CHECKPOINT = "checkpoints/last.ckpt"


def to_json(model: Model) -> str:
    def entry(rule: WeightedRule) -> dict[str, Any]:
        doubt = {"standard_error": rule.standard_error, "interval": rule.interval}
        return {"text": str(rule), "weight": rule.weight, **doubt}

    schema = model._schema
    document = {
        "format_version": FORMAT,
        "rules": [entry(rule) for rule in model.rules],
        "reward_rules": [entry(rule) for rule in model.reward_rules],
        "definitions": definition_lines(model._definitions),
        "reward_scale": model._reward_scale and model._reward_scale._asdict(),
        "metrics": dict(model.metrics),
        "kind": "table" if isinstance(schema, TableSchema) else "facts",
        "schema": {field.name: getattr(schema, field.name) for field in fields(schema)},
    }
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def check_format(version: Any, source: str | Path) -> None:
    if version != FORMAT:
        raise InputError(f"{source} has format {version}; this lfir reads {FORMAT}. Upgrade lfir.")


def from_json(text: str, source: str | Path) -> Model:
    try:
        document = json.loads(text)
        check_format(document["format_version"], source)
        schema = {"table": TableSchema, "facts": FactSchema}[document["kind"]](**document["schema"])

        def rule(entry: dict[str, Any]) -> WeightedRule:
            (line,) = parse_rules(
                entry["text"], schema.signature, f"{source}, {entry['text']}"
            ).lines
            interval = entry["interval"] and (entry["interval"][0], entry["interval"][1])
            return WeightedRule(
                line.rule, float(entry["weight"]), entry["standard_error"], interval
            )

        return Model(
            schema,
            [rule(entry) for entry in document["rules"]],
            [rule(entry) for entry in document["reward_rules"]],
            document["reward_scale"] and RewardScale(**document["reward_scale"]),
            parse_rules("\n".join(document["definitions"]), None, str(source)).definitions,
            document["metrics"],
        )
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"{source} is not a complete rules file ({type(error).__name__}: {error}). "
            "Restore it, or fit again."
        ) from error


def save(model: Model, path: str | Path) -> None:
    write_text(path, to_json(model))


def load(path: Path) -> Model:
    if path.is_dir() and not (path / RULES).exists():
        advice = f"Resume it: lfir fit --ckpt_path {path / CHECKPOINT}"
        begun = (path / CONFIG).exists()
        raise InputError(f"{path} has no {RULES}. {advice if begun else 'Name a run folder.'}")
    file = path / RULES if path.is_dir() else path
    return from_json(read_text(file), file)
