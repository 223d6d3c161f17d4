"""What verdicts and incidents achieve, through HTTP: python -m benchmarks.analyst DATA

Verdicts go to one replica, and flows to another on the same Redis one second later.
"""

import argparse
import io
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks import threshold
from benchmarks.detection.datasets import (
    BENIGN,
    LABEL,
    Split,
    absent_family,
    few_labels,
    files,
    load,
)
from benchmarks.speed.load import ARROW, peak_mb
from benchmarks.speed.served import flowsieve
from benchmarks.speed.traffic import as_arrow, as_csv, train, with_endpoints
from benchmarks.tables import table
from flowsieve.model.bundle import Bundle
from tests.support import Server

DRAWS = 5
Rows = Iterator[list[str]]


class Replicas:
    def __init__(self, taught: Server, asked: Server) -> None:
        self._taught, self._asked = taught, asked

    def scores(self, flows: pd.DataFrame) -> np.ndarray:
        return np.array(post(self._asked, flows)["scores"])

    def alerts(self, flows: pd.DataFrame) -> float:
        return float(np.mean(post(self._asked, flows)["is_anomaly"]))

    @contextmanager
    def after(self, verdict: str, flows: pd.DataFrame) -> Iterator[None]:
        body = {"verdict": verdict, "flows": flows.drop(columns=LABEL).to_dict("records")}
        given = self._taught.http.post("/verdicts", content=json.dumps(body)).raise_for_status()
        time.sleep(1)
        yield
        self._asked.http.delete(f"/verdicts/{given.json()['id']}").raise_for_status()


def post(server: Server, flows: pd.DataFrame) -> dict:
    body, headers = as_csv(flows.drop(columns=LABEL)), {"Content-Type": "text/csv"}
    return server.http.post("/score", content=body, headers=headers).raise_for_status().json()


@contextmanager
def replicas(model: Path) -> Iterator[Replicas]:
    with (
        flowsieve(model) as (first, redis),
        tempfile.TemporaryDirectory() as folder,
        Server(folder, "--model", model, "--redis", redis.url) as second,
    ):
        yield Replicas(first, second)


def by_class(split: Split) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_benign = split.test[LABEL] == BENIGN
    return split.test[is_benign], split.test[~is_benign]


def row(name: str, *cells: float, digits: int = 3) -> list[str]:
    return [name, *(f"{cell:.{digits}f}" for cell in cells)]


def five_flows(data: Path, work: Path) -> Rows:
    for name in ("ids2017", "ids2017-corrected"):
        flows, results = load(data / name), []
        sizes = flows[LABEL].value_counts().drop(BENIGN)
        for seed, family in enumerate(sorted(sizes[sizes >= 200].index)):
            split = absent_family(flows, seed % 5, family)
            benign, attacks = by_class(split)
            with replicas(train(split, work / f"{name}-without-{seed}")) as service:
                before, after = (service.alerts(attacks), 100 * service.alerts(benign)), []
                for draw in range(DRAWS):
                    shuffled = attacks.sample(frac=1, random_state=draw)
                    with service.after("attack", shuffled[:5]):
                        after.append((service.alerts(shuffled[5:]), 100 * service.alerts(benign)))
            recall, false = np.mean(after, axis=0)
            results.append((before[0], recall, before[1], false))
            yield row(f"{name}: {family}", *results[-1])
        yield row(f"**{name}: mean**", *np.mean(results, axis=0))


def other_verdicts(data: Path, work: Path) -> Rows:
    for name in ("ids2017", "ids2017-corrected"):
        results: dict[str, list[tuple[float, ...]]] = {}
        for seed in range(5):
            flows = load(data / name)
            split = few_labels(flows, seed, 60, 0.1)
            benign, attacks = by_class(split)
            seen, others = benign[::2], benign[1::2]
            spare = flows[flows[LABEL] != BENIGN].drop(index=[*attacks.index, *split.attacks.index])
            port = seen.filter(regex="D.* Port").iloc[:, 0]
            with replicas(train(split, work / f"{name}-{seed}")) as service:
                highest = seen.iloc[np.argsort(-service.scores(seen))[:20]]
                before = service.alerts(attacks), 100 * service.alerts(others)
                for title, verdict, judged in (
                    (
                        "1,000 attack flows confirmed",
                        "attack",
                        spare.sample(1_000, random_state=seed),
                    ),
                    ("an ordinary DNS flow confirmed as an attack", "attack", seen[port == 53][:1]),
                    ("the 20 highest-scoring benign flows cleared", "benign", highest),
                ):
                    with service.after(verdict, judged):
                        after = service.alerts(attacks), 100 * service.alerts(others)
                    results.setdefault(title, []).append((before[0], after[0], before[1], after[1]))
        for title, figures in results.items():
            yield row(f"{name}: {title}", *np.mean(figures, axis=0))


def incidents(data: Path, work: Path) -> Rows:
    flows = load(data / "ids2017-corrected")
    model = train(few_labels(flows, 0, 60, 0.1), work / "ids2017-corrected-0")
    # As the files hold them, repeats included.
    whole = pd.concat(map(pd.read_csv, files(data / "ids2017-corrected")))
    for family, rows in whole[whole[LABEL] != BENIGN].groupby(LABEL):
        with flowsieve(model) as (server, _):
            flagged = 0
            # The files are in no order of time, so this is as out of order as flows can be.
            for start in range(0, len(rows), 250):
                flagged += sum(post(server, rows[start : start + 250])["is_anomaly"])
                listed = server.http.get("/incidents?limit=1000").json()["incidents"]
        yield row(
            family, len(rows), flagged, len(listed), sum(one["flows"] for one in listed), digits=0
        )


def million_sources(data: Path, work: Path) -> Rows:
    split = few_labels(load(data / "ids2017-corrected"), 0, 60, 0.1)
    model, attacks = train(split, work / "ids2017-corrected-0"), by_class(split)[1]
    with flowsieve(model) as (server, _):
        worst = attacks.iloc[np.argsort(post(server, attacks)["scores"])[-100:]]
    batch = with_endpoints(worst).sample(10_000, replace=True)
    for targets in ("one", "a million"):
        with flowsieve(model) as (server, redis):
            for start in range(0, 1_000_000, len(batch)):
                hosts = [
                    f"{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in range(start, start + len(batch))
                ]
                to = "192.0.2.1" if targets == "one" else [f"11.{host}" for host in hosts]
                body = as_arrow(batch.assign(src_ip=[f"10.{host}" for host in hosts], dst_ip=to))
                server.http.post(
                    "/score", content=body, headers={"Content-Type": ARROW}
                ).raise_for_status()
            flagged = server.metric("flowsieve_anomalies_total")
            listed = pd.read_csv(io.BytesIO(server.http.get("/incidents.csv").content))
            store = redis.client.info("memory")["used_memory"] / 2**20
            memory = peak_mb([psutil.Process(server.popen.pid)])
        yield row(targets, flagged, listed["flows"].sum(), len(listed), store, memory, digits=0)


def live_threshold(data: Path, work: Path) -> Rows:
    results: dict[str, list[threshold.Replay]] = {}
    for seed in range(5):
        split = few_labels(load(data / "ids2017"), seed, 60, 0.1)
        model = train(split, work / f"ids2017-{seed}")
        with flowsieve(model) as (server, _):
            scores = [np.array(post(server, flows)["scores"]) for flows in by_class(split)]
        calibration = Bundle.load(model).manifest.calibration
        for case in threshold.cases(calibration, *scores):
            results.setdefault(case, []).append(threshold.replay(calibration, *scores, case, seed))
    for case, runs in results.items():
        worst = (
            max(r.peak for r in runs),
            min(r.recall_kept for r in runs),
            max(r.alert_factor for r in runs),
        )
        yield row(case, *worst, sum(r.state.at_cap for r in runs), digits=2)


_CHANGE = ["Recall", "After", "False positives, %", "After, %"]
#: Each part's title and header.
TABLES = {
    five_flows: ("Five confirmed flows", ["Absent family", *_CHANGE]),
    other_verdicts: ("Other verdicts, mean of seeds 0 to 4", ["Verdict", *_CHANGE]),
    incidents: ("Incidents", ["Family", "Flows", "Flagged", "Incidents", "Flagged flows in them"]),
    million_sources: (
        "A million sources",
        ["Targets", "Flagged", "In incidents", "Incidents", "Store MB", "Peak MB"],
    ),
    live_threshold: (
        "The live threshold, worst of seeds 0 to 4",
        [
            "Traffic",
            "Highest threshold",
            "Recall kept",
            "Alert rate, ×",
            "Seeds that cannot rise further",
        ],
    ),
}


def main() -> None:
    parts = {part.__name__: part for part in TABLES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--work", type=Path, help="keep the trained models here, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in map(parts.get, arguments.only):
            table(*TABLES[part], part(arguments.data, arguments.work or Path(scratch)))


if __name__ == "__main__":
    main()
