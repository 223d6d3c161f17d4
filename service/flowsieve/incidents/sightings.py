"""Reduce a batch's notable flows to a bounded number of groups, ready to join incidents."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from flowsieve.flows import Matrix
from flowsieve.incidents.evidence import SIGNALS, SLOT_SECONDS
from flowsieve.incidents.incident import (
    SAMPLE_FLOWS,
    TOP_PARTIES,
    Finding,
    Incident,
    Parties,
    SampleFlow,
)
from flowsieve.store.ledger import new_id

#: This many ports from one source, or sources on one host, are one incident.
SPREAD = 5
#: Without addresses, a port with this many flows is taken to be an event of its own.
OWN_EVENT = 20
#: A batch's least pressing groups past this many are counted in an overflow incident.
MAX_GROUPS = 500

_KEY = ("slot", "name", "scope", "who", "port")
_ENDPOINTS = ("src_ip", "dst_ip", "src_port", "dst_port", "protocol", "time")


@dataclass
class Sighting:
    slot: int
    incident: Incident
    sample: list[SampleFlow]


def sight(flows: pl.DataFrame, schema_id: str, values: Matrix) -> list[Sighting]:
    """Group `flows`, earliest first. Their `row` column points into `values`."""
    flows = _keyed(flows).with_columns(draw=np.random.default_rng().random(flows.height))
    position = pl.col("position")

    def parties(column: str) -> list[pl.Expr]:
        known = pl.col(column).drop_nulls()
        top = known.value_counts(sort=True).head(TOP_PARTIES)
        return [top.alias(f"{column}_top"), known.n_unique().alias(f"{column}_distinct")]

    groups = (
        flows.with_row_index("position")
        .group_by(_KEY)
        .agg(
            *parties("src_ip"),
            *parties("dst_ip"),
            *parties("dst_port"),
            size=pl.len(),
            flagged=pl.col("flagged").sum(),
            first=pl.col("time").min(),
            last=pl.col("time").max(),
            close=pl.col("close").any(),
            top=position.get(pl.col("score").fill_null(0).arg_max()),
            drawn=position.bottom_k_by("draw", SAMPLE_FLOWS),
        )
        .sort("slot", "size", descending=[False, True])
    )
    findings = _findings(flows) if (flows["signal"] >= 0).any() else {}
    wanted = pl.concat([groups["top"], groups["drawn"].explode()]).unique()
    sampled = flows[wanted].select("row", "draw", "score", "threshold", *_ENDPOINTS).iter_rows()
    samples = {
        at: SampleFlow(
            draw,
            score,
            limit,
            schema_id,
            values[row].tobytes(),
            dict(zip(_ENDPOINTS, ends, strict=True)),
        )
        for at, (row, draw, score, limit, *ends) in zip(wanted, sampled, strict=True)
    }
    sightings = []
    for group in groups.iter_rows(named=True):
        top = samples[group["top"]]
        incident = Incident(
            id=new_id(),
            scope=group["scope"],
            name=group["name"],
            flows=group["flagged"],
            related=group["size"] - group["flagged"],
            first_seen=group["first"],
            last_seen=group["last"],
            top_score=top.score,
            threshold=top.threshold,
            close_match=group["close"],
            sources=_parties(group, "src_ip"),
            targets=_parties(group, "dst_ip"),
            ports=_parties(group, "dst_port"),
            findings=findings.get(tuple(group[part] for part in _KEY), {}),
        )
        sample = [top, *(samples[at] for at in group["drawn"] if at != group["top"])]
        sightings.append(Sighting(group["slot"], incident, sample))
    return sightings


def _keyed(flows: pl.DataFrame) -> pl.DataFrame:
    source, target, port = pl.col("src_ip"), pl.col("dst_ip"), pl.col("dst_port")
    scope = pl.col("scope")
    converging = target.is_not_null() & (source.n_unique().over("slot", "name", target) >= SPREAD)
    own_event = source.is_null() & (pl.len().over("slot", "name", source, port) >= OWN_EVENT)
    sweeping = (port.n_unique().over("slot", "name", source) >= SPREAD) & ~own_event
    flows = (
        flows.with_columns(slot=(pl.col("time") // SLOT_SECONDS).cast(pl.Int64))
        .with_columns(
            scope=pl.when(sweeping)
            .then(pl.lit("source"))
            .when(converging)
            .then(pl.lit("target"))
            .otherwise(pl.lit("service"))
        )
        .with_columns(
            who=pl.when(scope == "target").then(target).otherwise(source),
            port=pl.when(scope == "service").then(port),
        )
    )
    weights = {
        "any_close": pl.col("close").any(),
        "any_finding": (pl.col("signal") >= 0).any(),
        "size": pl.len(),
    }
    groups = flows.group_by(_KEY).agg(**weights)
    if groups.height <= MAX_GROUPS:
        return flows
    weightiest = groups.top_k(MAX_GROUPS, by=list(weights))
    kept = pl.col("size").is_not_null()
    return flows.join(weightiest, on=_KEY, how="left", nulls_equal=True).with_columns(
        scope=pl.when(kept).then(scope).otherwise(pl.lit("overflow")),
        slot=pl.when(kept).then("slot").otherwise(pl.col("slot").median().cast(pl.Int64)),
        **{part: pl.when(kept).then(part) for part in ("who", "port")},
    )


def _findings(flows: pl.DataFrame) -> dict[tuple[Any, ...], dict[str, Finding]]:
    strongest = (
        flows.filter(pl.col("signal") >= 0)
        .group_by(*_KEY, "signal")
        .agg(
            pl.col("count", "usual", "src_ip", "dst_ip", "dst_port").get(pl.col("count").arg_max())
        )
    )
    findings: dict[tuple[Any, ...], dict[str, Finding]] = {}
    for row in strongest.iter_rows(named=True):
        signal = SIGNALS[row["signal"]]
        findings.setdefault(tuple(row[part] for part in _KEY), {})[signal.kind] = signal.finding(
            row
        )
    return findings


def _parties(group: dict[str, Any], column: str) -> Parties:
    top = {str(entry[column]): entry["count"] for entry in group[f"{column}_top"]}
    return Parties(top, group[f"{column}_distinct"])
