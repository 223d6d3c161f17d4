"""The commands, from their start to their exit, and the console's requests."""

import statistics
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import polars as pl

from benchmarks.detection.datasets import BENIGN, LABEL
from benchmarks.speed.load import Cost, Rows, cpu_seconds, family, measure_command, peak_mb
from benchmarks.speed.served import flowsieve
from benchmarks.speed.traffic import Site, as_csv, as_json, long_file
from flowsieve.incidents.grouping import MAX_NEW_IN_SLOT
from flowsieve.incidents.repository import MAX_INCIDENTS
from tests.support import FLOWSIEVE, Process, Redis, Server, run


def flows_file(site: Site, rows: int, work: Path) -> Path:
    mixed = pd.concat([site.benign, site.attacks.head(len(site.benign) // 50)])
    return long_file(mixed.sample(frac=1, random_state=0), rows, work / f"flows-{rows}.csv")


def files(site: Site, data: Path, work: Path) -> Rows:
    model, attacks = ("--model", site.model), ("--attacks", site.folder / "attacks.csv")
    for rows in (1_000, 500_000, 5_000_000):
        command = ("score", flows_file(site, rows, work), *model, "--out", work / "scores.csv")
        yield f"`score`, {rows:,} flows", measure_command([FLOWSIEVE, *command], rows)
    frame = pl.scan_csv(flows_file(site, 5_000_000, work), infer_schema_length=20_000)
    frame.sink_parquet(parquet := work / "flows.parquet")
    command = ("score", parquet, *model, "--out", work / "scores.csv")
    yield "`score`, 5,000,000 flows in Parquet", measure_command([FLOWSIEVE, *command], 5_000_000)
    for rows in (2_000, 20_000, 500_000, 5_000_000):
        command = ("train", flows_file(site, rows, work), *attacks, "--out", work / "trained")
        yield f"`train`, {rows:,} flows", measure_command([FLOWSIEVE, *command], rows)
    labelled = [site.benign.assign(**{LABEL: BENIGN}), site.attacks.assign(**{LABEL: "attack"})]
    for rows in (10_000, 1_000_000):
        path = long_file(pd.concat(labelled).sample(frac=1), rows, work / f"labelled-{rows}.csv")
        command = ("evaluate", path, *model, "--report", work / "report.html")
        yield f"`evaluate`, {rows:,} flows", measure_command([FLOWSIEVE, *command], rows)
    if captures := sorted((data / "pcap").glob("*.pcap*")):
        run("train", *captures, "--out", work / "packets", check=True)
        command = ("score", *captures, "--model", work / "packets")
        rows = len(run(*command, check=True).stdout.splitlines()) - 1
        name = f"`score`, {len(captures)} captures of {rows:,} flows"
        yield name, measure_command([FLOWSIEVE, *command], rows)


def streams(site: Site, work: Path, rows: int = 500_000) -> Rows:
    """The CPU of every process involved: sender, Redis, and service or workers."""
    path = flows_file(site, rows, work)

    def drained(name: str, to: str, scorers: list[Server], redis: Redis) -> tuple[str, Cost]:
        processes = [one for process in (*scorers, redis) for one in family(process)]
        cpu, start = cpu_seconds(processes), time.perf_counter()
        with tempfile.TemporaryDirectory() as state:
            command = [FLOWSIEVE, "watch", path, "--to", to, "--state", state]
            with Process(command, work / "watch.log") as watch:
                while sum(s.metric("flowsieve_flows_scored_total") for s in scorers) < rows:
                    assert time.perf_counter() - start < 300, watch.log.read_text()
                    time.sleep(0.25)
                wall, used = (
                    time.perf_counter() - start,
                    cpu_seconds(processes + family(watch)) - cpu,
                )
        return name, Cost(used / rows * 1e6, rows / wall, max(peak_mb(family(s)) for s in scorers))

    with flowsieve(site.model) as (server, redis):
        yield drained("`watch` to HTTP", server.url, [server], redis)
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as folder, Redis(folder) as redis, ExitStack() as stack:
            options = ("--model", site.model, "--redis", redis.url)
            workers = [Server(f"{folder}/{n}", *options) for n in range(count)]
            for worker in workers:
                worker.command[1] = "worker"
                stack.enter_context(worker)
            yield drained(
                f"`watch` to Redis, {count} worker{'s' * (count > 1)}", redis.url, workers, redis
            )


def waits(site: Site) -> Iterator[tuple[str, float]]:
    """What a person waits for, in seconds: the median of five."""

    def timed(action: Callable[[], object]) -> float:
        return statistics.median(timeit.repeat(action, number=1, repeat=5))

    yield "`flowsieve --help`", timed(lambda: run("--help", check=True))
    with flowsieve(site.model) as (server, _):
        yield "`serve`, from start to ready", timed(lambda: (server.kill(), server.start()))
        alerting = site.attacks[
            server.http.post("/score", content=as_json(site.attacks)).json()["is_anomaly"]
        ]
        _fill_incidents(server, alerting)
        total = server.http.get("/incidents").json()
        first = total["incidents"][-1]["id"]
        for name, path in {
            f"The first page of {total['total']:,} incidents": "/incidents?state=open&limit=50",
            "Its last page": f"/incidents?limit=50&offset={total['total'] - 50}",
            "A search of it by address": "/incidents?limit=50&q=10.1.2.3",
            "One incident, explained": f"/incidents/{first}",
            "The overview": "/status",
            "A search of the flow log": "/flows?address=10.1.2.3",
            "The review queue": "/review",
            "A scrape of `/metrics`": "/metrics",
        }.items():
            yield name, timed(lambda path=path: server.http.get(path).raise_for_status())


def _fill_incidents(server: Server, alerting: pd.DataFrame) -> None:
    flows = alerting.sample(MAX_NEW_IN_SLOT, replace=True, random_state=0)
    for hour in range(MAX_INCIDENTS // MAX_NEW_IN_SLOT):
        hosts = [f"{hour}.{n >> 8}.{n & 255}" for n in range(len(flows))]
        batch = flows.assign(
            src_ip=[f"10.{host}" for host in hosts],
            dst_ip=[f"11.{host}" for host in hosts],
            timestamp=1_798_761_600 + 3_600 * hour,
        )
        headers = {"Content-Type": "text/csv"}
        server.http.post("/score", content=as_csv(batch), headers=headers).raise_for_status()
        server.http.get("/incidents?limit=1").raise_for_status()
