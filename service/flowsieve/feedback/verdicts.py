"""What an analyst said about some flows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from flowsieve.errors import Conflict, FlowsieveError, TooLarge, UnreadableFlows, WrongMeter
from flowsieve.flows import Flows, Matrix, Schema
from flowsieve.flows.meters import source_name
from flowsieve.sources.formats.objects import ObjectReader

MAX_FLOWS_IN_VERDICT = 5_000
MAX_FLOW_BYTES = 16_384
MAX_VERDICTS = 5_000
MAX_STORED_FLOWS = 25_000
FORMAT_VERSION = 1

Text = Annotated[str, msgspec.Meta(max_length=200)]


class Verdict(msgspec.Struct, frozen=True):
    id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    verdict: Literal["attack", "benign"]
    name: Text
    #: The flow objects as they were given, so that any later model can read them. They stay
    #: undecoded because every process holds them all.
    flows: tuple[msgspec.Raw, ...]
    created_at: Annotated[datetime, msgspec.Meta(tz=True)]
    author: Text
    incident: Text | None = None
    #: None where its flows do not show it.
    source: Text | None = None

    def is_for(self, schema: Schema) -> bool:
        """Dialects share their columns. For other sources, reading the flows decides."""
        known = schema.is_cicflowmeter and schema.meter != "unknown"
        return not known or self.source in (None, schema.meter)

    def values(self, reader: ObjectReader, schema: Schema) -> Matrix:
        return self.read(reader, schema).values

    def read(self, reader: ObjectReader, schema: Schema) -> Flows:
        """The flows as a model's input. Raises if it cannot use them."""
        if not self.is_for(schema):
            raise WrongMeter(f"Its flows are from {source_name(self.source or '')}.")
        flows = reader.read_json(msgspec.json.encode(self.flows)).accepted()
        if not len(flows):
            raise UnreadableFlows("None of its flows can be read.")
        schema.check_meter(flows.values)
        return flows


class VerdictFile(msgspec.Struct):
    """The export format."""

    format_version: int
    verdicts: list[Verdict]


def read_verdicts(content: bytes) -> list[Verdict]:
    try:
        file = msgspec.json.decode(content, type=VerdictFile)
    except (ValueError, RecursionError) as error:
        raise UnreadableFlows(f"This is not a file of exported verdicts: {error}.") from error
    if file.format_version != FORMAT_VERSION:
        raise UnreadableFlows(
            f"The verdicts have format version {file.format_version}, and this Flowsieve reads "
            f"version {FORMAT_VERSION}. Upgrade Flowsieve."
        )
    for verdict in file.verdicts:
        check_size(verdict.flows)
    return file.verdicts


def load_verdicts(path: Path) -> list[Verdict]:
    try:
        return read_verdicts(path.read_bytes())
    except FlowsieveError as error:
        raise UnreadableFlows(f"{path}: {error}") from error


def check_count(flows: int) -> None:
    if flows > MAX_FLOWS_IN_VERDICT:
        raise TooLarge(f"A verdict may hold at most {MAX_FLOWS_IN_VERDICT:,} flows.")


def check_size(flows: Sequence[msgspec.Raw]) -> None:
    if not flows:
        raise UnreadableFlows('A verdict needs "flows" or an "incident".')
    check_count(len(flows))
    if max(map(len, flows)) > MAX_FLOW_BYTES:
        raise TooLarge(f"A flow in a verdict may take at most {MAX_FLOW_BYTES:,} bytes.")


def check_room(verdicts: Sequence[Verdict]) -> None:
    if len(verdicts) > MAX_VERDICTS or sum(len(v.flows) for v in verdicts) > MAX_STORED_FLOWS:
        raise Conflict(
            f"The store holds at most {MAX_VERDICTS:,} verdicts and {MAX_STORED_FLOWS:,} of their "
            "flows, and never evicts one. Export them, train with that file, and undo old ones."
        )


def judged(verdicts: Iterable[Verdict], kind: str, schema: Schema) -> Matrix:
    """The flows of one kind of verdict as a model's input, less those that it cannot use."""
    reader, parts = ObjectReader(schema), [np.empty((0, len(schema.features)), np.float32)]
    for verdict in verdicts:
        if verdict.verdict == kind:
            with suppress(FlowsieveError):
                parts.append(verdict.values(reader, schema))
    return np.concatenate(parts)
