"""Tell by its values that a column says who, when or which row, whatever it is called.

A model that learnt from one would not carry over to another day, and would hold addresses.
"""

import re

import numpy as np
import polars as pl

from flowsieve.flows.columns import fold
from flowsieve.flows.times import EARLIEST, LATEST

_ADDRESS = (
    r"(^|[^\d.])(\d{1,3}\.){3}\d{1,3}($|[^\d.])"
    r"|([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|^([0-9a-f]{4}\.){2}[0-9a-f]{4}$"
    r"|^\[?[0-9a-f:]*::[0-9a-f:]*($|[\]/%])|([0-9a-f]{1,4}:){7}[0-9a-f]"
)
# 1.234.567.890 is a number, in some countries.
_GROUPED_NUMBER = r"^[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"
_DATE_OR_TIME = r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}($|[ t,])|^\d\d?:\d\d:\d\d"
_TIME_NAME = re.compile(r"time|stamp|start|end|first|last|seen|date|epoch|switched")
_ID_NAME = re.compile(r"(id|seq|no|nr|number|index)$")
# With fewer rows, a measurement may rise, or stay near a billion, by chance.
_ROWS_TO_TELL = 20
_YEAR = 365 * 86_400


def shown_by(name: str, text: pl.Series, numbers: pl.Series) -> str | None:
    """Why to leave out a column with these filled, lower-case cells, which hold these numbers."""
    others = text.filter(numbers.is_null()).unique()
    if len(others):
        if (others.str.contains(_ADDRESS) & ~others.str.contains(_GROUPED_NUMBER)).any():
            return "holds addresses"
        if 2 * others.str.contains(_DATE_OR_TIME).sum() > text.n_unique():
            return "holds times"
        if "benign" in others:
            return "gives the label away"
    values = numbers.drop_nulls().to_numpy()
    values = values[values > 0]
    if len(values) >= (1 if _TIME_NAME.search(fold(name)) else _ROWS_TO_TELL):
        low, high = np.quantile(values, [0.05, 0.95], method="nearest")
        for scale in (1, 1e3, 1e6, 1e9):
            if low / scale >= EARLIEST and high / scale < min(LATEST, low / scale + 2 * _YEAR):
                return "holds times"
    return None


def counts_rows(name: str, numbers: pl.Series) -> bool:
    values = numbers.drop_nulls().to_numpy()
    if len(values) < _ROWS_TO_TELL or (values != np.floor(values)).any():
        return False
    if _ID_NAME.search(fold(name)) and len(np.unique(values)) == len(values):
        return True
    return bool((np.diff(values) > 0).all())
