"""A model's rules as an agent: one observation in, one action out."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from gymnasium.spaces import Box, Space

from lfir.choice.forecasts import chances, forecasts
from lfir.data.demonstrations import Options, total
from lfir.data.schema import Log
from lfir.datamodules.facts.records import Step, scene_of
from lfir.datamodules.facts.scenes import pack_scenes
from lfir.datamodules.facts.schema import FactLog, FactSchema
from lfir.datamodules.table.schema import TableSchema
from lfir.datamodules.trajectories.steps import flattened
from lfir.errors import InputError
from lfir.gym import rows
from lfir.gym.translation import Describe, Legal, NameAction, Translation
from lfir.logic.packed import Array
from lfir.logic.states import States
from lfir.model import Model

REMEMBERED = 1 << 14
"""How many recent states keep their answers."""
_READINGS = 1000


class Moment(NamedTuple):
    """A state in the rules' words, with the legal actions by name if those can be listed."""

    state: dict[str, Any]
    offered: dict[str, Any] | None


def frozen(state: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    """A state as a key, which `thawed` turns back."""
    return (*((k, (*x.items(),) if isinstance(x, dict) else x) for k, x in state.items()),)


def thawed(key: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    state = dict(key)
    return state | {"numbers": dict(state["numbers"])} if "facts" in state else state


class Policy:
    """Gives the rules' likeliest action, or an amount's median. Call `reset` between episodes.

    Args:
        model: One that was fitted on a table, on facts or on trajectories.
        space: The environment's `action_space`.
        describe: From an observation to its facts, or to a row as a dict.
        name_action: From an action to its name in the rules, such as `move(a,b)`.
        legal: From an observation to the actions that are allowed. By default all are.
    """

    def __init__(
        self,
        model: Model,
        space: Space[Any],
        describe: Describe | None = None,
        name_action: NameAction = str,
        legal: Legal | None = None,
    ) -> None:
        schema = model.schema
        if not isinstance(schema, TableSchema | FactSchema) or getattr(schema, "alternative", None):
            raise InputError("An agent needs a model of steps, not of events or a long table.")
        self.model, self.schema = model, schema
        names = schema.observed if isinstance(schema, TableSchema) else ()
        self.words = Translation(space, describe, name_action, legal, names)
        terms = [term for rule in model.rules for term in rule.rule.terms]
        self._columns: list[str] = []
        self._looks_back = bool(model.population) or any(term.looks_back for term in terms)
        if isinstance(schema, TableSchema):
            self._columns, past = schema.columns_used(terms)
            self._looks_back |= past or (schema.history and not schema.choices)
        self._quick = self._quick_scorer()
        self._past: list[tuple[Moment, Any]] = []
        self._readings: dict[Any, Log] = {}
        self._remembered = lru_cache(REMEMBERED)(
            lambda state, offered: self._chances(Moment(thawed(state), dict.fromkeys(offered)))
        )

    def _quick_scorer(self) -> Callable[[rows.Row], list[float]] | None:
        """For rules that choose among fixed actions by the present step's numbers alone."""
        schema, rules = self.schema, self.model.rules
        if self._looks_back or not isinstance(schema, TableSchema) or len(schema.actions) > 1:
            return None
        plain = not (schema.legal or schema.missing or schema.attributes or schema.amounts)
        plain &= all(x.rule.action.name in schema.action_names for x in rules)
        plain &= all(rows.is_numeric(term) for x in rules for term in x.rule.terms)
        plain &= {*self._columns} <= {*schema.numbers} - {*schema.levels}
        return rows.scorer(rules, [*schema.action_names]) if plain else None

    def __call__(self, observation: Any) -> Any:
        moment = self.see(observation)
        if moment.offered is None:
            action = self._best_parts(moment)
        else:
            action = [*moment.offered.values()][self.chances(moment).argmax()]
        self.took(moment, action)
        return action

    def sibling(self) -> "Policy":
        """One for another episode that runs alongside. It shares all that this one remembers."""
        other = copy(self)
        other.reset()
        return other

    def reset(self) -> None:
        """Forget the episode so far."""
        self._past = []

    def see(self, observation: Any) -> Moment:
        return Moment(self.words.state(observation), self.words.offered(observation))

    def took(self, moment: Moment, action: Any) -> None:
        """Add a step to the episode, for rules about the past."""
        if self._looks_back:
            self._past.append((moment, action if moment.offered else np.array(action)))

    def chances(self, moment: Moment) -> Array:
        """The chance of each offered action. One that the model does not know has none."""
        if self._looks_back:
            return self._chances(moment)
        return self._remembered(frozen(moment.state), (*(moment.offered or ()),))

    def fitness(self, moment: Moment, action: Any) -> float:
        """An action's chance over that of the likeliest. A vector's is the mean over its parts."""
        if moment.offered is not None:
            found = dict(zip(moment.offered, self.chances(moment).tolist(), strict=True))
            return found.get(self.words.name_action(action), 0.0) / max(found.values())
        ratios = []
        for part, (states, options, scores) in zip(
            np.ravel(action), self._scored(moment), strict=True
        ):
            some = _last(options.discrete, chances(options, scores, states))
            if options.amount:
                ratios.append(some[options.amount.bin_of(part)] / some.max())
            else:
                ratios.append(some[_values(options) == part].sum() / some.max())
        return float(np.mean(ratios))

    def _chances(self, moment: Moment) -> Array:
        offered = [*(moment.offered or ())]
        if isinstance(self.schema, FactSchema):
            return self._of_facts(moment, self.schema)
        known, scores = self._of_row(moment, self.schema)
        by_name = dict(zip(known, scores, strict=True))
        if by_name.keys().isdisjoint(offered):
            raise InputError(
                f"The rules know the actions {', '.join(known[:5])}, but the environment offers "
                f"{', '.join(offered[:5])}. Pass name_action."
            )
        found = np.array([by_name.get(name, -np.inf) for name in offered])
        found = np.exp(found - found.max())
        return found / found.sum()

    def _of_row(self, moment: Moment, schema: TableSchema) -> tuple[Sequence[str], list[float]]:
        """The actions that the model offers, and their scores."""
        cells = [moment.state.get(name) for name in self._columns]
        if self._quick and all(isinstance(x, float | int) and math.isfinite(x) for x in cells):
            return schema.action_names, self._quick(moment.state)
        (_, options, scores), *others = self._scored(moment)
        if others or options.amount:
            raise InputError("This model chooses amounts or several things. It needs a Box.")
        known = [options.actions[kind].name for kind in _last(options, options.kind)]
        return known, _last(options, scores).tolist()

    def _of_facts(self, moment: Moment, schema: FactSchema) -> Array:
        steps = [self._step(*x) for x in self._past]
        step = self._step(moment, None)
        if self._looks_back:
            found = self.model.probabilities(FactLog([*steps, step], schema)).probability
            return found.to_numpy()[-len(step.legal) :]
        scene, _, places = scene_of(step, schema)
        states, options = pack_scenes([scene], schema)
        return np.exp(options.log_softmax(total(self.model.rules, states, options)))[places]

    def _step(self, moment: Moment, action: Any) -> Step:
        if "facts" not in moment.state or not moment.offered:
            raise InputError("This model is relational. Pass describe=, and discrete actions.")
        name = None if action is None else self.words.name_action(action)
        return Step(moment.state["facts"], [*moment.offered], name, numbers=moment.state["numbers"])

    def _best_parts(self, moment: Moment) -> Array:
        found = []
        for states, options, scores in self._scored(moment):
            if options.amount:
                (forecast,) = forecasts(options, scores, states).values()
                found.append(forecast.quantile(0.5)[-1])
            else:
                found.append(_values(options)[_last(options, scores).argmax()])
        space = self.words.space
        action = np.array(found, space.dtype).reshape(space.shape or ())
        return action.clip(space.low, space.high) if isinstance(space, Box) else action

    def _scored(self, moment: Moment) -> list[tuple[States, Options, Array]]:
        """For each decision of a table, the episode's steps with their options' log-chances."""
        schema = self.schema
        if not isinstance(schema, TableSchema):
            raise InputError("This model is relational. It needs discrete actions.")
        if (
            self._looks_back
            or schema.attributes
            or schema.missing
            or isinstance(schema.legal, Mapping)
        ):
            log = self._read(moment, schema)
            pairs = zip(log.options, self.model.policies(log), strict=True)
            return [(log.states, *pair) for pair in pairs]
        # Reading a table takes far longer than the rules do, so new numbers go into an old reading.
        numbers, rest = {}, []
        for name in self._columns:
            value = moment.state.get(name)
            if isinstance(value, float | int) and name not in schema.categories:
                numbers[name] = np.array([value], float)
            else:
                rest.append((name, value))
        key = (*rest, *((moment.offered or ()) if schema.legal else ()))
        if key not in self._readings:
            if len(self._readings) == _READINGS:
                self._readings.clear()
            self._readings[key] = self._read(moment, schema)
        log = self._readings[key]
        states = replace(log.states, columns={**log.states.columns, **numbers})
        return [(states, x, x.log_policy(total(self.model.rules, states, x))) for x in log.options]

    def _read(self, moment: Moment, schema: TableSchema) -> Log:
        table = []
        for number, ((state, offered), action) in enumerate([*self._past, (moment, None)]):
            row = dict.fromkeys(schema.time_columns, number) | state
            row |= dict.fromkeys([*schema.episode_columns, *filter(None, [schema.group])], 0)
            if isinstance(schema.legal, str) and offered:
                row[schema.legal] = "|".join(x for x in offered if x in schema.action_names)
            if action is not None:
                parts = [self.words.name_action(action)] if offered else flattened(action).values()
                known = not offered or {*parts} <= {*schema.action_names}
                row |= dict(zip(schema.actions, parts, strict=True)) if known else {}
            table.append(dict.fromkeys(schema.actions) | row)
        return self.model.read(pd.DataFrame(table))


def _last(options: Options, values: Array) -> Array:
    return values[options.starts[-2] :]


def _values(options: Options) -> Array:
    """The number that each option of the last step stands for: a level, or 0 and 1."""
    values = options.levels[0].values if options.levels else range(len(options.actions))
    return np.array(values)[_last(options, options.kind)]
