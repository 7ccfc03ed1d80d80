"""pandas' columns and tables. Their labels take no part, and NaN in a NumPy column is a value, not a null."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ptokit.arrays import arrow
from ptokit.arrays.adapted import Adapted, is_instance, read_only, table_of, with_mask, would_lose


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
    columns = [_column(column, f"column {label!r} of {name}").as_one_array() for label, column in x.items()]
    return table_of(columns, len(x), name)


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
        return arrow.decoded(
            _column(dtype.categories, name).as_one_array(), Adapted(column.codes, valid=column.codes >= 0)
        )
    if isinstance(dtype, pd.DatetimeTZDtype):
        arrow.check_time_zone(name, dtype.tz)
        return Adapted(read_only(np.asarray(column, dtype.base)))
    if isinstance(column, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        array, nulls = column._data, column._mask  # The public ways, to_numpy and isna, would copy both.
    elif isinstance(dtype, pd.StringDtype):
        array, nulls = np.asarray(column), column.isna()
    else:
        raise would_lose(name, f"the pandas type {dtype}")
    return with_mask(read_only(array), nulls) if nulls.any() else Adapted(read_only(array))
