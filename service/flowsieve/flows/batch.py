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
from flowsieve.flows.schema import Matrix, Schema
from flowsieve.flows.times import epoch_seconds

#: Lists come from JSON, where building a Series for one flow would cost more than scoring it.
Cells = pl.Series | Sequence[Any]

_PROTOCOLS = {"icmp": "1", "tcp": "6", "udp": "17"}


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

    def __len__(self) -> int:
        return len(self.values)

    def accepted(self) -> "Flows":
        if not self.errors:
            return self
        return self.take(np.delete(np.arange(len(self)), list(self.errors)))

    def take(self, rows: NDArray[np.intp]) -> "Flows":
        """The given rows, which must all be accepted ones."""
        identity: dict[str, Cells] = {
            name: cells.gather(rows) if isinstance(cells, pl.Series) else [cells[i] for i in rows]
            for name, cells in self.identity.items()
        }
        labels = None if self.labels is None else self.labels.gather(rows)
        return Flows(self.values[rows], {}, identity, labels)

    def text(self, name: str) -> pl.Series:
        """One identifying column as text, null where it is absent."""
        return self._column(name).cast(pl.String)

    def _column(self, name: str) -> pl.Series:
        if name not in self.identity:
            return pl.repeat(None, len(self), dtype=pl.String, eager=True).alias(name)
        return as_series(self.identity[name]).alias(name)

    def endpoints(self) -> pl.DataFrame:
        """src_ip, dst_ip, src_port, dst_port, protocol and time; null where unreadable."""
        given = pl.DataFrame([self._column(name) for name in IDENTITY[1:-1]])

        def number(name: str) -> pl.Expr:
            cells = pl.col(name)
            if given[name].dtype == pl.String:
                cells = cells.str.strip_chars().str.to_lowercase().replace(_PROTOCOLS)
                cells = cells.cast(pl.Float32, strict=False)
            return cells.cast(pl.UInt16, strict=False).cast(pl.Int32)

        return given.select(
            *(canonical_addresses(given[name]) for name in ("src_ip", "dst_ip")),
            *map(number, ("src_port", "dst_port", "protocol")),
            time=epoch_seconds(self.text("timestamp")),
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
        identity: dict[str, Cells] = {
            name: _join(
                [
                    one.identity[name] if name in one.identity else [None] * len(one)
                    for one in batches
                ]
            )
            for name in names
        }
        labels = None
        if any(batch.labels is not None for batch in batches):
            parts = [[None] * len(one) if one.labels is None else one.labels for one in batches]
            labels = _join(parts)
        values = np.concatenate([batch.values for batch in batches])
        return Flows(values, errors, identity, labels)


def as_series(cells: Cells) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells
    try:
        return pl.Series(cells)
    except (TypeError, OverflowError):  # JSON lets a column mix numbers and text.
        return pl.Series([None if cell is None else str(cell) for cell in cells])


def _join(parts: Sequence[Cells]) -> pl.Series:
    pieces: list[pl.Series] = []
    for is_series, run in groupby(parts, lambda cells: isinstance(cells, pl.Series)):
        same = list(run)
        pieces += map(as_series, same if is_series else [list(chain(*same))])
    if len({piece.dtype for piece in pieces}) > 1 or pieces[0].dtype == pl.Null:
        pieces = [piece.cast(pl.String) for piece in pieces]
    return pl.concat(pieces, rechunk=True)
