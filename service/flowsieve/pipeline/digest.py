"""What follows scoring: the threshold's windows, evidence, incident reports and the flow log.

It runs on many requests' flows at once, so that a lone flow pays almost none of its overhead.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from operator import itemgetter

import msgspec
import numpy as np
import polars as pl

from flowsieve.flowlog.frames import log_frame
from flowsieve.flowlog.log import FlowLog
from flowsieve.flows import Flows
from flowsieve.incidents.book import Report
from flowsieve.incidents.evidence import Evidence, notable_flows, volumes
from flowsieve.incidents.sightings import sight
from flowsieve.incidents.suppressions import Suppression, suppress
from flowsieve.pipeline.activity import Activity
from flowsieve.pipeline.outcome import Outcome
from flowsieve.store.ledger import new_id

#: A flow this similar to a confirmed attack pages by itself.
CLOSE_MATCH = 0.95
_ROWS_TO_TELL_METER = 2_000
_BATCHES_REMEMBERED = 10_000


class Digester:
    def __init__(self, activity: Activity, flow_log: FlowLog | None) -> None:
        self.evidence = Evidence()
        self._activity, self._log = activity, flow_log
        self._batches: OrderedDict[tuple[str, str], None] = OrderedDict()

    def digest(
        self, outcomes: Sequence[Outcome], suppressions: Sequence[Suppression], now: float
    ) -> list[Report]:
        groups: dict[tuple[bool, int, str], list[Outcome]] = {}
        for outcome in outcomes:
            version = outcome.decision.bank if outcome.decision else outcome.schema
            key = (self._is_resent(outcome), id(version), outcome.sensor)
            groups.setdefault(key, []).append(outcome)
        return [
            report
            for key in sorted(groups, key=itemgetter(0))
            for report in self._digest(groups[key], key[0], suppressions, now)
        ]

    def _is_resent(self, outcome: Outcome) -> bool:
        if outcome.batch_id is None:
            return False
        if (key := (outcome.sensor, outcome.batch_id)) in self._batches:
            return True
        self._batches[key] = None
        if len(self._batches) > _BATCHES_REMEMBERED:
            self._batches.popitem(last=False)
        return False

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
            self._log.append(log_frame(schema, flows.values, facts, sensor, meter))
        rate = 0.0
        if decision is not None:
            rate = decision.detector.model.calibration.false_alert_rate
            sources = facts["src_ip"].hash() * facts["src_ip"].is_not_null()
            decision.detector.observe(flows.values, scores, sources.to_numpy())
        return self.evidence.observe(facts, volumes(schema, flows.values, meter), rate, now)

    def _digest(
        self, outcomes: list[Outcome], resent: bool, suppressions: Sequence[Suppression], now: float
    ) -> list[Report]:
        schema, sensor = outcomes[0].schema, outcomes[0].sensor
        flows = Flows.concat([outcome.flows for outcome in outcomes])
        facts = _facts(outcomes, flows)
        # A resent batch is still reported, in case its first report never reached the store.
        evidence = (
            _no_evidence(len(flows)) if resent else self._observe(outcomes, flows, facts, now)
        )
        notable = notable_flows(facts, evidence)
        if notable.is_empty():
            return []
        schema_id = hashlib.sha256(msgspec.json.encode(schema)).hexdigest()[:12]
        # Batches with no id of their own are reported together.
        ids = pl.Series([outcome.batch_id for outcome in outcomes], dtype=pl.String)
        notable = notable.with_columns(batch=ids.gather(notable["outcome"]))
        reports = []
        for (batch_id,), batch in notable.partition_by("batch", as_dict=True).items():
            # The same batch may have been sent twice since the last digest.
            if batch_id is not None:
                batch = batch.filter(pl.col("outcome") == pl.col("outcome").min())
            kept, hits = suppress(batch, suppressions, now)
            sightings = sight(kept, schema_id, flows.values) if kept.height else []
            report_id = f"{sensor} {batch_id}" if batch_id else new_id()
            reports.append(Report(report_id, sightings, hits, {schema_id: schema}))
        return reports


def _no_evidence(rows: int) -> pl.DataFrame:
    return pl.DataFrame(
        {"signal": np.full(rows, -1), "count": np.zeros(rows), "usual": np.zeros(rows)}
    ).with_columns(doubtful=False)


def _facts(outcomes: list[Outcome], flows: Flows) -> pl.DataFrame:
    """A row for each flow: its endpoints and time, where it came from, and what was decided."""
    owner = np.repeat(np.arange(len(outcomes)), [len(outcome.flows) for outcome in outcomes])
    received = pl.Series(np.array([outcome.received for outcome in outcomes])[owner])
    facts = flows.endpoints().with_row_index("row")
    facts = facts.with_columns(
        outcome=owner,
        time=facts["time"].fill_null(received),
        score=pl.lit(None, pl.Float64),
        threshold=pl.lit(None, pl.Float64),
        flagged=False,
        name=pl.lit(None, pl.String),
        close=False,
    )
    decisions = [outcome.decision for outcome in outcomes if outcome.decision]
    if not decisions:
        return facts
    facts = facts.with_columns(
        score=np.concatenate([decision.scored.scores for decision in decisions]),
        threshold=np.array([decision.threshold for decision in decisions])[owner],
        flagged=np.concatenate([decision.flagged for decision in decisions]),
    )
    matched = [one.scored.matches for one in decisions if one.scored.matches is not None]
    if not matched:
        return facts
    # The last name serves NO_MATCH, which is -1.
    names = pl.Series([*(verdict.name for verdict in decisions[0].bank.attacks), None])
    return facts.with_columns(
        name=names.gather(np.concatenate([match.verdicts for match in matched])),
        close=np.concatenate([match.similarities for match in matched]) >= CLOSE_MATCH,
    )
