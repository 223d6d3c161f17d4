"""What a source must be able to do."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from flowsieve.flows import Flows, Schema
from flowsieve.flows.columns import canonical
from flowsieve.sources.formats.cells import Table

Fields = Mapping[str, NDArray[Any]]


class Source(Protocol):
    """A kind of record. Each is a module with these functions or a `Log`, listed in
    `registry.SOURCES`."""

    def recognises(self, header: Sequence[str]) -> bool:
        """Whether a table with these column names holds this kind of record."""

    def schema(self, tables: Sequence[Table]) -> tuple[Schema, dict[str, str]]:
        """The measurements for a model, and each column that is left out with the reason."""

    def fields(self, decoded: "Decoded") -> Fields:
        """What it can tell of the flow table's duration, packets, bytes and state."""


class Decoded(NamedTuple):
    #: Whose model scores these flows, if it has one.
    source: str
    #: What measured them: a key of `METERS`.
    meter: str
    schema: Schema
    flows: Flows

    def measured(self, **names: str) -> Fields:
        """The measurements that have these names, under the keys given. Others are left out."""
        places = {key: self.schema.places.get(canonical(name)) for key, name in names.items()}
        return {key: self.flows.values[:, at] for key, at in places.items() if at is not None}
