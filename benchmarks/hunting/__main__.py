"""Pages with no labels: python -m benchmarks.hunting DAYS_FOLDER [--company FILE]

The folder holds whole days of Zeek logs, and truth.csv. Times to page come from stepping the
engine through the flows in their own time. Everything about the office is simulated.
"""

import argparse
import gzip
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import flowsieve
from benchmarks.hunting import rita
from benchmarks.hunting.attacks import ATTACKS, plant
from benchmarks.hunting.office import Office
from benchmarks.hunting.traffic import DAY, HOUR, conn_log, from_flow_table, in_order, write_log
from benchmarks.replay import Replay
from benchmarks.tables import table
from flowsieve.history.schedule import LATE_SLOTS
from flowsieve.history.totals import WINDOW_SECONDS
from flowsieve.site_settings import SiteSettings

#: Two of the benign computers have public addresses.
HOME = "147.32.0.0/16"
_END = pl.col("time") + pl.col("duration")
_SETTLE_SECONDS, _LINES_IN_BATCH = 30, 10_000


def pages(incidents: list[dict]) -> list[tuple]:
    severe = (one for one in incidents if one["severity"] == "high")
    return sorted(((one["kind"], one["src_ip"], one["dst_ip"]) for one in severe), key=str)


def served(log: bytes, expected: list[tuple]) -> str:
    """Send a log to a new service, and say how soon after its end the pages are `hunt`'s."""
    from tests.support import Server

    lines = log.splitlines(keepends=True)
    header = b"".join(line for line in lines[:10] if line.startswith(b"#"))
    rows = [line for line in lines if not line.startswith(b"#")]
    media = "text/csv" if header else "application/x-ndjson"
    with tempfile.TemporaryDirectory() as work, Server(work, "--home-net", HOME) as server:
        for start in range(0, len(rows), _LINES_IN_BATCH):
            body = header + b"".join(rows[start : start + _LINES_IN_BATCH])
            sent = server.http.post("/score", content=body, headers={"Content-Type": media})
            sent.raise_for_status()
        ended, since = time.monotonic(), None
        while (waited := time.monotonic() - ended) < _SETTLE_SECONDS:
            found = server.http.get("/incidents?severity=high&limit=1000").json()["incidents"]
            since = (waited if since is None else since) if pages(found) == expected else None
            time.sleep(1)
    return (
        f"different: {set(pages(found)) ^ set(expected)}"
        if since is None
        else f"same, {since:.0f} s"
    )


def paged_at(flows: pl.DataFrame, step: int) -> dict[tuple, float]:
    """When, in the flows' own time, each page would have gone out."""
    replay, times = Replay(SiteSettings.load(None, HOME)), {}
    for (number,), batch in in_order(flows).group_by(_END // step, maintain_order=True):
        end = (number + 1) * step
        changes = [(one, end) for one in replay.take(batch)]
        if end % DAY == 0:
            replay.roll_up()
        if end % HOUR == 0:
            changes += [(one, end + LATE_SLOTS * WINDOW_SECONDS) for one in replay.check()]
        for change, moment in changes:
            if (one := change.incident).severity == "high":
                times.setdefault((one.main(one.sources), one.main(one.targets)), moment)
                times.setdefault((one.main(one.sources), None), moment)
    return times


def _delay(times: dict[tuple, float], flows: pl.DataFrame, key: tuple) -> str:
    return f"{(times[key] - flows['time'].min()) / HOUR:.1f}" if key in times else "–"


def real_days(folder: Path, service: bool) -> Iterator[list[object]]:
    home = SiteSettings.load(None, HOME).home
    for log, holds, source, controllers in pl.read_csv(folder / "truth.csv").rows():
        path, controllers = folder / f"{log}.log.gz", (controllers or "").split()
        flows, found = from_flow_table(flowsieve.read(path)), flowsieve.hunt(path, home_net=HOME)
        true = [
            p for p in pages(found) if p[1] == source and (p[2] in controllers or holds == "scan")
        ]
        times = paged_at(flows, WINDOW_SECONDS) if true else {}
        delays = [_delay(times, flows.filter(dst_ip=one), (source, one)) for one in controllers]
        places = [n + 1 for n, one in enumerate(found) if one["dst_ip"] in controllers]
        scored = sorted(rita.scores(flows, home), reverse=True)
        theirs = [
            f"{sum(t in controllers for s, _, t in scored if s >= at)} + "
            f"{sum(t not in controllers for s, _, t in scored if s >= at)}"
            for at in (0.9, 0.7)
        ]
        ranked = [n + 1 for n, (_, _, target) in enumerate(scored) if target in controllers]
        yield [
            log, holds, f"{len(true)} + {len(pages(found)) - len(true)}", ", ".join(delays) or "–",
            ", ".join(map(str, places)) or "–", *theirs, ", ".join(map(str, ranked)) or "–",
            served(gzip.decompress(path.read_bytes()), pages(found)) if service else "–",
        ]  # fmt: skip


def office(real: list[pl.DataFrame], seed: int, given: argparse.Namespace, wide: bool):
    """The flows, each attack with the kinds that its host paged for, and all the incidents."""
    site = Office(real, given.desks, given.days, seed)
    ordinary, planted = site.flows(), list(plant(site, wide))
    flows = in_order(ordinary, *(one.flows for one in planted))
    with tempfile.TemporaryDirectory() as work:
        found = flowsieve.hunt(write_log(flows, Path(work)))
    severe, results = [one for one in found if one["severity"] == "high"], []
    for attack in planted:
        targets = set(attack.flows["dst_ip"])
        # A sweep's commonest targets may be those of its host's ordinary failed connections.
        sweep = "scan" if ATTACKS[attack.name].kind == "scan" else None
        own = [
            page
            for page in severe
            if page["src_ip"] == attack.host
            and (page["kind"] == sweep or targets & {*page["targets"]["top"]})
        ]
        results.append((attack, [page["kind"] for page in own]))
        severe = [page for page in severe if page not in own]
    return flows, results, found, severe


def offices(real: list[pl.DataFrame], given: argparse.Namespace) -> None:
    for seed in given.seeds:
        flows, results, found, false = office(real, seed, given, wide=False)
        times = paged_at(flows, HOUR) if given.timed else {}
        rows = (
            [one.name, f"{one.size:,.0f} {ATTACKS[one.name].unit}", ", ".join(kinds) or "missed",
             _delay(times, one.flows, (one.host, None))]
            for one, kinds in results
        )  # fmt: skip
        table(f"Simulated office, seed {seed}", ["Attack", "Size", "Pages", "Hours to page"], rows)
        caught = sum(ATTACKS[one.name].kind in kinds for one, kinds in results)
        listed = dict(Counter(one["severity"] for one in found))
        print(f"\n{flows.height:,} flows. Caught: {caught} of {len(results)}. Incidents: {listed}.")
        print(f"False pages in {given.days} days: {len(false)}")
        print(*(f"  {one['first_seen'][:13]} {one['title']}" for one in false[:20]), sep="\n")
        if given.service:
            print(f"Through the service: {served(conn_log(flows), pages(found))}")


def limits(real: list[pl.DataFrame], given: argparse.Namespace) -> Iterator[list[object]]:
    sizes: dict[tuple[str, bool], list[float]] = defaultdict(list)
    for seed in given.limits:
        for attack, kinds in office(real, seed, given, wide=True)[1]:
            sizes[attack.name, bool(kinds)].append(attack.size)
    for name, attack in ATTACKS.items():
        both = (np.sort(sizes[name, paged]) for paged in (True, False))
        spans = (f"{len(s)}: {s[0]:,.0f} to {s[-1]:,.0f}" if len(s) else "0" for s in both)
        yield [name, attack.unit, *spans]


def company(path: Path) -> None:
    names = {"sip": "src_ip", "dip": "dst_ip", "sport": "src_port", "dport": "dst_port"}
    names |= {"uplink_length": "src_bytes", "downlink_length": "dst_bytes"}
    start, end = (pl.col(name).cast(pl.String).str.to_datetime() for name in ("stime", "dtime"))
    flows = pl.read_parquet(path).select(
        *(pl.col(old).alias(new) for old, new in names.items()),
        timestamp=start, duration=(end - start).dt.total_seconds(), protocol=6,
    )  # fmt: skip
    found, days = flowsieve.hunt(flows), flows["timestamp"].dt.date().n_unique()
    severe = [one for one in found if one["severity"] == "high"]
    print(f"\n{path.name}, simulated by its publisher: {flows.height:,} flows in {days} days.")
    print(f"Incidents: {len(found)}. Pages: {len(severe)}, or {len(severe) / days:.2f} a day.")
    print(*(f"  {one['first_seen'][:13]} {one['title']}" for one in severe[:20]), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--company", type=Path, help="company-simulated.parquet")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="an office for each")
    parser.add_argument(
        "--limits", type=int, nargs="*", default=[], help="seeds, for where attacks stop paging"
    )
    parser.add_argument("--desks", type=int, default=36)
    parser.add_argument("--days", type=int, default=10)
    parser.add_argument("--timed", action="store_true", help="also step through each office")
    parser.add_argument("--service", action="store_true", help="also send the flows to `serve`")
    parser.add_argument("--no-real-days", action="store_true")
    given = parser.parse_args()
    if not given.no_real_days:
        header = ["Log", "Holds", "Pages, true + other", "Hours to page", "Place"]
        header += ["RITA at 0.9", "At 0.7", "RITA's place", "Service"]
        table("Real days, from a cold start", header, real_days(given.folder, given.service))
    benign = pl.read_csv(given.folder / "truth.csv").filter(holds="benign")["log"]
    real = [from_flow_table(flowsieve.read(given.folder / f"{log}.log.gz")) for log in benign]
    offices(real, given)
    if given.limits:
        table(
            "Where simulated attacks stop paging",
            ["Attack", "Size in", "Paged", "Missed"],
            limits(real, given),
        )
    if given.company:
        company(given.company)


if __name__ == "__main__":
    main()
