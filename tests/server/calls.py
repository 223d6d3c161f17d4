"""Requests that many tests make."""

import polars as pl


def labelled(flows, label):
    return flows.filter(pl.col("label") == label)


def score(server, flows, headers=None, **params):
    """Post a dataframe as CSV, and return the reply."""
    headers = {"Content-Type": "text/csv", **(headers or {})}
    response = server.http.post("/score", content=flows.write_csv(), headers=headers, params=params)
    assert response.status_code == 200, response.text
    return response.json()


def flagged(server, flows):
    return sum(score(server, flows)["is_anomaly"])


def verdict(server, kind, flows, name="Taught"):
    body = {"verdict": kind, "name": name, "flows": flows.to_dicts()}
    return server.http.post("/verdicts", json=body)


def incidents(server, **params):
    response = server.http.get("/incidents", params={"limit": 1_000, **params})
    assert response.status_code == 200, response.text
    return response.json()["incidents"]


def verdict_ids(server):
    return [one["id"] for one in server.http.get("/verdicts").json()["verdicts"]]
