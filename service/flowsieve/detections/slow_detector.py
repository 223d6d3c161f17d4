"""Run the slow detections on the hours that are due, and gather each alert's evidence."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import polars as pl

from flowsieve.detections.checkpoint import Checkpoint, Measures, SlowAlert, SlowDetection
from flowsieve.detections.rule import PAIR, Finding
from flowsieve.flows.watchlists import Watchlist
from flowsieve.history.database import HistoryUnavailable
from flowsieve.history.past import HOURS_IN_DAY, Past
from flowsieve.history.totals import NO_NUMBER

_TOP = 10
_SUBJECTS = pl.Schema(
    {
        **dict.fromkeys(("subject", "since", "until"), pl.Int32),
        **{"site": pl.String, "src_ip": pl.String, "dst_ip": pl.String, "dst_port": pl.Int32},
    }
)


@dataclass
class Evidence:
    """One subject's alerts from one detection, and the flows behind them."""

    detection: SlowDetection
    #: The latest of the alerts, and the weightiest of their findings.
    alert: SlowAlert
    finding: Finding
    #: How many flows ended in each hour.
    hours: dict[int, int]
    flagged: int
    first_seen: float
    last_seen: float
    protocol: int
    #: Over the latest alert's day: how many different ones there were, and the commonest.
    targets: tuple[int, dict[str, int]]
    ports: tuple[int, dict[str, int]]


def judge(
    past: Past,
    hours: Collection[int],
    detections: Iterable[SlowDetection],
    measures: Measures,
    watchlists: Sequence[Watchlist],
    confirmed: Collection[tuple[str, str, str]],
) -> Iterator[list[Evidence]]:
    """A list for each day, earliest first. One that has no room to work in stops no other."""
    failure = None
    for _, some in groupby(sorted(past.hours & {*hours}), lambda hour: hour // HOURS_IN_DAY):
        checkpoint = Checkpoint(past, list(some), measures, watchlists, confirmed)
        found: list[Evidence] = []
        for detection in detections:
            try:
                found += _gather(checkpoint, detection)
            except HistoryUnavailable as error:
                failure = error
        yield found
    if failure is not None:
        raise failure


def _gather(checkpoint: Checkpoint, detection: SlowDetection) -> Iterator[Evidence]:
    by_subject: dict[tuple[Any, ...], list[SlowAlert]] = defaultdict(list)
    for alert in sorted(detection.run(checkpoint), key=lambda one: (one.hour, one.finding.text)):
        by_subject[alert.site, alert.src_ip, alert.dst_ip, alert.dst_port].append(alert)
    if not by_subject:
        return
    subjects = [
        (number, alerts[0].hour - HOURS_IN_DAY, alerts[-1].hour, *subject)
        for number, (subject, alerts) in enumerate(by_subject.items())
    ]
    frame = pl.DataFrame(subjects, _SUBJECTS, orient="row")
    checkpoint.database.register("subjects", frame)
    keys = ", ".join(key for key in ("site", *PAIR) if not frame[key].has_nulls())
    excused = f"NATURAL ANTI JOIN ({detection.unless})" if detection.unless else ""
    checkpoint.keep(
        "evidence",
        f"""SELECT subject, hour, hour > until - {HOURS_IN_DAY} AS is_latest, h.dst_ip, h.dst_port,
            protocol, flows, flagged, first_seen, last_seen
        FROM (FROM hours {excused} WHERE ({detection.flows}) AND suppressed = '') h
        JOIN subjects USING ({keys}) WHERE hour > since AND hour <= until""",
    )
    targets, ports = _commonest(checkpoint, "dst_ip"), _commonest(checkpoint, "dst_port")
    alerts = list(by_subject.values())
    for number, hours, *totals in checkpoint.database.run("""
        SELECT subject, list((hour, flows)), sum(flagged), min(first_seen), max(last_seen),
            min(protocol)
        FROM (
            SELECT subject, hour, sum(flows) AS flows, sum(flagged) AS flagged,
                min(first_seen) AS first_seen, max(last_seen) AS last_seen,
                min(protocol) AS protocol
            FROM evidence GROUP BY ALL
        ) GROUP BY ALL ORDER BY subject"""):
        finding = max((one.finding for one in alerts[number]), key=lambda one: one.weight)
        flagged, first_seen, last_seen, protocol = totals
        yield Evidence(
            detection, alerts[number][-1], finding, dict(hours), flagged, first_seen, last_seen,
            protocol, targets.get(number, (0, {})), ports.get(number, (0, {})),
        )  # fmt: skip


def _commonest(checkpoint: Checkpoint, column: str) -> Mapping[int, tuple[int, dict[str, int]]]:
    rows = checkpoint.database.run(f"""
        SELECT subject, count(*), min((-n, party), {_TOP}) FROM (
            SELECT subject, {column}::TEXT AS party, sum(flows)::BIGINT AS n
            FROM evidence WHERE is_latest AND party <> '{NO_NUMBER}' GROUP BY ALL
        ) GROUP BY ALL""")
    return {number: (count, {party: -n for n, party in top}) for number, count, top in rows}
