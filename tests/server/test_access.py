import os
import re

import pytest

from flowsieve import demo
from tests.support import Redis, Server, eventually, run

TOKENS = {role: f"{role}-secret-4f9a1c" for role in ("sensor", "metrics", "analyst")}
ENVIRONMENT = {f"FLOWSIEVE_{role.upper()}_TOKEN": token for role, token in TOKENS.items()}
PASSWORD = "redis-secret-77b2"


def bearer(role):
    return {"Authorization": f"Bearer {TOKENS[role]}"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with Server(folder, "--model", demo.MODEL, env=ENVIRONMENT) as server:
        yield server


def test_every_route_against_no_token_and_each_of_the_three(guarded):
    paths = guarded.http.get("/openapi.json", headers=bearer("analyst")).json()["paths"]
    routes = {(m.upper(), re.sub("{.*}", "x", path)) for path, item in paths.items() for m in item}
    routes |= {("GET", path) for path in ("/", "/docs", "/openapi.json", "/static/app.js")}
    assert len(routes) > 25
    own = {"sensor": ("POST", "/score"), "metrics": ("GET", "/metrics")}
    for method, path in sorted(routes):
        probe = path in ("/healthz", "/readyz")

        def status(route=(method, path), **options):
            return guarded.http.request(*route, **options).status_code

        assert status() == status(headers={"Authorization": "Bearer x"}) == (200 if probe else 401)
        for role, token in TOKENS.items():
            statuses = {status(headers=bearer(role)), status(auth=("anyone", token))}
            if probe or role == "analyst" or own[role] == (method, path):
                assert not statuses & {401, 403}, (role, method, path)
            else:
                assert statuses == {403}, (role, method, path)


def test_a_verdict_records_the_basic_user_but_never_a_token(guarded, demo_flows):
    body = {"verdict": "benign", "flows": demo_flows.head(1).to_dicts()}
    token = TOKENS["analyst"]
    for user, author in (("night-shift", "night-shift"), (token, "analyst")):
        assert (
            guarded.http.post("/verdicts", json=body, auth=(user, token)).json()["author"] == author
        )


def test_a_command_tells_a_missing_token_from_a_refused_one(guarded):
    def complaint(url, **settings):
        return run("verdicts", "list", "--to", url, env=os.environ | settings).stderr

    assert "needs a token. Set FLOWSIEVE_ANALYST_TOKEN" in complaint(guarded.url)
    stale = complaint(guarded.url, FLOWSIEVE_ANALYST_TOKEN="stale")
    assert "refused the token in FLOWSIEVE_ANALYST_TOKEN" in stale
    assert "refused the token in the URL" in complaint(guarded.url.replace("//", "//me:stale@"))


def test_foreign_hosts_are_refused_on_loopback(shared_server):
    for host, status in (
        ("attacker.example", 403),
        ("127.0.0.1.example", 403),
        ("localhost:1", 200),
        ("[::1]:80", 200),
    ):
        assert shared_server.http.get("/incidents", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_cross_site_writes_are_refused_even_with_a_token(guarded, headers):
    headers = headers | bearer("analyst")
    assert guarded.http.post("/score", json=[], headers=headers).status_code == 403
    assert guarded.http.delete("/verdicts/x", headers=headers).status_code == 403
    own = {"Origin": guarded.url} | bearer("analyst")
    assert guarded.http.post("/score", json=[], headers=own).status_code == 200


def test_it_will_not_start_off_loopback_without_tokens(tmp_path):
    # A documentation address, which this machine could not bind even if the check failed.
    result = run("serve", "--host", "192.0.2.1", "--data", tmp_path)
    assert result.returncode == 1
    assert "FLOWSIEVE_ANALYST_TOKEN" in result.stderr


def test_no_secret_appears_in_a_log_an_error_or_a_metric(tmp_path, demo_flows):
    with Redis(tmp_path, "--requirepass", PASSWORD) as redis:
        url = redis.url.replace("//", f"//:{PASSWORD}@")
        with Server(tmp_path, "--model", demo.MODEL, "--redis", url, env=ENVIRONMENT) as server:
            body = {"verdict": "benign", "flows": demo_flows.head(1).to_dicts()}
            server.http.headers.update(bearer("analyst"))
            assert server.http.post("/verdicts", json=body).status_code == 201
            redis.kill()
            eventually(lambda: server.metric("flowsieve_store_up") == 0)
            texts = [server.http.get(path).text for path in ("/metrics", "/status", "/incidents")]
            texts.append(server.http.post("/verdicts", json=body).text)
            texts.append(server.http.get("/status", headers=bearer("sensor")).text)
    with_password = server.url.replace("//", f"//user:{TOKENS['analyst']}@")
    texts += [server.log.read_text(), run("verdicts", "list", "--to", with_password).stderr]
    texts.append(run("serve", "--redis", f"redis://:{PASSWORD}/x@127.0.0.1:1").stderr)
    assert all(texts)
    assert "secret" not in "".join(texts)
