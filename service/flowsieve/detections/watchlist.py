"""A host has traffic with an address that is on one of the site's watchlists."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from flowsieve.detections.checkpoint import LAST_DAY, Checkpoint, SlowAlert, slow_alert
from flowsieve.detections.rule import Finding, Kind
from flowsieve.flows.watchlists import listed


@dataclass(frozen=True)
class Listed:
    """It pages when an inside host calls. Listed scanners call every open port all day."""

    name: ClassVar[str] = "watchlist"
    kind: ClassVar[Kind] = "watchlist"
    flows: ClassVar[str] = "counted AND (inside OR NOT brief)"
    unless: ClassVar[None] = None
    apart_by: ClassVar[tuple[str, ...]] = ("dst_ip",)

    def run(self, checkpoint: Checkpoint) -> Iterator[SlowAlert]:
        if not checkpoint.watchlists:
            return
        addresses = checkpoint.database.frame(f"""
            SELECT DISTINCT unnest([src_ip, dst_ip]) AS address FROM hours
            WHERE {self.flows} AND {checkpoint.is_judged}""")
        hits: pl.DataFrame = listed(addresses["address"], checkpoint.watchlists)
        if hits.is_empty():
            return
        checkpoint.database.register("listed", hits)
        for row in checkpoint.worst(f"""
            SELECT site, src_ip, dst_ip, hour, d.address IS NOT NULL AS is_called,
                coalesce(d.watchlist, s.watchlist) AS list,
                (sum(sum(flows)) OVER (PARTITION BY site, src_ip, dst_ip {LAST_DAY}))::BIGINT count,
                if(bool_or(inside), 'high', 'medium') AS severity
            FROM hours LEFT JOIN listed s ON s.address = src_ip
            LEFT JOIN listed d ON d.address = dst_ip
            WHERE {self.flows} AND suppressed = '' AND list IS NOT NULL
            GROUP BY site, src_ip, dst_ip, hour, is_called, list QUALIFY {checkpoint.is_judged}"""):
            host, server, where = row["src_ip"], row["dst_ip"], f"on the watchlist {row['list']}"
            if row["is_called"]:
                title = f"{host} calls {server}, which is {where}"
            else:
                title = f"{host}, which is {where}, calls {server}"
            text = f"{title}. Connections within a day: {row['count']:,}."
            technique = "T1071" if row["is_called"] else "T1133"
            counts = f"{host} to {server}", row["count"], 0
            yield slow_alert(row, Finding(*counts, text, technique, row["severity"], title))


SLOW = {"watchlist": Listed()}
