"""What a frame's column declares about its values, whichever of pandas' containers holds them."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_extension_array_dtype

from lfir.logic.packed import Array

# Spelled out, because the dtype "str" turns a missing value into "nan" before pandas 3.
TEXT = "string[pyarrow]"
_DECLARED = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "boolean"), "number"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "date"),
}


def is_category(series: pd.Series) -> bool:
    """Whether the column is a pandas category, or Arrow's equivalent."""
    if isinstance(series.dtype, pd.ArrowDtype):
        return bool(pa.types.is_dictionary(series.dtype.pyarrow_dtype))
    return isinstance(series.dtype, pd.CategoricalDtype)


def plain(series: pd.Series) -> pd.Series:
    """The same values as text or in a NumPy dtype. Integers with gaps stay exact, as objects."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        inner = dtype.categories.dtype
        return plain(series.astype(inner if inner.kind in "fmM" else object))
    if isinstance(dtype, pd.SparseDtype):
        return series.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    nullable = is_extension_array_dtype(dtype) and dtype.kind in "biuf"
    if nullable or isinstance(dtype, pd.ArrowDtype):
        values = pa.array(series)
        if is_category(series):
            values = values.cast(values.type.value_type)
        return values.to_pandas(integer_object_nulls=True)
    return series


def declared(values: pd.Series) -> str:
    """`number`, `duration` or `date` if the type of plain values says so; otherwise `text`."""
    return _DECLARED.get(infer_dtype(values.dropna() if values.dtype == object else values), "text")


def distinct_texts(values: pd.Series) -> tuple[Array, pd.Series]:
    """Each plain value's code, or -1 if it is missing, and by code the text that a CSV holds."""
    if values.dtype == object and infer_dtype(values) != "string":
        values = values.map(_text, na_action="ignore")
    codes, distinct = pd.factorize(values)
    if values.dtype.kind == "f":
        distinct = np.asarray(distinct, values.dtype).astype(str)
    return codes, pd.Series(distinct).astype("str").astype(TEXT)


def floats(values: pd.Series) -> Array:
    """Declared numbers as float64, NaN where missing."""
    if values.dtype in (np.float16, np.float32):  # Keep 3.9 equal to the 3.9 of a rule.
        return values.to_numpy().astype(str).astype(float)
    return values.to_numpy(float, na_value=np.nan)


def hours(durations: pd.Series) -> Array:
    """Durations in hours, NaN where missing."""
    return (pd.to_timedelta(durations) / pd.Timedelta(hours=1)).to_numpy(float, na_value=np.nan)


def _text(cell: object) -> str:
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    if isinstance(cell, list | tuple | np.ndarray):
        return str([item.item() if isinstance(item, np.generic) else item for item in cell])
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
