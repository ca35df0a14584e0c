"""The defaults and limits that the manual states are the code's."""

import inspect
from pkgutil import resolve_name

import pytest
import yaml

from lfir.configuration import config_path
from tests.support import ROOT

# A page's words, and what fills each gap: `Class(argument)`, `module.CONSTANT` or `config key key`.
STATED = {
    "data": {
        "to hold out, {} each": ["datamodules.TableData(validation)"],
        "hold out, {} each": ["datamodules.TableData(test)"],
        "first of {} lines": ["datamodules.table.formats._HEADER_WITHIN"],
        "over {} values that are named": ["datamodules.table.identifiers._FEW"],
        "Up to {} alternatives": ["datamodules.table.layout.MOST_NAMED_ALTERNATIVES"],
        "| Columns | {:,} |": ["datamodules.table.source.MAX_COLUMNS"],
        "Named actions; alternatives of one choice; names of facts | {:,} |": [
            "datamodules.table.actions.MAX_ACTIONS"
        ],
        "| Kinds of event | {} |": ["datamodules.events.inference.MAX_KINDS"],
        "of an action | {}; {} |": [
            "logic.formula.MAX_FACT_ARITY",
            "logic.formula.MAX_ACTION_ARITY",
        ],
        "named objects | {}; {} |": [
            "datamodules.facts.records.MAX_OBJECTS",
            "datamodules.facts.naming.MAX_NAMED",
        ],
        "{} levels of nesting; {:,} nodes": ["logic.limits.MAX_NESTING", "logic.limits.MAX_NODES"],
    },
    "rules": {
        "`max_nodes` | {}, {} |": [
            "search.settings.SearchSettings(max_tests)",
            "search.settings.SearchSettings(max_nodes)",
        ],
        "| `penalty` | {:g} |": ["search.settings.SearchSettings(penalty)"],
        "| {} in `facts` |": ["facts model search max_total_nodes"],
        "at which {} or more rows pile up": ["datamodules.table.grids._PILED"],
        "round bins if there are over {}": ["datamodules.table.grids._MOST_BINS"],
    },
    "reading": {
        "fewer than {} groups": ["data.episodes.FEWEST"],
        "up to {} actions": ["report.boosting._MOST_ACTIONS"],
        "learns from at most {:,} steps": ["report.boosting._MOST_STEPS"],
        "up to {:,} steps of all people": ["search.effects.MOST_STEPS"],
    },
    "people": {
        "| `{}`, the default": ["RuleLearner(people)"],
        "over {} actions": ["choice.personal.MOST_ACTIONS"],
        "leaves it {} epochs": ["search.reading.READER_EPOCHS"],
    },
    "rewards": {
        "`--model.temperature` ({:g})": ["RuleLearner(temperature)"],
        "at most {:,} states": ["data.transitions.MOST_STATES"],
        "at most {:,} distinct rows, seen {} times": [
            "irl.table_mdp._MOST_COUNTED",
            "irl.table_mdp._VISITS_TO_COUNT",
        ],
        "is below {:.0%} in": ["irl.verdict.RARE"],
        "loss is {:.0%} above": ["irl.verdict._FAR_WORSE"],
        "take {:.0%} off": ["irl.verdict._HISTORY_MATTERS"],
        "up to {:,} values": ["datamodules.trajectories.steps.MOST_NUMBERS"],
        "`l2` is {:f}": ["trajectories model objective init_args l2"],
        "is {:f}, so that": ["training.notebook._AGENTS_L2"],
        "the rules play {} episodes": ["gym.environment.TESTED"],
        "cut off at {:,} steps": ["gym.playing.MOST_STEPS"],
        "by default {}. Where": ["gym.paying.USUAL_DISCOUNT"],
    },
    "planning": {
        "and {:,} in `lfir solve`": ["planning.solving.MAX_OBJECTS"],
        "{:,} legal actions": ["planning.pddl.strips.MAX_LEGAL"],
        "`--data.practice` ({})": ["datamodules.PddlData(practice)"],
        "`--seconds` ({:g})": ["solve(seconds)"],
        "recorded for {:,} steps": ["datamodules.SimulatorData(steps)"],
        "at random in {:.0%}": ["datamodules.SortingData(noise)"],
        "play {} new problems each of sizes {[0]} and {[1]}": [
            "datamodules.SortingData(test_problems)",
            "datamodules.SortingData(test_sizes)",
            "datamodules.SimulatorData(test_sizes)",
        ],
    },
    "mimic": {
        "with {} rules for each class": ["mimic4 model search max_rules"],
        "`vitals_max_age` ({})": ["datamodules.MimicData(vitals_max_age)"],
        "`labs_max_age` ({})": ["datamodules.MimicData(labs_max_age)"],
        "`lab_delay` ({})": ["datamodules.MimicData(lab_delay)"],
        "`min_age` ({})": ["datamodules.MimicData(min_age)"],
    },
    "training": {
        "at width {} with": ["generator.PathDecoder(width)"],
        "rules of {:,} generated tasks": ["pretrain data init_args tasks"],
        "pretrains on {} tasks": ["benchmark data init_args tasks"],
        "first {[0]}, {[1]} and {[2]:,} trees": ["search.trials.COUNTS"] * 3,
    },
    "method": {
        "half-life of at least {:g} steps": ["choice.estimation.SHORTEST_HALF_LIFE"],
        "worth one weight of {}": ["choice.prior.SCALE"],
        "rule's weight | {};": ["irl.objectives.Likelihood(l2)"],
        "its {} commonest labels": ["data.invention._MOST_CATEGORIES"],
        "Up to {} pairs": ["data.invention._MOST_PAIRS"],
        "up to {} columns": ["data.memories._MOST_KEYS"],
        "By default that is {}": ["search.search.PATIENCE"],
        "max_steps` ({:,})": ["search.settings.SearchSettings(max_steps)"],
        "up to {} nats a step": ["search.regrouping._MOST_LOST"],
        "up to {:,} of a relational log": ["search.residuals._MOST_STEPS"],
        "each node as {:.1%}": ["search.practice._PER_NODE"],
    },
}


def value(source):
    if " " in source:
        name, *keys = source.split()
        found = yaml.safe_load(config_path(name).read_text())
        for key in keys:
            found = found[key]
        return found
    name, _, argument = source.removesuffix(")").partition("(")
    found = resolve_name(f"lfir.{name}")
    return inspect.signature(found).parameters[argument].default if argument else found


@pytest.mark.parametrize("page", STATED)
def test_a_page_states_what_the_code_does(page):
    text = " ".join((ROOT / f"docs/{page}.md").read_text().split())
    said = [words.format(*map(value, sources)) for words, sources in STATED[page].items()]
    assert [words for words in said if words not in text] == []
