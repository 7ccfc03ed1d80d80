"""pandas' columns and tables. Their labels take no part, and NaN in a NumPy column is a value, not a null."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ptokit.arrays import arrow
from ptokit.arrays.adapted import Adapted, is_instance, read_only, table_of, would_lose


def is_pandas(x: Any) -> bool:
    kinds = ("Series", "DataFrame", "Index")
    return "pandas" in sys.modules and (
        any(is_instance(x, "pandas", kind) for kind in kinds)
        or is_instance(x, "pandas.api.extensions", "ExtensionArray")
    )


def adapt(x: Any, name: str) -> Adapted:
    if x.ndim == 1:
        return _column(x, name)
    dtypes = set(x.dtypes)
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return Adapted(read_only(x.to_numpy()))
    return table_of([_column(column, f"column {label!r} of {name}") for label, column in x.items()], len(x), name)


def _column(x: Any, name: str) -> Adapted:
    pd, dtype = sys.modules["pandas"], x.dtype
    column = x if isinstance(dtype, np.dtype) else getattr(x, "array", x)
    if isinstance(dtype, np.dtype | pd.SparseDtype) or type(column) is pd.arrays.NumpyExtensionArray:
        return Adapted(read_only(np.asarray(column)))
    if isinstance(dtype, pd.ArrowDtype):
        return arrow.adapt(column.__arrow_array__(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.ordered:
            raise arrow.ordered_categories(name)
        return arrow.decoded(_column(dtype.categories, name), Adapted(column.codes, valid=column.codes >= 0))
    if isinstance(dtype, pd.DatetimeTZDtype):
        arrow.check_time_zone(name, dtype.tz)
        return Adapted(read_only(np.asarray(column, dtype.base)))
    if isinstance(column, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        # The public way, to_numpy, would copy the whole column in order to fill its nulls.
        array = column._data
    elif isinstance(dtype, pd.StringDtype):
        array = np.asarray(column)
    else:
        raise would_lose(name, f"the pandas type {dtype}")
    nulls = column.isna()
    return Adapted(read_only(array), valid=~nulls if nulls.any() else None)
