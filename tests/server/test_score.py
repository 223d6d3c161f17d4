import gzip
import json

import numpy as np
import polars as pl
import pytest

from flowsieve import demo
from flowsieve.sources.formats.bodies import FORMATS
from tests.server.calls import labelled, score
from tests.sources.variants import VARIANTS
from tests.support import run, shared

MEDIA_TYPES = {kind: media_type for media_type, kind in reversed(FORMATS.items())}


def post(server, content, kind="json", **headers):
    return server.http.post(
        "/score", content=content, headers={"Content-Type": MEDIA_TYPES[kind], **headers}
    )


def test_a_file_one_request_and_single_requests_give_the_same_scores(
    shared_server, demo_flows, tmp_path
):
    assert (
        run("score", demo.FLOWS, "--model", demo.MODEL, "--out", tmp_path / "s.csv").returncode == 0
    )
    from_file = pl.read_csv(tmp_path / "s.csv")
    flows = demo_flows.to_dicts()
    together = shared_server.http.post("/score", json=flows).json()
    alone = [
        shared_server.http.post("/score", json=flow).json()["scores"][0] for flow in flows[::9]
    ]
    np.testing.assert_allclose(together["scores"], from_file["score"], atol=1e-6)
    np.testing.assert_allclose(alone, together["scores"][::9], atol=1e-4)
    assert together["is_anomaly"] == [s >= together["threshold"] for s in together["scores"]]
    assert together["is_anomaly"] == from_file["is_anomaly"].to_list()
    assert set(together) == {"model", "threshold", "scores", "is_anomaly", "rejected"}


def test_every_variant_scores_as_the_clean_body(shared_server):
    clean = post(shared_server, VARIANTS["clean"][0], "csv").json()["scores"]
    for name, (content, kind) in VARIANTS.items():
        if kind is not None:
            assert post(shared_server, content, kind).json().get("scores") == clean, name
    zipped = gzip.compress(VARIANTS["clean"][0])
    assert (
        post(shared_server, zipped, "csv", **{"Content-Encoding": "gzip"}).json()["scores"] == clean
    )


def test_a_bad_value_rejects_its_row_inside_a_200(shared_server, demo_flows):
    good = demo_flows.row(0, named=True)
    before = shared_server.metric("flowsieve_flows_rejected_total")
    answer = shared_server.http.post(
        "/score", json=[good, good | {"flow_duration": "x"}, good]
    ).json()
    assert answer["scores"][1] is answer["is_anomaly"][1] is None
    assert answer["scores"][0] == answer["scores"][2] is not None
    assert answer["rejected"] == [{"row": 1, "reason": "flow_duration is not a number: 'x'"}]
    alone = shared_server.http.post("/score", json=good | {"flow_duration": None})
    assert (alone.status_code, alone.json()["scores"]) == (200, [None])
    assert shared_server.metric("flowsieve_flows_rejected_total") == before + 2


def test_what_real_meters_write_is_scored(shared_server, demo_flows):
    flow = demo_flows.row(0, named=True)
    changes = [
        {"flow_byts_s": float("inf")}, {"flow_byts_s": float("nan")}, {"flow_byts_s": None},
        {"init_bwd_win_byts": -1}, {"init_bwd_win_byts": 0},
        {"flow_duration": -12}, {"fwd_header_len": -32212234632}, {"idle_max": 1e39},
    ]  # fmt: skip
    scores = post(shared_server, json.dumps([flow | change for change in changes])).json()["scores"]
    assert np.isfinite(np.array(scores, float)).all()
    assert scores[0] == scores[1] == scores[2]
    assert scores[3] == scores[4]


def test_an_empty_batch_gets_an_empty_answer(shared_server, demo_flows):
    assert shared_server.http.post("/score", json=[]).json()["scores"] == []
    assert score(shared_server, demo_flows.clear())["scores"] == []


@pytest.mark.parametrize(
    ("content", "kind", "status", "cause"),
    [
        ("", "json", 400, "not valid JSON"),
        ('{"flow_duration": ', "json", 400, "not valid JSON"),
        ("[1, 2]", "json", 400, "JSON object"),
        ('{"flow_duration": 1}', "json", 422, "tot_fwd_pkts"),
        ("a,b\n1,2\n", "csv", 422, "flowsieve train"),
        ("", "csv", 400, "empty"),
        ("not arrow", "arrow", 400, "Arrow"),
    ],
)
def test_an_unusable_request_gets_a_4xx_with_the_cause(shared_server, content, kind, status, cause):
    response = post(shared_server, content, kind)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_another_meters_flows_are_kept_unscored_and_the_reply_says_so(server):
    answer = post(server, shared("meters", "output", "py-0.5.0.csv").read_bytes(), "csv").json()
    assert (answer["model"], set(answer["scores"]), answer["rejected"]) == (None, {None}, [])
    assert "0.3 or later" in answer["notice"]
    assert len(server.http.get("/flows").json()["flows"]) == len(answer["scores"])


def test_the_documented_example_can_be_sent_as_it_stands(shared_server):
    paths = shared_server.http.get("/openapi.json").json()["paths"]
    example = paths["/score"]["post"]["requestBody"]["content"]["application/json"]["example"]
    assert shared_server.http.post("/score", json=example).json()["scores"][0] is not None
    preview = paths["/verdicts/preview"]["post"]["requestBody"]["content"]["application/json"]
    assert shared_server.http.post("/verdicts/preview", json=preview["example"]).status_code == 200
    assert "https://" not in shared_server.http.get("/docs").text


def test_explanations_give_features_members_and_the_nearest_attack(shared_server, demo_flows):
    ordinary = labelled(demo_flows, "benign").row(0, named=True)
    scan = labelled(demo_flows, "Port scan").row(0, named=True)
    flows = [scan, ordinary | {"idle_min": "?"}, ordinary]
    answer = shared_server.http.post("/score?explain=true", json=flows).json()
    attack, rejected, normal = answer["details"]
    assert rejected is None
    assert (attack["score"], attack["threshold"]) == (answer["scores"][0], answer["threshold"])
    assert attack["nearest_attack"]["name"] == "Port scan"
    assert attack["members"]["triplet"] > normal["members"]["triplet"]
    assert attack["members"]["eanet"] > normal["members"]["eanet"]
    top = attack["features"][0]
    assert top["value"] == pytest.approx(scan[top["feature"]]) != top["nearest_normal"]
    assert top["contribution"] > 0.1


def test_metrics_count_what_was_scored(shared_server, demo_flows):
    names = ("flowsieve_flows_scored_total", "flowsieve_anomalies_total")
    before = [shared_server.metric(name) for name in names]
    answer = score(shared_server, demo_flows.head(300))
    after = [shared_server.metric(name) for name in names]
    assert np.subtract(after, before).tolist() == [300, sum(answer["is_anomaly"])]


@pytest.mark.parametrize("kind", ["json", "ndjson"])
def test_a_body_that_is_read_in_blocks_keeps_its_rows_in_place(shared_server, demo_flows, kind):
    flows = [json.dumps(flow) for flow in demo_flows.to_dicts()] * 2
    flows[6_000] = "{}"
    body = "\n".join(flows) if kind == "ndjson" else f"[{','.join(flows)}]"
    assert len(body) > 12 * 2**20
    answer, expected = post(shared_server, body, kind).json(), score(shared_server, demo_flows)
    expected = expected["scores"] * 2
    expected[6_000] = None
    assert [one["row"] for one in answer["rejected"]] == [6_000]
    np.testing.assert_allclose(
        np.array(answer["scores"], float), np.array(expected, float), atol=1e-4
    )
