"""POST /score beside the peers, and then in every other way that it is called."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.detection.datasets import LABEL
from benchmarks.speed import traffic
from benchmarks.speed.load import ARROW, JSON, Load, Rows, in_turn
from benchmarks.speed.peer_servers import PACKAGES, Peer
from benchmarks.speed.traffic import Site, as_arrow, as_csv, as_json, varied
from flowsieve import demo
from flowsieve.flows.columns import FEATURES
from tests.support import Redis, Server

Encode = Callable[[pd.DataFrame], bytes]


@contextmanager
def flowsieve(model: Path | None, *options: object) -> Iterator[tuple[Server, Redis]]:
    """A fresh service on Redis, with every default feature on."""
    with tempfile.TemporaryDirectory() as folder, Redis(folder) as redis:
        given = ("--model", model) if model else ()
        with Server(folder, *given, "--redis", redis.url, *options) as server:
            yield server, redis


@contextmanager
def loading(
    model: Path | None,
    flows: pd.DataFrame,
    size: int = 1_000,
    encode: Encode = as_json,
    media_type: str = JSON,
    path: str = "/score",
    options: tuple[object, ...] = (),
) -> Iterator[Load]:
    """Batches of `flows`, for a service of their own."""
    with flowsieve(model, *options) as (server, redis):
        yield Load(server, [*map(encode, varied(flows, size))], size, media_type, path, redis)


def beside_peers(site: Site, work: Path) -> Rows:
    model, benign = site.model, site.benign
    with ExitStack() as stack:
        start = stack.enter_context
        peers = {name: start(Peer(name, work, model)) for name in PACKAGES}
        versions = ", ".join(f"{name} {peer.version}" for name, peer in peers.items())
        print(f"<!-- {versions} -->")

        def bentoml(arrays: list[bytes], size: int) -> Load:
            return Load(peers["bentoml"], [b'{"flows": %b}' % array for array in arrays], size)

        def mlserver(size: int) -> Load:
            tensors = [*map(_tensor, varied(benign, size))]
            return Load(peers["mlserver"], tensors, size, path="/v2/models/flows/infer")

        with loading(model, benign, 1) as ours:
            yield from in_turn(
                {
                    "Flowsieve, 1 JSON flow": ours,
                    "Ordinary FastAPI, 1 JSON flow": Load(peers["fastapi"], ours.bodies, 1),
                    "BentoML, 1 JSON flow": bentoml([b"[%b]" % one for one in ours.bodies], 1),
                    "MLServer, 1 flow as a tensor": mlserver(1),
                }
            )
        with loading(model, benign, 1_000, as_arrow, ARROW) as ours:
            yield from in_turn(
                {
                    "Flowsieve, 1,000 flows as Arrow": ours,
                    "MLServer, 1,000 flows as a tensor": mlserver(1_000),
                }
            )
        ours, taught = (start(loading(model, benign)) for _ in range(2))
        flagged = taught.server.http.post("/score", content=as_json(site.attacks)).json()
        anomalous = start(loading(model, site.attacks[flagged["is_anomaly"]]))
        for flow in site.attacks.head(1_000).to_dict("records"):
            verdict = {"verdict": "attack", "flows": [flow]}
            taught.server.http.post("/verdicts", json=verdict).raise_for_status()
        ordinary = Load(peers["fastapi"], ours.bodies, 1_000, path="/batch")
        yield from in_turn(
            {
                "Flowsieve, 1,000 JSON flows": ours,
                "Ordinary FastAPI, 1,000 JSON flows": ordinary,
                "BentoML, 1,000 JSON flows": bentoml(list(ours.bodies), 1_000),
                "Flowsieve, 1,000 JSON flows, all anomalous": anomalous,
                "Flowsieve, 1,000 JSON flows, 1,000 verdicts": taught,
            }
        )


def other_requests(site: Site, data: Path, work: Path) -> Rows:
    def with_one(value: object) -> Encode:
        return lambda flows: as_json(flows.assign(flow_byts_s=[*flows["flow_byts_s"][:-1], value]))

    usual, explain = (site.model, site.benign), "/score?explain=true"
    corrected, nsl_kdd = (traffic.site(data, one, work) for one in ("ids2017-corrected", "nsl-kdd"))
    simulated = pd.read_csv(demo.FLOWS).rename(columns={"label": LABEL})
    simulated = traffic.with_endpoints(simulated[simulated[LABEL].str.lower() == "benign"])
    cases = {
        "100 JSON flows": loading(*usual, 100),
        "10,000 JSON flows": loading(*usual, 10_000),
        "1,000 flows as NDJSON": loading(*usual, 1_000, traffic.as_ndjson, "application/x-ndjson"),
        "1,000 flows as CSV": loading(*usual, 1_000, as_csv, "text/csv"),
        "1 flow as CSV": loading(*usual, 1, as_csv, "text/csv"),
        "1 flow as Arrow": loading(*usual, 1, as_arrow, ARROW),
        "1,000 JSON flows, keys shuffled in each": loading(*usual, encode=traffic.as_shuffled_json),
        "1,000 JSON flows, one with Infinity": loading(*usual, encode=with_one(np.inf)),
        "1,000 JSON flows, one rejected": loading(*usual, encode=with_one("?")),
        "1 JSON flow, explained": loading(*usual, 1, path=explain),
        "100 JSON flows, explained": loading(*usual, 100, path=explain),
        "1,000 JSON flows, learning mode": loading(None, site.benign),
        "1,000 JSON flows of the Engelen meter": loading(corrected.model, corrected.benign),
        "1,000 JSON flows of the Python meter": loading(demo.MODEL, simulated),
        "1,000 JSON flows of NSL-KDD": loading(nsl_kdd.model, nsl_kdd.benign),
    }
    for name, case in cases.items():
        with case as load:
            yield from in_turn({name: load})


def flow_log(site: Site) -> Rows:
    for name, encode, media_type in (("JSON", as_json, JSON), ("Arrow", as_arrow, ARROW)):
        given = (site.model, site.benign, 1_000, encode, media_type)
        with loading(*given) as on, loading(*given, options=("--flow-log-mb", 0)) as off:
            title = f"1,000 flows as {name}"
            yield from in_turn({f"{title}, log on": on, f"{title}, log off": off})


def _tensor(flows: pd.DataFrame) -> bytes:
    rows = flows[list(FEATURES)].astype(object).to_numpy()
    tensor = {
        "name": "features",
        "shape": rows.shape,
        "datatype": "FP32",
        "data": rows.ravel().tolist(),
    }
    return json.dumps({"inputs": [tensor]}).encode()
