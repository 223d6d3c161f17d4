"""A batch of flows, as every reader returns it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows.addresses import canonical_addresses
from flowsieve.flows.columns import IDENTITY
from flowsieve.flows.protocols import NUMBERS
from flowsieve.flows.schema import Matrix, Schema
from flowsieve.flows.times import epoch_seconds

#: Lists come from JSON, where building a Series for one flow would cost more than scoring it.
#: Arrays hold ports, protocols and seconds since 1970 that have been read, with NaN for none.
Cells = pl.Series | Sequence[Any] | NDArray[np.float64]

#: In `Flows.records`, a record that is not a flow.
SKIPPED = -1
_PROTOCOLS = {name: str(number) for name, number in NUMBERS.items()}


@dataclass(slots=True)
class Flows:
    #: One row per input row, in the schema's order. A rejected row is all NaN.
    values: Matrix
    #: Why each rejected row was rejected.
    errors: dict[int, str] = field(default_factory=dict)
    #: Whichever of the `IDENTITY` columns the input had, as it wrote them.
    identity: dict[str, Cells] = field(default_factory=dict)
    #: `BENIGN`, an attack's name, or null. Read only on request.
    labels: pl.Series | None = None
    #: Each input record's row, where some records were skipped or two made one flow.
    records: NDArray[np.intp] | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def skipped(self) -> int:
        return 0 if self.records is None else int(np.count_nonzero(self.records == SKIPPED))

    def accepted(self) -> "Flows":
        if not self.errors:
            return self
        return self.take(np.delete(np.arange(len(self)), list(self.errors)))

    def take(self, rows: NDArray[np.intp]) -> "Flows":
        """The given rows, which must all be accepted ones."""
        identity = {name: _taken(cells, rows) for name, cells in self.identity.items()}
        labels = None if self.labels is None else self.labels.gather(rows)
        return Flows(self.values[rows], {}, identity, labels)

    def text(self, name: str) -> pl.Series:
        """One identifying column as text, null where it is absent."""
        return self.column(name).cast(pl.String)

    def column(self, name: str) -> pl.Series:
        if name not in self.identity:
            return pl.repeat(None, len(self), dtype=pl.String, eager=True).alias(name)
        cells = self.identity[name]
        column = as_series(cells).alias(name)
        whole = isinstance(cells, np.ndarray) and name != "timestamp"
        return column.cast(pl.Int32, strict=False) if whole else column

    def endpoints(self) -> pl.DataFrame:
        """src_ip, dst_ip, src_port, dst_port, protocol and time; null where unreadable."""
        given = pl.DataFrame([self.column(name) for name in IDENTITY[1:-1]])

        def number(name: str) -> pl.Expr:
            cells = pl.col(name)
            if given[name].dtype == pl.String:
                cells = cells.str.strip_chars().str.to_lowercase().replace(_PROTOCOLS)
                cells = cells.cast(pl.Float32, strict=False)
            return cells.cast(pl.UInt16, strict=False).cast(pl.Int32)

        return given.select(
            *(canonical_addresses(given[name]) for name in ("src_ip", "dst_ip")),
            *map(number, ("src_port", "dst_port", "protocol")),
            time=epoch_seconds(self.column("timestamp")),
        )

    def objects(self, schema: Schema) -> list[dict[str, Any]]:
        """Flow objects, with their endpoints, that read back to the same flows."""
        ends = self.endpoints().rename({"time": "timestamp"}).to_dicts()
        return [end | schema.named(row) for end, row in zip(ends, self.values, strict=True)]

    @staticmethod
    def concat(batches: Sequence["Flows"]) -> "Flows":
        if len(batches) == 1:
            return batches[0]
        errors: dict[int, str] = {}
        start = 0
        for batch in batches:
            for row, reason in batch.errors.items():
                errors[start + row] = reason
            start += len(batch.values)
        names = set().union(*(batch.identity for batch in batches))
        identity: dict[str, Cells] = {}
        for name in names:
            given: list[Any] = [
                one.identity[name] if name in one.identity else [None] * len(one) for one in batches
            ]
            arrays = all(isinstance(cells, np.ndarray) for cells in given)
            identity[name] = np.concatenate(given) if arrays else _join(given)
        labels = None
        if any(batch.labels is not None for batch in batches):
            parts = [[None] * len(one) if one.labels is None else one.labels for one in batches]
            labels = _join(parts)
        values = np.concatenate([batch.values for batch in batches])
        return Flows(values, errors, identity, labels, _records(batches))


def _records(batches: Sequence[Flows]) -> NDArray[np.intp] | None:
    if all(batch.records is None for batch in batches):
        return None
    parts, start = [], 0
    for batch in batches:
        rows = np.arange(len(batch)) if batch.records is None else batch.records
        parts.append(np.where(rows == SKIPPED, SKIPPED, rows + start))
        start += len(batch)
    return np.concatenate(parts)


def _taken(cells: Cells, rows: NDArray[np.intp]) -> Cells:
    if isinstance(cells, pl.Series):
        return cells.gather(rows)
    return cells[rows] if isinstance(cells, np.ndarray) else [cells[i] for i in rows]


def as_series(cells: Cells) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells
    if isinstance(cells, np.ndarray):
        return pl.Series(cells, nan_to_null=True)
    try:
        return pl.Series(cells)
    except (TypeError, OverflowError):  # JSON lets a column mix numbers and text.
        return pl.Series([None if cell is None else str(cell) for cell in cells])


def _join(parts: Sequence[Cells]) -> pl.Series:
    pieces: list[pl.Series] = []
    for is_list, run in groupby(parts, lambda cells: isinstance(cells, list)):
        same = list(run)
        pieces += map(as_series, [list(chain(*same))] if is_list else same)
    if len({piece.dtype for piece in pieces}) > 1 or pieces[0].dtype == pl.Null:
        pieces = [piece.cast(pl.String) for piece in pieces]
    return pl.concat(pieces, rechunk=True)
