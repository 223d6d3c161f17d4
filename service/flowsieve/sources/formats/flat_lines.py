"""Long runs of flat JSON lines, such as Zeek's, read by polars at twice Python's speed."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from flowsieve.limits import MAX_COLUMNS, MAX_ROWS
from flowsieve.sources.formats.cells import Table

_FEWEST_BYTES = 64 * 2**10
_TYPES: dict[type, Any] = {
    str: pl.String, int: pl.Float64, float: pl.Float64, bool: pl.Boolean, list: pl.List(pl.String),
}  # fmt: skip


class FlatLines:
    """It learns the keys from lines that were read the slow way."""

    def __init__(self) -> None:
        self._types: dict[str, Any] = {}

    def learn(self, objects: Iterable[Any]) -> None:
        kinds = {}
        for one in objects:
            kinds.update(one if isinstance(one, dict) else {})
        types = self._types | {key: _TYPES.get(type(cell)) for key, cell in kinds.items()}
        self._types = {} if None in types.values() or len(types) > MAX_COLUMNS else types

    def read(self, body: bytes) -> Table | None:
        """None unless every key of every line is known, and holds the same kind of value."""
        types = self._types
        if not types or len(body) < _FEWEST_BYTES or body.count(b"\n") >= MAX_ROWS:
            return None
        try:
            cells = pl.read_ndjson(body, schema=types)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None
        # A key that it was not told of is dropped, and a value of another kind may become null.
        filled = cells.height * cells.width - sum(cells.null_count().row(0))
        keys = body.count(b'":') - body.count(b'"::')  # The second begins an IPv6 address.
        if filled != keys or cells.height != body.count(b"{"):
            return None
        joined = pl.col(pl.List(pl.String)).list.join(",")
        return Table.of(cells.with_columns(joined))
