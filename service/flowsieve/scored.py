"""A batch once it is scored, and many such batches as one flow table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.feedback.bank import NO_MATCH, Bank, Matches
from flowsieve.flows import Flows
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.model.calibration import Scores
from flowsieve.sensors import DEFAULT_SENSOR
from flowsieve.sources.registry import flow_table
from flowsieve.sources.source import Decoded

#: A flow this similar to a confirmed attack pages by itself.
CLOSE_MATCH = 0.95
#: The columns that scoring adds to the flow table, as they are for a source with no model.
UNSCORED = {
    "score": pl.lit(None, pl.Float64),
    "threshold": pl.lit(None, pl.Float64),
    "flagged": pl.lit(False),
    # The confirmed attack that it matches.
    "name": pl.lit(""),
    "close_match": pl.lit(False),
}


class Origin(NamedTuple):
    #: It stands in for the time of a flow that has none.
    received: float
    sensor: str = DEFAULT_SENSOR
    site: str = ""
    #: A batch that is sent again under the same id counts once.
    batch_id: str | None = None
    options: ReadOptions = DEFAULT_OPTIONS
    #: How many seconds the sender's clock is ahead, if it said what time it has.
    clock_error: float | None = None

    @property
    def key(self) -> str:
        # Two sites may each call a sensor by the same name.
        return f"{self.site}/{self.sensor} {self.batch_id}".removeprefix("/")


@dataclass(slots=True)
class Decision:
    #: The bank and threshold as they were when the batch was scored.
    bank: Bank
    threshold: float
    scores: Scores
    flagged: NDArray[np.bool_]
    matches: Matches | None


@dataclass(slots=True)
class Scored:
    #: With only the rows that were not rejected.
    decoded: Decoded
    #: Why each of the others was, by its row among all the flows.
    errors: dict[int, str]
    #: None where the source has no model.
    decision: Decision | None
    origin: Origin
    #: Each input record's row among all the flows, where the two differ.
    records: NDArray[np.intp] | None = None

    def __len__(self) -> int:
        return len(self.decoded.flows)

    @property
    def group(self) -> tuple[Any, ...]:
        """Batches that have the same one can be joined."""
        decoded, bank = self.decoded, self.decision and self.decision.bank
        return self.origin.sensor, self.origin.site, decoded.meter, decoded.schema.id, id(bank)


def joined(batches: Sequence[Scored]) -> tuple[Decoded, pl.DataFrame]:
    """The flows, and their table with what was decided of each.

    Its `batch` counts the batches that have an id from 1, and is 0 for all the others.
    """
    origin = batches[0].origin
    decoded = batches[0].decoded._replace(flows=Flows.concat([b.decoded.flows for b in batches]))
    flows, sizes = flow_table(decoded, origin.sensor, origin.site), list(map(len, batches))
    named = np.array([one.origin.batch_id is not None for one in batches])
    columns: dict[str, Any] = {
        "batch": np.repeat(named.cumsum() * named, sizes),
        **UNSCORED,
        "timed": flows["start"].is_not_null(),
    }
    if flows["start"].has_nulls():
        received = np.repeat([int(one.origin.received * 1e6) for one in batches], sizes)
        columns["start"] = flows["start"].fill_null(pl.Series(received).cast(flows["start"].dtype))
    if decisions := [one.decision for one in batches if one.decision]:
        columns["score"] = np.concatenate([one.scores for one in decisions])
        columns["threshold"] = np.repeat([one.threshold for one in decisions], sizes)
        columns["flagged"] = np.concatenate([one.flagged for one in decisions])
    flows = flows.with_columns(**columns)
    if matched := [one.matches for one in decisions if one.matches is not None]:
        flows = _with_names(flows, decisions[0].bank, matched)
    return decoded, flows


def _with_names(flows: pl.DataFrame, bank: Bank, matched: Sequence[Matches]) -> pl.DataFrame:
    verdicts = np.concatenate([one.verdicts for one in matched])
    close = np.concatenate([one.similarities for one in matched]) >= CLOSE_MATCH
    endpoints = flows.select("src_ip", "dst_ip", "dst_port", close_match=close)
    for place in np.unique(verdicts[verdicts != NO_MATCH]):
        rows, identity = np.flatnonzero(verdicts == place), bank.identities[bank.attacks[place].id]
        fits = endpoints[rows].with_columns(fits=identity.fits())["fits"].to_numpy()
        verdicts[rows[~fits]] = NO_MATCH
    # The last name serves NO_MATCH, which is -1.
    names = pl.Series([*(verdict.name for verdict in bank.attacks), ""])
    return flows.with_columns(
        name=names.gather(verdicts), close_match=close & (verdicts != NO_MATCH)
    )
