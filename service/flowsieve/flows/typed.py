"""Decode well-formed JSON flows straight to numbers. `objects` judges whatever this refuses."""

import struct
from itertools import starmap
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from flowsieve.flows.batch import Flows
from flowsieve.flows.schema import UNKNOWN_CATEGORY, Schema

NOT_JSON = (ValueError, RecursionError)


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
        self._pack = struct.Struct(f"{width}d").pack
        self._columns = np.array([fields.index(position) for position in numeric])
        self._identity = {name: attrgetter(f"c{at}") for name, at in layout.identity.items()}
        categorical = (attrgetter(f"c{position}") for position in layout.features[width:])
        self._categories = list(zip(categorical, schema.codes.values(), strict=True))

    def decode(self, text: bytes) -> list[Any] | None:
        """The rows of an array or of one object, for `flows`."""
        try:
            rows = self._decode(text)
        except NOT_JSON:
            return None
        return rows if isinstance(rows, list) else [rows]

    def flows(self, rows: list[Any]) -> Flows:
        packed = b"".join(starmap(self._pack, map(self._numbers, map(astuple, rows))))
        numbers = np.ndarray((len(rows), len(self._columns)), np.float64, packed)
        with np.errstate(over="ignore"):
            values = numbers.astype(np.float32).take(self._columns, axis=1)
        if self._categories:
            coded = [
                [codes.get(cell.strip().lower(), UNKNOWN_CATEGORY) for cell in map(get, rows)]
                for get, codes in self._categories
            ]
            values = np.hstack([values, np.array(coded, np.float32).T])
        return Flows(values, {}, {name: [*map(get, rows)] for name, get in self._identity.items()})
