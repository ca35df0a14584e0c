"""Arithmetic on weights, such as `-w2 / w3`, with a standard error and an interval."""

import ast
import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lfir.errors import InputError
from lfir.logic.packed import Array

Function = Callable[[Array], Array]
"""From weights (..., K) to numbers (...)."""

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"exp": np.exp, "log": np.log}
_LONGEST = 500
_TURNS = 60
_IMAGINARY = 1e-30  # A step along it gives a derivative without rounding (Squire and Trapp, 1998).


class Expression:
    """A user's text. Nothing in it is run.

    Attributes:
        used: The indices of the rules that it names. Its functions take those weights alone.
    """

    def __init__(self, text: str, rules: int) -> None:
        self.text = text
        self._advice = f"Use w1 to w{rules}, numbers, + - * / **, exp and log, as in -w2 / w1."
        try:
            self._tree = ast.parse(text.strip() * (len(text) <= _LONGEST), mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise InputError(f"Cannot read {text[:_LONGEST]!r}. {self._advice}") from error
        named = {int(x) - 1 for x in re.findall(r"\bw(\d+)\b", text)}
        self.used = sorted(named.intersection(range(rules)))
        with np.errstate(all="ignore"):
            self(np.ones(len(self.used)))
        if not self.used:
            raise InputError(f"{text!r} names no weight. {self._advice}")

    def __call__(self, weights: Array) -> Array:
        return self._value(self._tree, weights)

    @property
    def denominators(self) -> list[Function]:
        divisions = (x for x in ast.walk(self._tree) if isinstance(x, ast.BinOp))
        return [partial(self._value, x.right) for x in divisions if isinstance(x.op, ast.Div)]

    def _value(self, node: ast.expr, weights: Array) -> Array:
        match node:
            case ast.Constant(int() | float() as number):
                return np.full(weights.shape[:-1], float(number))
            case ast.Name(name) if name in (names := [f"w{index + 1}" for index in self.used]):
                return weights[..., names.index(name)]
            case ast.UnaryOp(op, inner) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(inner, weights))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(left, weights), self._value(right, weights))
            case ast.Call(ast.Name(name), [inner], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._value(inner, weights))
        raise InputError(f"{self.text!r}: cannot use {ast.unparse(node)}. {self._advice}")


def _gradient(function: Function, weights: Array) -> Array:
    nudged = weights[..., None, :] + 1j * _IMAGINARY * np.eye(weights.shape[-1])
    return np.imag(function(nudged)) / _IMAGINARY


def _steepest(function: Function, weights: Array, covariance: Array) -> tuple[Array, Array]:
    """(N,) the delta method's error, and (N, K) the move of one error that raises it most."""
    gradient = _gradient(function, weights)
    move = (covariance @ gradient[..., None])[..., 0]
    error = np.sqrt(np.maximum((gradient * move).sum(-1), 0))
    return error, move / np.where(error > 0, error, 1.0)[..., None]


def _range(function: Function, centre: Array, covariance: Array, reach: float) -> list[Array]:
    """The least and the greatest value within `reach` errors of the centre."""
    ends = []
    for way in (-reach, reach):
        at = centre
        for _ in range(_TURNS):
            at = (at + centre + way * _steepest(function, at, covariance)[1]) / 2
        ends.append(function(at))
    return ends


def summary(
    function: Function,
    denominators: list[Function],
    weights: Array,
    centre: Array,
    covariance: Array,
    reach: float,
) -> pd.DataFrame:
    """A row for each of N sets of `weights` (N, K): estimate, error, low and high.

    The interval is the function's range over all weights within `reach` errors of `centre`. For a
    ratio that is Fieller's (1954), and it has no ends where a denominator could be 0.
    """
    with np.errstate(all="ignore"):
        low, high = _range(function, centre, covariance, reach)
        for denominator in denominators:
            below, above = _range(denominator, centre, covariance, reach)
            endless = (below <= 0) & (above >= 0)
            low, high = np.where(endless, -np.inf, low), np.where(endless, np.inf, high)
        unknown = np.where(np.isnan(covariance).any((-2, -1)), np.nan, 0.0)
        error = _steepest(function, centre, covariance)[0]
        doubt = {"error": error + unknown, "low": low + unknown, "high": high + unknown}
        return pd.DataFrame({"estimate": function(weights), **doubt})
