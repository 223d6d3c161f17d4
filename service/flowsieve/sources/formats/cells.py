"""From a table of cells to `Flows`. Every format's bad values are judged here."""

import os
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from flowsieve.flows.batch import Cells, Flows
from flowsieve.flows.labels import read_labels
from flowsieve.flows.options import Pairs
from flowsieve.flows.schema import UNKNOWN_CATEGORY, Matrix, Schema

# pandas may name a zone by its offset, which polars otherwise panics at. `_in_utc` mends it.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

_GROUPED = r"^-?[1-9]\d{{0,2}}({group}\d{{3}})+({mark}\d+)?$"
_GROUPED_BY_COMMAS = _GROUPED.format(group=",", mark=r"\.")
_GROUPED_BY_POINTS = _GROUPED.format(group=r"[.\s]", mark=",")


@dataclass
class Table:
    #: The names as the input spelled them. They may repeat, so columns go by position.
    header: tuple[str, ...]
    cells: pl.DataFrame
    #: Rows that the format's reader has already rejected.
    errors: dict[int, str] = field(default_factory=dict)

    @staticmethod
    def of(frame: pl.DataFrame) -> "Table":
        return Table(tuple(frame.columns), frame)


def to_flows(table: Table, schema: Schema, labels: bool = False, meanings: Pairs = ()) -> Flows:
    layout = schema.locate(table.header)
    column, errors, width = table.cells.to_series, dict(table.errors), len(schema.numeric)
    values = np.empty((table.cells.height, len(schema.features)), np.float32)
    if width:
        values[:, :width] = _numbers(table, layout.features[:width], schema, errors)
    for place, codes in enumerate(schema.codes.values(), width):
        values[:, place] = category_text(column(layout.features[place])).replace_strict(
            codes, default=UNKNOWN_CATEGORY, return_dtype=pl.Int32
        )
    if errors:
        values[list(errors)] = np.nan
    identity: dict[str, Cells] = {name: plain(column(at)) for name, at in layout.identity.items()}
    flows = Flows(values, dict(sorted(errors.items())), identity)
    if labels and layout.label is not None:
        families = None if layout.family is None else _text(column(layout.family))
        flows.labels = read_labels(_text(column(layout.label)), families, meanings)
    elif labels and layout.family is not None:
        flows.labels = read_labels(_text(column(layout.family)), None, meanings)
    return flows


def category_text(cells: pl.Series) -> pl.Series:
    return _text(cells).fill_null("").str.strip_chars().str.to_lowercase()


def parse_numbers(columns: list[pl.Series]) -> tuple[list[pl.Series], list[pl.Series]]:
    """Each column's trimmed text, and its numbers with null for whatever is not one."""
    height = len(columns[0])
    text = pl.concat([_text(column) for column in columns]).str.strip_chars()
    plain = _with_decimal_points(text) if text.str.contains(",", literal=True).any() else text
    numbers = plain.cast(pl.Float64, strict=False)
    starts = [index * height for index in range(len(columns))]
    return [text.slice(at, height) for at in starts], [numbers.slice(at, height) for at in starts]


def _with_decimal_points(text: pl.Series) -> pl.Series:
    """A cell such as 1,234 could mean either of two numbers, so the cells around it decide."""
    by_commas, by_points = map(text.str.contains, (_GROUPED_BY_COMMAS, _GROUPED_BY_POINTS))
    commas = (text.str.contains(r",\d+([eE].*)?$") & ~by_commas).sum()
    points = (text.str.contains(r"\.\d+([eE].*)?$") & ~by_points).sum()
    if commas > points:
        ungrouped = text.str.replace_all(r"[.\s]", "").zip_with(by_points.fill_null(False), text)
        return ungrouped.str.replace(",", ".", literal=True)
    if points > commas:
        return text.str.replace_all(",", "").zip_with(by_commas.fill_null(False), text)
    return text


def _numbers(
    table: Table, places: tuple[int, ...], schema: Schema, errors: dict[int, str]
) -> Matrix:
    every, kinds = table.cells.get_columns(), table.cells.dtypes
    columns = [every[place] for place in places]
    texts: dict[int, pl.Series] = {}
    if unparsed := [index for index, place in enumerate(places) if not kinds[place].is_numeric()]:
        trimmed, parsed = parse_numbers([columns[index] for index in unparsed])
        for index, text, numbers in zip(unparsed, trimmed, parsed, strict=True):
            texts[index], columns[index] = text, numbers
    with np.errstate(over="ignore"):  # 1e39 becomes infinity, which the model takes as huge.
        values = np.array([column.to_numpy() for column in columns], np.float32)
    for index in np.flatnonzero(np.isnan(values).any(axis=1)).tolist():
        name, rows = table.header[places[index]].strip(), columns[index].is_null().arg_true()
        given = texts[index].gather(rows) if index in texts else [None] * len(rows)
        for row, cell in zip(rows, given, strict=True):
            if cell:
                errors.setdefault(row, f"{name} is not a number: {cell[:40]!r}")
            elif schema.numeric[index] not in schema.may_be_blank:
                errors.setdefault(row, f"{name} is empty")
    return values.T


def plain(cells: pl.Series) -> pl.Series:
    """As text, numbers or times."""
    if isinstance(kind := cells.dtype, pl.Datetime):
        return _in_utc(cells)
    return cells if kind == pl.String or kind.is_numeric() else _text(cells)


def _in_utc(cells: pl.Series) -> pl.Series:
    kind = cells.dtype
    if isinstance(kind, pl.Datetime) and kind.time_zone and kind.time_zone[0] in "+-":
        return cells.to_physical().cast(pl.Datetime(kind.time_unit, "UTC"))
    return cells


def _text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        return pl.repeat(f"a {cells.dtype.base_type()} value", len(cells), eager=True)
    return _in_utc(cells).cast(pl.String)
