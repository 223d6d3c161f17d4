"""Mixed traffic at full load for ten minutes: python -m benchmarks.soak DATA

It fails unless memory stays flat and under its cap, the store and the flow log stay within their
bounds, and every flow sent was scored, rejected or refused.
"""

import argparse
import itertools
import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.speed import traffic
from benchmarks.speed.load import ARROW, JSON, Connection, family, peak_mb, stamped
from benchmarks.speed.served import Encode, flowsieve
from benchmarks.speed.traffic import as_arrow, as_csv, as_json, batches
from benchmarks.tables import table
from flowsieve.incidents.repository import MAX_INCIDENTS
from tests.support import Redis, Server

LOG_MB, MEMORY_MB = 256, 500
Request = tuple[str, bytes, int]


def workloads(site: traffic.Site) -> list[list[Request]]:
    """One list of requests for each sender."""

    def requests(media_type: str, encode: Encode, flows: pd.DataFrame, size: int) -> list[Request]:
        return [(media_type, encode(batch), size) for batch in batches(flows, size)]

    benign, attacks = site.benign, site.attacks
    spoofed = attacks.assign(src_ip=[f"172.16.{n >> 8}.{n & 255}" for n in range(len(attacks))])
    bad_values = benign.assign(idle_max=np.where(benign.index % 50, benign["idle_max"], "?"))
    return [
        requests(JSON, as_json, benign, 1),
        requests(JSON, as_json, benign, 1_000) + requests(JSON, as_json, spoofed, 1_000),
        requests(ARROW, as_arrow, pd.concat([benign, attacks]), 1_000)
        + requests("text/csv", as_csv, benign, 5_000)
        + requests("text/csv", as_csv, bad_values.head(1_000), 500)
        + requests(JSON, as_json, bad_values.head(200), 100)
        + requests(JSON, as_json, benign.head(100).drop(columns="idle_max"), 100),
    ]


def send(server: Server, requests: list[Request], until: float) -> Counter[str]:
    connection, counts = Connection(server.port), Counter[str]()
    for media_type, body, rows in itertools.cycle(requests):
        status, reply = connection.post("/score", media_type, stamped(body, rows))
        counts["sent"] += rows
        if 400 <= status < 500 or status == 503:
            counts["refused"] += rows
        elif status == 200:
            counts["flagged"] += json.loads(reply)["is_anomaly"].count(True)
        if time.monotonic() > until:
            break
    return counts


def act_as_analyst(server: Server) -> None:
    for incident in server.http.get("/incidents?limit=1").raise_for_status().json()["incidents"]:
        server.http.get(f"/incidents/{incident['id']}").raise_for_status()
        verdict = server.http.post(
            "/verdicts", json={"verdict": "attack", "incident": incident["id"]}
        )
        server.http.delete(f"/verdicts/{verdict.json()['id']}").raise_for_status()
    server.http.get("/status").raise_for_status()


def tenths(server: Server, redis: Redis, until: float) -> Iterator[list[float]]:
    """For each tenth of the run: mean memory, and then the store, the incidents and the log."""
    process = psutil.Process(server.popen.pid)
    for moments in np.linspace(time.monotonic(), until, 61)[1:].reshape(10, 6):
        memory = []
        for moment in moments:
            time.sleep(max(moment - time.monotonic(), 0))
            act_as_analyst(server)
            memory.append(process.memory_info().rss / 2**20)
        yield [
            float(np.mean(memory)),
            redis.client.info("memory")["used_memory"] / 2**20,
            server.http.get("/incidents?limit=1").json()["total"],
            server.metric("flowsieve_flow_log_bytes") / 2**20,
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        site = traffic.site(arguments.data, "ids2017", Path(work))
        loads = workloads(site)
        with (
            flowsieve(site.model, "--flow-log-mb", LOG_MB) as (server, redis),
            ThreadPoolExecutor() as pool,
        ):
            until = time.monotonic() + 60 * arguments.minutes
            senders = [pool.submit(send, server, requests, until) for requests in loads]
            watched, shown = itertools.tee(tenths(server, redis, until))
            header = ["Server MB", "Redis MB", "Incidents", "Flow log MB"]
            table("Each tenth", header, ([f"{one:,.0f}" for one in row] for row in shown))
            counts = sum((sender.result() for sender in senders), Counter[str]())
            scored, rejected = (
                int(server.metric(f"flowsieve_flows_{n}_total")) for n in ("scored", "rejected")
            )
            dropped = {
                what: server.metric(f'flowsieve_dropped_total{{what="{what}"}}')
                for what in ("totals", "incidents", "logged_flows")
            }
            peak = peak_mb(family(server))
    memory, _, incidents, log = np.array(list(watched)).T
    outcomes = f"{scored:,} scored + {rejected:,} rejected + {counts['refused']:,} refused"
    print(f"\nSent {counts['sent']:,} = {outcomes}.")
    print(f"Flagged {counts['flagged']:,}. Peak memory {peak:.0f} MB. Dropped: {dropped}.")
    assert counts["sent"] == scored + rejected + counts["refused"], "flows went missing"
    assert peak < MEMORY_MB, "memory passed its cap"
    assert memory[-3:].mean() < 1.05 * memory[3:6].mean(), "memory is still growing"
    assert incidents.max() <= MAX_INCIDENTS, "the store passed its bound"
    assert log.max() <= LOG_MB, "the flow log passed its cap"


if __name__ == "__main__":
    main()
