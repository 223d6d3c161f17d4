"""Decode well-formed JSON flows straight to numbers. `objects` judges whatever this refuses."""

import struct
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, starmap
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple

from flowsieve.flows.batch import Cells, Flows, as_series
from flowsieve.flows.schema import UNKNOWN_CATEGORY, Schema

NOT_JSON = (ValueError, RecursionError)
# From this many flows up, a column of addresses is cheaper to keep as a Series than as a list.
_SERIES_FROM = 200


class Packed(NamedTuple):
    """Flows whose numbers are no longer Python objects."""

    decoder: "TypedDecoder"
    rows: int
    numbers: bytes
    #: The identifying columns, and then the categorical ones.
    texts: list[list[Any]]


def unpack(pieces: Iterable[Packed]) -> list[Flows]:
    return [decoder.flows(list(run)) for decoder, run in groupby(pieces, attrgetter("decoder"))]


class TypedDecoder:
    """For flows that have exactly these keys, in any order."""

    def __init__(self, keys: tuple[str, ...], schema: Schema) -> None:
        layout = schema.locate(keys)
        width = len(schema.numeric)
        numeric = layout.features[:width]
        # Numbers first, to be sliced off together, in the sender's order, which decodes fastest.
        fields = sorted(range(len(keys)), key=lambda position: position not in numeric)
        # A default would turn a missing value into a silent zero, so every key is required.
        types: list[Any] = [str | int | float | None] * len(keys)
        for order, position in enumerate(layout.features):
            types[position] = float if order < width else str
        flow: Any = msgspec.defstruct(
            "Flow",
            [(f"c{position}", types[position]) for position in fields],
            rename={f"c{position}": key for position, key in enumerate(keys)},
            forbid_unknown_fields=True,
            gc=False,
        )
        self._decode = msgspec.json.Decoder(list[flow] | flow, strict=False).decode
        self._numbers = itemgetter(slice(width))
        self._struct = struct.Struct(f"{width}d").pack
        self._columns = np.array([fields.index(position) for position in numeric])
        self._in_order = list(numeric) == sorted(numeric)
        self._identity, self._codes = list(layout.identity), list(schema.codes.values())
        texts = (*layout.identity.values(), *layout.features[width:])
        self._texts = [attrgetter(f"c{position}") for position in texts]

    def decode(self, text: bytes) -> list[Any] | None:
        """The rows of an array or of one object, for `pack`."""
        try:
            rows = self._decode(text)
        except NOT_JSON:
            return None
        return rows if isinstance(rows, list) else [rows]

    def pack(self, rows: list[Any]) -> Packed:
        numbers = b"".join(starmap(self._struct, map(self._numbers, map(astuple, rows))))
        return Packed(self, len(rows), numbers, [[*map(get, rows)] for get in self._texts])

    def flows(self, pieces: Sequence[Packed]) -> Flows:
        packed, texts = pieces[0].numbers, pieces[0].texts
        if len(pieces) > 1:
            packed = b"".join([piece.numbers for piece in pieces])
            texts = [[*chain(*runs)] for runs in zip(*(one.texts for one in pieces), strict=True)]
        numbers = np.frombuffer(packed).reshape(-1, len(self._columns))
        with np.errstate(over="ignore"):
            values = numbers.astype(np.float32)
        if not self._in_order:
            values = values.take(self._columns, axis=1)
        if self._codes:
            coded = [
                [codes.get(cell.strip().lower(), UNKNOWN_CATEGORY) for cell in cells]
                for codes, cells in zip(self._codes, texts[len(self._identity) :], strict=True)
            ]
            values = np.hstack([values, np.array(coded, np.float32).T])
        columns: Iterable[Cells] = texts if len(values) < _SERIES_FROM else map(as_series, texts)
        return Flows(values, {}, dict(zip(self._identity, columns, strict=False)))
