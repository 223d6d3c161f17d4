"""A log's records, by field, whether they came as a table or as JSON objects.

Fields come out as NumPy arrays, so that a source is written once for both, and so that a few
JSON records need no dataframe.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows.batch import as_series
from flowsieve.flows.columns import fold
from flowsieve.sources.formats.cells import Table, parse_numbers, plain

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Column = pl.Series | list[Any]

_UNSET = ("", "-")
_GROUPED = r"^[1-9]\d{0,2}([.,\s']\d{3})+$"
# Up to here, lists cost less than the calls to polars would.
_FEW_ROWS = 100
_SCALARS = {str, int, float, bool, type(None)}


class Records:
    """A field may be given by several names, in any case or punctuation. `a.b` may be nested."""

    def __init__(self, rows: Table | list[dict[str, Any]], errors: dict[int, str]) -> None:
        self._rows = rows
        #: Why each rejected record was rejected. Reading a field adds to it.
        self.errors = errors
        if isinstance(rows, Table):
            self.header, self._length = rows.header, rows.cells.height
        else:
            self.header, self._length = _keys(rows), len(rows)
        self._spellings = _spellings(self.header)
        self._nested: dict[str, Records] = {}

    @staticmethod
    def of_table(table: Table) -> "Records":
        if table.cells.height > _FEW_ROWS or not all(
            kind == pl.String for kind in table.cells.dtypes
        ):
            return Records(table, dict(table.errors))
        rows = [dict(zip(table.header, row, strict=True)) for row in table.cells.rows()]
        return Records(rows or table, dict(table.errors))

    @staticmethod
    def of_objects(objects: Sequence[Any]) -> "Records":
        bad = [row for row, one in enumerate(objects) if not isinstance(one, dict)]
        rows = [one if isinstance(one, dict) else {} for one in objects] if bad else list(objects)
        return Records(rows, dict.fromkeys(bad, "the line is not a whole JSON object"))

    def __len__(self) -> int:
        return self._length

    def where(self, kept: Mask) -> "Records":
        places = np.flatnonzero(kept)
        errors = {int(places.searchsorted(row)): why for row, why in self.errors.items()}
        if isinstance(self._rows, Table):
            return Records(Table(self.header, self._rows.cells.filter(kept)), errors)
        return Records([self._rows[row] for row in places.tolist()], errors)

    def cells(self, *names: str) -> Column | None:
        """For each record, the first of these fields that it has."""
        found: Column | None = None
        for name in names:
            for column in self._columns(name):
                if found is None:
                    found = column
                elif isinstance(found, list):
                    found = [
                        b if a in (None, "-") else a for a, b in zip(found, column, strict=True)
                    ]
                else:
                    found = _text(found)
                    found = found.zip_with(~_is_unset(found), _text(column))
        return found

    def has(self, *names: str) -> Mask:
        cells = self.cells(*names)
        if isinstance(cells, pl.Series):
            return (~_is_unset(cells)).to_numpy()
        if cells is None:
            return np.zeros(len(self), np.bool_)
        return np.array([one is not None and one not in _UNSET for one in cells], np.bool_)

    def coded(self, code: Callable[[str], float], *names: str) -> Numbers:
        """A number for each record's text. It is worked out once for each different text."""
        cells = self.cells(*names)
        if cells is None:
            return np.full(len(self), code(""), np.float64)
        if isinstance(cells, list):
            codes = {cell: code(_trimmed(cell)) for cell in set(cells)}
            return np.array([codes[cell] for cell in cells], np.float64)
        text = _text(cells).fill_null("")
        distinct = text.unique()
        numbers = np.array([code(_trimmed(one)) for one in distinct.to_list()], np.float64)
        return numbers.take(text.cast(pl.Enum(distinct)).to_physical().to_numpy())

    def numbers(self, *names: str, unset: float = math.nan, whole: bool = True) -> Numbers:
        """Counts, or with `whole` off any numbers. A record with anything else is rejected."""
        cells = self.cells(*names)
        if cells is None:
            return np.full(len(self), unset)
        if isinstance(cells, list):
            with suppress(ValueError, OverflowError):
                values = [unset if cell is None or cell == "-" else cell for cell in cells]
                texts = [one for one in values if type(one) is str] if whole else ()
                if all(map(str.isdecimal, texts)):
                    return np.array(values, np.float64)
            cells = as_series([None if cell is None else str(cell) for cell in cells])
        if cells.dtype.is_numeric():
            numbers = cells
        else:
            numbers = cells.cast(pl.Int64 if whole else pl.Float64, strict=False)
            if numbers.has_nulls() and not _is_unset(cells.filter(numbers.is_null())).all():
                numbers = self._untidy(_text(cells), names[0], whole)
        return numbers.cast(pl.Float64).fill_null(unset).to_numpy()

    def reject(self, rows: Mask, reason: str) -> None:
        if rows.any():
            self.errors = dict.fromkeys(np.flatnonzero(rows).tolist(), reason) | self.errors

    def _untidy(self, cells: pl.Series, name: str, whole: bool) -> pl.Series:
        text = cells.str.strip_chars()
        # A count has no fraction, so 1.234 is over a thousand, unless all have three decimals.
        if whole and not text.str.contains(r"[.,]000$|^-?$").all():
            grouped = text.str.contains(_GROUPED).fill_null(False)
            text = text.str.replace_all(r"\D", "").zip_with(grouped, text)
        numbers = parse_numbers([text])[1][0]
        for row in (numbers.is_null() & ~_is_unset(text)).arg_true():
            self.errors.setdefault(row, f"{name} is not a number: {text[row][:40]!r}")
        return numbers

    def _columns(self, name: str) -> Iterable[Column]:
        rows = self._rows
        for key in self._spellings.get(fold(name), ()):
            if isinstance(rows, Table):
                yield plain(rows.cells.to_series(rows.header.index(key)))
            else:
                cells = [row.get(key) for row in rows]
                yield cells if _SCALARS.issuperset(map(type, cells)) else list(map(_scalar, cells))
        outer, _, inner = name.partition(".")
        if inner and outer in self._spellings:
            if outer not in self._nested:
                self._nested[outer] = self._within(self._spellings[outer][0])
            yield from self._nested[outer]._columns(inner)

    def _within(self, key: str) -> "Records":
        if not isinstance(self._rows, Table):
            return Records.of_objects([row.get(key) for row in self._rows])
        cells = self._rows.cells.to_series(self.header.index(key))
        inner = cells.struct.unnest() if cells.dtype == pl.Struct else pl.DataFrame()
        return Records.of_table(Table.of(inner))


def _keys(rows: list[dict[str, Any]]) -> tuple[str, ...]:
    return tuple(rows[0]) if len(rows) == 1 else tuple(sorted(set[str]().union(*rows)))


@lru_cache(maxsize=64)
def _spellings(header: tuple[str, ...]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in header:
        spellings.setdefault(fold(name), []).append(name)
    return spellings


def _scalar(cell: Any) -> Any:
    if isinstance(cell, list):  # Zeek's sets, as its text logs write them.
        return ",".join(one for one in cell if isinstance(one, str)) or "a nested value"
    return "a nested value" if isinstance(cell, dict) else cell


def _trimmed(cell: Any) -> str:
    text = "" if cell is None else str(cell).strip()[:256]
    return "" if text in _UNSET else text


def _text(cells: Column) -> pl.Series:
    return as_series(cells).cast(pl.String)


def _is_unset(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.is_null()
    return ((cells == "-") | (cells == "")).fill_null(True)
