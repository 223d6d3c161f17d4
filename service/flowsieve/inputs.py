"""Flows from wherever a caller has them: files, folders, and polars or pandas dataframes."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import polars as pl

from flowsieve import frames
from flowsieve.errors import FlowsieveError, UnreadableFlows
from flowsieve.flows import Flows, Schema
from flowsieve.flows.meters import METERS, wrong_meter
from flowsieve.logs import printable
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.formats.files import naming, read_flows, read_tables
from flowsieve.sources.registry import infer_schema
from flowsieve.sources.source import Decoded

#: A path to a file or a folder, a polars or pandas dataframe, or a list of any of them.
Given: TypeAlias = Any
Input: TypeAlias = Path | pl.DataFrame

_BLOCK_ROWS = 25_000
#: An input's source and columns are decided by this many of its first pieces.
_HEAD_PIECES = 3

log = logging.getLogger(__name__)


def expand(flows: Given) -> list[Input]:
    """Each file and frame, in order. A folder stands for the files of flows anywhere under it."""
    pandas = sys.modules.get("pandas")
    if flows is None:
        return []
    if isinstance(flows, str | os.PathLike):
        path = Path(flows)
        return [*_files_in(path)] if path.is_dir() else [path]
    if isinstance(flows, pl.DataFrame | pl.LazyFrame):
        return [flows.lazy().collect()]
    if pandas is not None and isinstance(flows, pandas.DataFrame):
        return [frames.from_pandas(flows)]
    if isinstance(flows, Iterable) and not isinstance(flows, bytes | dict):
        return [one for part in flows for one in expand(part)]
    raise TypeError(
        "Flows must be a path, a polars or pandas DataFrame, or a list of those, "
        f"not {type(flows).__name__}."
    )


def _files_in(folder: Path) -> list[Path]:
    files = []
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if hidden or not path.is_file():
            continue
        try:
            head = list(islice(read_tables(path), 1))
            with naming(path):
                infer_schema(head or [Table.of(pl.DataFrame())])
        except FlowsieveError as error:
            log.warning("Skipped %s", printable(str(error)))
        else:
            files.append(path)
    if not files:
        raise UnreadableFlows(f"{folder}: this folder holds no file of flows.")
    return files


def batches(flows: Given, decoder: Decoder, labels: bool = False) -> Iterator[Decoded]:
    """Flows of any source, in bounded pieces."""
    for one in expand(flows):
        if isinstance(one, Path):
            yield from decoder.decode_file(one, labels)
            continue
        for source, part in _sources_of(one):
            first = decoder.decode_tables(list(islice(_slices(part), _HEAD_PIECES)), source)
            for table in _slices(part):
                yield first._replace(flows=_read_table(table, first.schema, labels))


def read_as(flows: Given, schema: Schema, labels: bool = False) -> Iterator[Flows]:
    """One row for each row given, in order, as a model's input. Another meter's are refused."""
    for one in expand(flows):
        if isinstance(one, Path):
            yield from read_flows(one, schema, labels)
            continue
        for source, part in frames.by_source(one):
            _check_source(source, schema)
            for table in _slices(part):
                yield _read_table(table, schema, labels)


def tables(one: Input) -> Iterator[Table]:
    """Its cells under the meter's own column names, for when there is no schema yet."""
    if isinstance(one, Path):
        return read_tables(one)
    return (table for _, part in frames.by_source(one) for table in _slices(part))


def read(flows: Given) -> pl.DataFrame:
    """Flows as one dataframe: the flow table, any labels, and their source's own columns.

    Rows that cannot be read are left out, and a warning is logged.
    """
    parts: list[pl.DataFrame] = []
    for one in expand(flows):
        if isinstance(one, Path):
            parts += _to_frames(read_tables(one), None, one)
        else:
            for source, part in _sources_of(one):
                parts += _to_frames(_slices(part), source, Path("DataFrame"))
    if not parts:
        raise UnreadableFlows("There are no flows to read. Give a file, a folder or a dataframe.")
    return frames.joined(parts)


def _to_frames(pieces: Iterator[Table], source: str | None, name: Path) -> list[pl.DataFrame]:
    head = list(islice(pieces, _HEAD_PIECES))
    with naming(name):
        first = Decoder().decode_tables(head, source)
    # Whether a blank spoils a row is for whichever model reads it to say.
    schema = msgspec.structs.replace(first.schema, may_be_blank=first.schema.numeric)
    parts, rejected, reason = [], 0, ""
    for table in chain(head, pieces):
        with naming(name):
            flows = _read_table(table, schema, labels=True)
        parts.append(frames.to_frame(table, first._replace(flows=flows)))
        rejected += len(flows.errors)
        reason = reason or next(iter(flows.errors.values()), "")
    if rejected:
        warning = f"{name}: left out {rejected:,} rows that cannot be read. In the first, {reason}."
        log.warning("%s", printable(warning))
    return parts


def _sources_of(frame: pl.DataFrame) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """Each source once, however their rows are mixed."""
    if frames.is_read(frame) and frame["source"].n_unique() > 1:
        frame = pl.concat(frame.partition_by("source"))
    return frames.by_source(frame)


def _slices(frame: pl.DataFrame) -> Iterator[Table]:
    for start in range(0, max(frame.height, 1), _BLOCK_ROWS):
        yield Table.of(frame.slice(start, _BLOCK_ROWS))


def _read_table(table: Table, schema: Schema, labels: bool) -> Flows:
    flows = to_flows(table, schema, labels)
    schema.check_meter(flows.values)
    return flows


def _check_source(source: str | None, schema: Schema) -> None:
    """A few rows may not show their dialect, but a frame from `read` remembers it."""
    meter = frames.meter_of(source or "")
    if meter in METERS and meter != schema.meter and "unknown" not in (meter, schema.meter):
        raise wrong_meter(meter, schema.meter)
