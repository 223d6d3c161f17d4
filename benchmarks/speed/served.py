"""POST /score beside the peers, and then in every other way that it is called."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed import traffic
from benchmarks.speed.load import ARROW, Cost, measure
from benchmarks.speed.rivals import Peer
from benchmarks.speed.traffic import Site, as_json, batches
from flowsieve.flows.columns import FEATURES
from tests.support import Redis, Server

Rows = Iterator[tuple[str, Cost]]


@contextmanager
def flowsieve(model: Path | None, *options: object) -> Iterator[tuple[Server, Redis]]:
    """A fresh service on Redis, with every default feature on."""
    with tempfile.TemporaryDirectory() as folder, Redis(folder) as redis:
        given = ("--model", model) if model else ()
        with Server(folder, *given, "--redis", redis.url, *options) as server:
            yield server, redis


def cost(model: Path | None, bodies: list[bytes], flows: int, *options: object, **how: str) -> Cost:
    with flowsieve(model, *options) as (server, redis):
        return measure(server, how.pop("path", "/score"), bodies, flows, also=[redis], **how)


def beside_peers(site: Site, work: Path) -> Rows:
    ones, thousands = batches(site.benign, 1), batches(site.benign, 1_000)
    one_json, many_json = list(map(as_json, ones)), list(map(as_json, thousands))
    yield "Flowsieve, 1 JSON flow", cost(site.model, one_json, 1)
    yield "Flowsieve, 1,000 JSON flows", cost(site.model, many_json, 1_000)
    arrow = list(map(traffic.as_arrow, thousands))
    yield "Flowsieve, 1,000 flows as Arrow", cost(site.model, arrow, 1_000, media_type=ARROW)

    with Peer("fastapi", work, site.model) as peer:
        print(f"<!-- FastAPI {peer.version} -->")
        yield "Ordinary FastAPI, 1 JSON flow", measure(peer, "/score", one_json, 1)
        yield "Ordinary FastAPI, 1,000 JSON flows", measure(peer, "/batch", many_json, 1_000)
    with Peer("bentoml", work, site.model) as peer:
        print(f"<!-- BentoML {peer.version} -->")
        bodies = [b'{"flows": [%b]}' % body for body in one_json]
        yield "BentoML, 1 JSON flow", measure(peer, "/score", bodies, 1)
        bodies = [b'{"flows": %b}' % body for body in many_json]
        yield "BentoML, 1,000 JSON flows", measure(peer, "/score", bodies, 1_000)
    with Peer("mlserver", work, site.model) as peer:
        print(f"<!-- MLServer {peer.version} -->")
        path = "/v2/models/flows/infer"
        yield "MLServer, 1 flow as a tensor", measure(peer, path, list(map(_tensor, ones)), 1)
        tensors = list(map(_tensor, thousands))
        yield "MLServer, 1,000 flows as a tensor", measure(peer, path, tensors, 1_000)

    with flowsieve(site.model) as (server, redis):
        scores = server.http.post("/score", content=as_json(site.attacks)).json()["is_anomaly"]
        alerting = site.attacks[scores].sample(8_000, replace=True, random_state=traffic.SEED)
        bodies = list(map(as_json, batches(alerting, 1_000)))
        yield (
            "Flowsieve, 1,000 JSON flows, all anomalous",
            measure(server, "/score", bodies, 1_000, also=[redis]),
        )
    with flowsieve(site.model) as (server, redis):
        for flow in site.attacks.head(1_000).to_dict("records"):
            server.http.post(
                "/verdicts", json={"verdict": "attack", "flows": [flow]}
            ).raise_for_status()
        yield (
            "Flowsieve, 1,000 JSON flows, 1,000 verdicts",
            measure(server, "/score", many_json, 1_000, also=[redis]),
        )


def other_requests(site: Site, data: Path, work: Path) -> Rows:
    thousands = batches(site.benign, 1_000)

    def bodies(encode, size=1_000):
        return list(map(encode, batches(site.benign, size)))

    def with_one(flows: pd.DataFrame, value: object) -> bytes:
        return as_json(flows.assign(flow_byts_s=[*flows["flow_byts_s"][:-1], value]))

    model, plain = site.model, bodies(as_json)
    yield "100 JSON flows", cost(model, bodies(as_json, 100), 100)
    yield "10,000 JSON flows", cost(model, bodies(as_json, 10_000), 10_000)
    yield (
        "1,000 flows as NDJSON",
        cost(model, bodies(traffic.as_ndjson), 1_000, media_type="application/x-ndjson"),
    )
    yield "1,000 flows as CSV", cost(model, bodies(traffic.as_csv), 1_000, media_type="text/csv")
    yield "1 flow as CSV", cost(model, bodies(traffic.as_csv, 1), 1, media_type="text/csv")
    yield "1 flow as Arrow", cost(model, bodies(traffic.as_arrow, 1), 1, media_type=ARROW)
    yield (
        "1,000 JSON flows, keys shuffled in each",
        cost(model, bodies(traffic.as_shuffled_json), 1_000),
    )
    yield (
        "1,000 JSON flows, one with Infinity",
        cost(model, [with_one(one, np.inf) for one in thousands], 1_000),
    )
    yield (
        "1,000 JSON flows, one rejected",
        cost(model, [with_one(one, "?") for one in thousands], 1_000),
    )
    for size in (1, 100):
        explained = cost(model, bodies(as_json, size), size, path="/score?explain=true")
        yield f"{size} JSON flow{'s' * (size > 1)}, explained", explained
    yield "1,000 JSON flows, learning mode", cost(None, plain, 1_000)
    for name in ("ids2017-corrected", "nsl-kdd"):
        other = traffic.site(data, name, work)
        yield (
            f"1,000 JSON flows of {name}",
            cost(other.model, list(map(as_json, batches(other.benign, 1_000))), 1_000),
        )


def flow_log(site: Site) -> Rows:
    for name, encode, how in (
        ("JSON", as_json, {}),
        ("Arrow", traffic.as_arrow, {"media_type": ARROW}),
    ):
        bodies = list(map(encode, batches(site.benign, 1_000)))
        yield f"1,000 flows as {name}, log on", cost(site.model, bodies, 1_000, **how)
        yield (
            f"1,000 flows as {name}, log off",
            cost(site.model, bodies, 1_000, "--flow-log-mb", 0, **how),
        )


def _tensor(flows: pd.DataFrame) -> bytes:
    rows = flows[list(FEATURES)].astype(object).to_numpy()
    tensor = {
        "name": "features",
        "shape": rows.shape,
        "datatype": "FP32",
        "data": rows.ravel().tolist(),
    }
    return json.dumps({"inputs": [tensor]}).encode()
