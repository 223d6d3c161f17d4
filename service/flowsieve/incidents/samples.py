"""Sample flows for incidents whose flows were not flagged, and so came with none."""

import random
from collections.abc import Sequence

import numpy as np
import polars as pl

from flowsieve.detections import RULES
from flowsieve.flows.addresses import Network
from flowsieve.flows.table import START
from flowsieve.history.flow_log.frames import FLAGGED, SCORE, SITE
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.history.totals import SAMPLE_FLOWS, with_keys
from flowsieve.incidents.incident import TOP_PARTIES, Endpoints, Incident, SampleFlow
from flowsieve.incidents.repository import IncidentRepository
from flowsieve.sources.registry import flow_table

_NEWEST_SEVERE, _AT_ONCE, _REMEMBERED = 500, 25, 10_000


class Sampler:
    """Each process takes them from its own flow log, and stores them before that moves on."""

    def __init__(
        self, incidents: IncidentRepository, flow_log: FlowLog | None, home: Sequence[Network]
    ) -> None:
        self._incidents, self._log, self._home = incidents, flow_log, home
        self._tried: set[str] = set()

    def fill_severe(self, now: float) -> None:
        if self._log is None:
            return
        if len(self._tried) > _REMEMBERED:
            self._tried.clear()
        severe = self._incidents.search("open", "high", limit=_NEWEST_SEVERE)[0]
        for incident in [one for one in severe if one.id not in self._tried][:_AT_ONCE]:
            self.fill(incident, now)
            self._tried.add(incident.id)

    def fill(self, incident: Incident, now: float) -> None:
        rules = [one for one in RULES.values() if one.name in incident.findings and one.scope]
        is_slow = any(one.title for one in incident.findings.values())
        if self._log is None or not (rules or is_slow) or not incident.related:
            return
        wanted = min(SAMPLE_FLOWS, incident.size) - len(self._incidents.sample(incident))
        if wanted <= 0:
            return
        self._log.write(now, everything=True)
        # Only flows that its alerts counted, since a verdict on the incident is one on these.
        counted = pl.any_horizontal(map(pl.sql_expr, [rule.flows for rule in rules] or ["counted"]))
        period = incident.first_seen, incident.last_seen
        for decoded, logged in self._log.find(_between_its_parties(incident), *period):
            flows = flow_table(decoded).with_columns(score=logged[SCORE], flagged=logged[FLAGGED])
            fits = with_keys(flows, self._home).select(counted & ~pl.col("flagged")).to_series()
            rows = np.random.default_rng().permutation(fits.arg_true().to_numpy())[:wanted]
            chosen = flows[rows].select("score", *Endpoints.__struct_fields__[:-1], START)
            sample = [
                SampleFlow(
                    random.random(), score, None, decoded.schema.id, row.tobytes(), Endpoints(*ends)
                )
                for (score, *ends), row in zip(
                    chosen.iter_rows(), decoded.flows.values[rows], strict=True
                )
            ]
            if sample:
                self._incidents.add_to_sample(incident, decoded.schema, sample, now)
            if (wanted := wanted - len(sample)) <= 0:
                return


def _between_its_parties(incident: Incident) -> pl.Expr:
    condition = pl.col(SITE) == incident.site
    for column, parties in (
        ("src_ip", incident.sources),
        ("dst_ip", incident.targets),
        ("dst_port", incident.ports),
    ):
        if 0 < parties.distinct <= TOP_PARTIES:
            condition &= pl.col(column).cast(pl.String).is_in(list(parties.top))
    return condition
