"""Fifteen minutes of a simulated site with 50,000 hosts: python -m benchmarks.large_site

Among ordinary traffic, 100 hosts guess SSH passwords, 100 scan, and 100 monitors keep probing the
same 30 hosts. It fails unless every attacker pages with its true count, nothing else does, and
memory stays under its caps. `serve` gets the flows at their own pace, on top of two weeks of daily
totals, and rolls them up meanwhile. `hunt` then reads flows like them from files of two sizes.
"""

import argparse
import io
import json
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.load import ARROW, Connection, cpu_seconds, family, measure_command, peak_mb
from benchmarks.tables import table
from flowsieve import demo
from flowsieve.flows.addresses import PRIVATE_NETWORKS
from flowsieve.flows.columns import FEATURES
from flowsieve.history.history import History
from flowsieve.history.rollups import DAYS
from flowsieve.history.totals import LOCAL, SLOTS_IN_DAY, WINDOW_SECONDS, total, with_keys
from flowsieve.scored import UNSCORED
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.registry import flow_table
from flowsieve.store.sqlite import SqliteStore
from tests.support import FLOWSIEVE, Redis, Server

HOSTS, FLOWS_A_SECOND, ATTACKERS = 50_000, 13_000, 100
GUESSES, PORTS_SCANNED, MONITORED, MONITOR_SECONDS = 1_000, 300, 30, 30
SERVER_MB, HUNT_MB, PAGE_SECONDS = 700, 1_024, 10
#: A midday, at the start of a window.
START = 1_798_804_800
_SERVERS, _SERVERS_OF_A_HOST = 20_000, 80
_FLOWS_IN_BATCH = 1_000
# Where each rule pages on a host that has no baseline.
_FLOORS = {"guessing": 500, "scan": 100}


def _addresses(prefix: str, count: int) -> pl.Series:
    return pl.Series([f"{prefix}.{n >> 8}.{n & 255}" for n in range(count)])


@dataclass(frozen=True)
class Attacker:
    kind: str
    count: int
    #: When the flow that takes it to its floor ends, in seconds from the start.
    decided: float


class Site:
    """Each flow takes the measurements of one of the demo's flows of its sort."""

    def __init__(self, seed: int, flows_a_second: int = FLOWS_A_SECOND) -> None:
        self._random, self._rate = np.random.default_rng(seed), flows_a_second
        rows = pl.read_csv(demo.FLOWS, infer_schema_length=None).with_row_index("row")
        self._measurements = rows.select(pl.col(FEATURES).cast(pl.Float32), "protocol")
        self._seconds = rows["flow_duration"].to_numpy() / 1e6
        self._ports = rows["dst_port"].to_numpy()
        self._rows = {label: some["row"].to_numpy() for (label,), some in rows.group_by("label")}
        refused = rows.filter(pl.col("tot_fwd_pkts") + pl.col("tot_bwd_pkts") <= 4, protocol=6)
        self._refused = refused.filter(label="benign")["row"].to_numpy()
        self._hosts, self._servers = _addresses("10.1", HOSTS), _addresses("198.18", _SERVERS)
        volumes = self._random.lognormal(0, 0.6, HOSTS)
        self._shares = np.cumsum(volumes) / volumes.sum()
        # A few servers have most of the hosts as clients, and most have some dozens.
        drawn = _SERVERS * self._random.random((HOSTS, _SERVERS_OF_A_HOST)) ** 3
        self._favourites = drawn.astype(np.int32)
        self.attackers: dict[str, Attacker] = {}
        self._planted = pl.concat(self._plant()).sort("end")

    def _plant(self) -> Iterator[pl.DataFrame]:
        random, hosts = self._random, _addresses("10.2", 4 * ATTACKERS).to_list()
        guesses = self._rows["SSH brute force"][:1]
        for number in range(ATTACKERS):
            guesser, scanner, monitor, victim = hosts[number::ATTACKERS]
            ends = np.sort(random.uniform(1, WINDOW_SECONDS - 1, GUESSES))
            self.attackers[guesser] = Attacker("guessing", GUESSES, ends[_FLOORS["guessing"] - 1])
            yield self._flows(guesser, victim, 22, guesses, ends)
            ends = random.uniform(1, WINDOW_SECONDS - 62) + np.linspace(0, 60, PORTS_SCANNED)
            self.attackers[scanner] = Attacker("scan", PORTS_SCANNED, ends[_FLOORS["scan"] - 1])
            ports = random.permutation(5_000)[:PORTS_SCANNED] + 1
            yield self._flows(scanner, victim, ports, self._rows["Port scan"], ends)
            rounds = np.arange(
                random.uniform(1, MONITOR_SECONDS), WINDOW_SECONDS - 1, MONITOR_SECONDS
            )
            probed = self._hosts.head(MONITORED).to_list() * len(rounds)
            yield self._flows(monitor, probed, 9100, self._refused, rounds.repeat(MONITORED))

    def _flows(self, source, target, port, rows: np.ndarray, ends: np.ndarray) -> pl.DataFrame:
        columns = {"src_ip": source, "dst_ip": target, "dst_port": port, "end": ends}
        flows = pl.DataFrame(columns | {"row": self._random.choice(rows, len(ends))})
        return flows.cast({"dst_port": pl.Int64})

    def between(self, start: float, stop: float) -> pl.DataFrame:
        """The flows that end in those seconds."""
        random, count = self._random, int((stop - start) * self._rate)
        hosts, rows = np.searchsorted(self._shares, random.random(count)), self._rows["benign"]
        rows = random.choice(rows, count)
        servers = self._favourites[hosts, random.integers(_SERVERS_OF_A_HOST, size=count)]
        # Everyone uses the same two name servers.
        servers = np.where(self._ports[rows] == 53, hosts % 2, servers)
        ordinary = pl.DataFrame(
            {
                "src_ip": self._hosts.gather(hosts),
                "dst_ip": self._servers.gather(servers),
                "dst_port": self._ports[rows],
                "end": random.uniform(start + 0.001, stop - 0.001, count),
                "row": rows,
            }
        )
        planted = self._planted.filter(pl.col("end").is_between(start, stop, closed="left"))
        flows = pl.concat([ordinary, planted]).sort("end")
        return flows.select(
            "src_ip",
            "dst_ip",
            "dst_port",
            src_port=random.integers(40_000, 60_000, flows.height),
            timestamp=START + pl.col("end") - self._seconds[flows["row"].to_numpy()],
        ).hstack(self._measurements[flows["row"]])

    def judge(self, incidents: list[dict]) -> tuple[int, int, list[str]]:
        """Guessers and scanners that page once with their true counts, and every other page."""
        caught, others = {"guessing": set(), "scan": set()}, []
        for page in (one for one in incidents if one["severity"] == "high"):
            attacker = self.attackers.get(page["src_ip"])
            counts = {finding["count"] for finding in page["findings"].values()}
            right = attacker and attacker.kind == page["kind"] and attacker.count in counts
            if right and page["src_ip"] not in caught[page["kind"]]:
                caught[page["kind"]].add(page["src_ip"])
            else:
                others.append(f"{page['title']}: {[f['text'] for f in page['findings'].values()]}")
        return len(caught["guessing"]), len(caught["scan"]), others


def _as_arrow(flows: pl.DataFrame) -> bytes:
    flows.write_ipc_stream(buffer := io.BytesIO())
    return buffer.getvalue()


def _past(site: Site, folder: Path, days: int) -> None:
    """Daily totals: five minutes of the site's flows rolled up, and copied to every day so far."""
    history, decoder = History(folder, SqliteStore(Path(":memory:")), 2**40), Decoder()
    for second in range(-300, 0, 10):
        flows = flow_table(decoder.decode_table(Table.of(site.between(second, second + 10))))
        scored = flows.with_columns(**UNSCORED, suppressed=pl.lit(""), batch=0)
        rows = total(with_keys(scored, PRIVATE_NETWORKS)).drop(LOCAL)
        history.recent.add(history.recent.through + 1, history.recent.through, rows)
    history.recent.write()
    history.rollups.roll(history.recent.segments)
    history.recent.expire(history.rollups.through, 0)
    ((today, path),) = history.rollups.files(DAYS).items()
    rows = pl.read_parquet(path)
    print(f"Each of {days} earlier days holds {rows.height:,} conversations.")
    for back in range(1, days + 1):
        name = path.name.replace(today, DAYS.period(START // WINDOW_SECONDS - back * SLOTS_IN_DAY))
        earlier = pl.col("first_seen", "last_seen") - back * 86_400
        rows.with_columns(earlier).write_parquet(path.with_name(name))


def serve(seed: int, days: int, seconds: int, work: Path) -> list[object]:
    site, events = Site(seed), work / "eve.json"
    options = ("--model", demo.MODEL, "--eve", events)
    _past(site, work / "data" / "history", days)
    with Redis(work) as redis, Server(work, "--redis", redis.url, *options) as server:
        processes, connection, sent = family(server) + family(redis), Connection(server.port), 0
        began, cpu, sent_at = time.time(), cpu_seconds(processes), []
        for second in range(seconds):
            flows = site.between(second, second + 1)
            time.sleep(max(began + second + 1 - time.time(), 0))
            for batch in flows.iter_slices(_FLOWS_IN_BATCH):
                assert connection.post("/score", ARROW, _as_arrow(batch))[0] == 200
            sent += flows.height
            sent_at.append(time.time())
        rate, cpu = sent / (time.time() - began), cpu_seconds(processes) - cpu
        time.sleep(PAGE_SECONDS)
        incidents = server.http.get("/incidents?severity=high&limit=1000").json()["incidents"]
        history = server.http.get("/status").json()["history"]
        dropped = server.metric('flowsieve_dropped_total{what="totals"}')
        peak, redis_mb = peak_mb(family(server)), redis.client.info("memory")["used_memory_peak"]
    pages = [one for one in map(json.loads, events.open()) if one["alert"]["severity"] == 1]
    delays = [
        datetime.fromisoformat(one["timestamp"]).timestamp() - sent_at[int(attacker.decided)]
        for one in pages
        if (attacker := site.attackers.get(one["src_ip"])) and attacker.decided < seconds
    ]
    guessers, scanners, others = site.judge(incidents)
    print(*others[:10], sep="\n")
    print(f"Sent {rate:,.0f} flows a second, at {cpu / sent * 1e6:.1f} CPU µs each.")
    print(
        f"Pages: {len(pages)}. Seconds from the deciding flow: {np.percentile(delays, [50, 100])}"
    )
    print(f"History: {history}. Redis peaked at {redis_mb >> 20} MB. Dropped: {dropped:.0f}.")
    met = len(pages) == 2 * ATTACKERS and max(delays) <= PAGE_SECONDS and peak < SERVER_MB
    return ["`serve`", sent, guessers, scanners, len(others), cpu / sent * 1e6, peak, met]


def hunt(seed: int, flows: int, work: Path) -> list[object]:
    site, folder = Site(seed, flows // WINDOW_SECONDS), work / f"flows-{flows}"
    folder.mkdir()
    for second in range(0, WINDOW_SECONDS, 30):
        site.between(second, second + 30).write_parquet(folder / f"{second:03}.parquet")
    cost = measure_command([FLOWSIEVE, "hunt", folder, "--out", work / "found.json"], flows)
    found = json.loads((work / "found.json").read_text())
    guessers, scanners, others = site.judge(found["incidents"])
    print(*others[:10], sep="\n")
    cpu, met = cost.cpu_us_per_flow * flows / found["flows"], cost.peak_mb < HUNT_MB
    return ["`hunt`", found["flows"], guessers, scanners, len(others), cpu, cost.peak_mb, met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--days", type=int, default=14, help="of history before the run")
    parser.add_argument("--seconds", type=int, default=WINDOW_SECONDS, help="0 leaves out serve")
    parser.add_argument("--hunt", type=int, nargs="*", default=[2_000_000, 20_000_000])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        rows = [serve(given.seed, given.days, given.seconds, Path(work))] if given.seconds else []
        rows += [hunt(given.seed, flows, Path(work)) for flows in given.hunt]
    header = ["", "Flows", "Guessers", "Scanners", "Other pages", "CPU µs a flow", "Peak MB"]
    cells = (
        [name, f"{n:,}", *pages, f"{cpu:.1f}", f"{mb:.0f}"] for name, n, *pages, cpu, mb, _ in rows
    )
    table("50,000 hosts", header, cells)
    for name, _, guessers, scanners, others, _, _, met in rows:
        assert met and (guessers, scanners, others) == (ATTACKERS, ATTACKERS, 0), f"{name} missed"


if __name__ == "__main__":
    main()
