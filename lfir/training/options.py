"""The keyword arguments of `lfir.fit`, as the types that their owners declare."""

import os
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
import pandas as pd

from lfir.errors import InputError

_TABLES = ("path", "test_path")  # Whoever reads them checks them.
_KINDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a dict",
    Callable: "a function",
    NoneType: "None",
}


def as_declared(name: str, value: Any, annotation: Any) -> Any:
    """An option in Python's own types rather than NumPy's. One item may stand for a list of one.

    Raises:
        InputError: It is of a kind that the annotation does not allow.
    """
    if name in _TABLES or annotation is Any:
        return value
    if name == "transitions" and isinstance(value, np.ndarray):
        return value
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = str(value) if value.dtype.kind == "M" else value.item()
    union = get_origin(annotation) in (Union, UnionType)
    choices = get_args(annotation) if union else (annotation,)
    kinds = {get_origin(x) or x: get_args(x) for x in choices}
    kinds = {str if kind is Literal else kind: inner for kind, inner in kinds.items()}
    found = _converted(name, os.fspath(value) if isinstance(value, os.PathLike) else value, kinds)
    if found is ...:
        wanted = " or ".join(_KINDS.get(kind) or f"a {kind.__name__}" for kind in kinds)
        shown = repr(value)[:60] if pd.api.types.is_scalar(value) else f"a {type(value).__name__}"
        raise InputError(f"lfir.fit: {name} must be {wanted}, not {shown}.")
    return found


def _converted(name: str, value: Any, kinds: Mapping[Any, tuple[Any, ...]]) -> Any:
    """The value as one of some kinds, each given with its items' types; `...` if none fits."""
    item = f"each item of {name.removeprefix('each item of ')}"
    if isinstance(value, Mapping) and dict in kinds:
        keys, items = kinds[dict]
        return {as_declared(item, k, keys): as_declared(item, x, items) for k, x in value.items()}
    if pd.api.types.is_list_like(value) and list in kinds:
        return [as_declared(item, x, *kinds[list]) for x in value]
    if isinstance(value, tuple(kinds)):
        return value
    if value is None or not pd.api.types.is_scalar(value):
        return ...
    if isinstance(value, int | float):
        if float in kinds:
            return value
        if int in kinds and float(value).is_integer():
            return int(value)
        if bool in kinds and value in (0, 1):
            return bool(value)
    if str in kinds:  # A label may be a number, and a time a date.
        return str(value)
    return [as_declared(item, value, *kinds[list])] if list in kinds else ...
