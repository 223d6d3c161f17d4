"""What follows scoring: the threshold's windows, evidence, incident reports and the flow log.

It runs on many requests' flows at once, so that a lone flow pays almost none of its overhead.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl

from flowsieve.flows import Flows
from flowsieve.history.flow_log.frames import log_frame
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.ids import new_id
from flowsieve.incidents.evidence import Evidence, notable_flows
from flowsieve.incidents.repository import Report
from flowsieve.incidents.sightings import sight
from flowsieve.incidents.suppressions import Suppression, suppress
from flowsieve.incidents.traits import volumes
from flowsieve.pipeline.outcome import Outcome
from flowsieve.server.activity import Activity
from flowsieve.sources.registry import flow_table
from flowsieve.sources.source import Decoded

#: A flow this similar to a confirmed attack pages by itself.
CLOSE_MATCH = 0.95
_ROWS_TO_TELL_METER = 2_000
_BATCHES_REMEMBERED = 10_000


@dataclass
class Group:
    """Batches from one sensor that one bank scored."""

    sensor: str
    resent: bool
    outcomes: list[Outcome]


class Digester:
    def __init__(self, activity: Activity, flow_log: FlowLog | None) -> None:
        self.evidence = Evidence()
        self._activity, self._log = activity, flow_log
        self._batches: OrderedDict[tuple[str, str | None], None] = OrderedDict()

    def groups(self, outcomes: Sequence[Outcome]) -> list[Group]:
        """In the order to digest them."""
        groups: dict[tuple[bool, int, str], Group] = {}
        arrived = set()
        for outcome in outcomes:
            batch = (outcome.sensor, outcome.batch_id)
            resent = outcome.batch_id is not None and (batch in arrived or batch in self._batches)
            arrived.add(batch)
            version = outcome.decision.bank if outcome.decision else outcome.schema
            if (key := (resent, id(version), outcome.sensor)) not in groups:
                groups[key] = Group(outcome.sensor, resent, [])
            groups[key].outcomes.append(outcome)
        return sorted(groups.values(), key=lambda group: group.resent)

    def digest(self, group: Group, suppressions: Sequence[Suppression], now: float) -> list[Report]:
        outcomes, schema = group.outcomes, group.outcomes[0].schema
        flows = Flows.concat([outcome.flows for outcome in outcomes])
        facts = _facts(outcomes, flows)
        if group.resent:
            # It is still reported, in case its first report never reached the store.
            evidence = _no_evidence(len(flows))
        else:
            evidence = self._observe(outcomes, flows, facts, now)
            self._remember(outcomes)
        notable = notable_flows(facts, evidence)
        if notable.is_empty():
            return []
        schema_id = hashlib.sha256(msgspec.json.encode(schema)).hexdigest()[:12]
        reports = []
        for batch_id, batch in _by_batch(notable, outcomes):
            kept, hits = suppress(batch, suppressions, now)
            report_id = f"{group.sensor} {batch_id}" if batch_id else new_id()
            sightings = sight(kept, schema_id, flows.values) if kept.height else []
            reports.append(Report(report_id, sightings, hits, {schema_id: schema}))
        return reports

    def _remember(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.batch_id is not None:
                self._batches[outcome.sensor, outcome.batch_id] = None
        while len(self._batches) > _BATCHES_REMEMBERED:
            self._batches.popitem(last=False)

    def _observe(
        self, outcomes: list[Outcome], flows: Flows, facts: pl.DataFrame, now: float
    ) -> pl.DataFrame:
        """Show the flows to everything that counts them, and return their evidence."""
        schema, sensor, decision = outcomes[0].schema, outcomes[0].sensor, outcomes[0].decision
        meter = schema.meter
        if meter == "unknown":
            meter = schema.meter_test.identify(flows.values[:_ROWS_TO_TELL_METER])
        rejected = sum(len(outcome.errors) for outcome in outcomes)
        scores = facts["score"].drop_nulls().to_numpy()
        flagged = int(facts["flagged"].sum())
        self._activity.add(sensor, meter, len(flows), rejected, flagged, scores, now)
        if not len(flows):
            return _no_evidence(0)
        if self._log is not None:
            decoded = Decoded(schema.of_meter(meter).source, meter, schema, flows)
            table = flow_table(decoded, sensor).with_columns(
                facts["score"], facts["flagged"], start=pl.from_epoch(facts["time"] * 1e6, "us")
            )
            self._log.append(log_frame(decoded, table))
        rate = 0.0
        if decision is not None:
            rate = decision.detector.model.calibration.false_alert_rate
            sources = facts["src_ip"].hash().to_numpy() * facts["src_ip"].is_not_null().to_numpy()
            decision.detector.observe(flows.values, scores, sources)
        return self.evidence.observe(facts, volumes(schema, flows.values, meter), rate, now)


def _by_batch(
    notable: pl.DataFrame, outcomes: list[Outcome]
) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """Each batch's flows. Batches with no id of their own are reported together."""
    owners = notable["outcome"].to_numpy()
    places, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    # The same batch may have been sent twice since the last digest, and then one copy will do.
    batches = {
        outcomes[place].batch_id: (start, count)
        for place, start, count in zip(places, starts.tolist(), counts.tolist(), strict=True)
    }
    if batches.pop(None, None):
        anonymous = np.array([outcome.batch_id is None for outcome in outcomes])
        yield None, notable[np.flatnonzero(anonymous[owners])] if batches else notable
    for batch_id, (start, count) in batches.items():
        yield batch_id, notable.slice(start, count)


def _no_evidence(rows: int) -> pl.DataFrame:
    return pl.DataFrame(
        {"signal": np.full(rows, -1), "count": np.zeros(rows), "usual": np.zeros(rows)}
    ).with_columns(doubtful=False)


def _facts(outcomes: list[Outcome], flows: Flows) -> pl.DataFrame:
    """A row for each flow: its endpoints and time, where it came from, and what was decided."""
    owner = np.repeat(np.arange(len(outcomes)), [len(outcome.flows) for outcome in outcomes])
    ends = flows.endpoints()
    facts: dict[str, Any] = {
        **ends.to_dict(),
        "row": np.arange(len(flows)),
        "outcome": owner,
        "flagged": np.zeros(len(flows), np.bool_),
        "close": np.zeros(len(flows), np.bool_),
        "name": pl.Series(dtype=pl.String).clear(len(flows)),
    }
    if ends["time"].has_nulls():
        received = np.array([outcome.received for outcome in outcomes])[owner]
        facts["time"] = ends["time"].fill_null(pl.Series(received))
    if decisions := [outcome.decision for outcome in outcomes if outcome.decision]:
        facts["score"] = np.concatenate([decision.scored.scores for decision in decisions])
        facts["threshold"] = np.array([decision.threshold for decision in decisions])[owner]
        facts["flagged"] = np.concatenate([decision.flagged for decision in decisions])
    else:
        facts["score"] = facts["threshold"] = pl.Series(dtype=pl.Float64).clear(len(flows))
    if matched := [one.scored.matches for one in decisions if one.scored.matches is not None]:
        # The last name serves NO_MATCH, which is -1.
        names = pl.Series([*(verdict.name for verdict in decisions[0].bank.attacks), None])
        facts["name"] = names.gather(np.concatenate([match.verdicts for match in matched]))
        facts["close"] = np.concatenate([match.similarities for match in matched]) >= CLOSE_MATCH
    return pl.DataFrame(facts)
