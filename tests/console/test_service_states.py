"""The console with tokens on, with no model, and with parts of the service down."""

from dataclasses import replace

import msgspec
from playwright.sync_api import expect

from flowsieve import demo
from tests.console.browsing import incident_of, send, verdicts
from tests.server.calls import labelled
from tests.support import Server


def test_with_tokens_on(tmp_path, visit, demo_flows):
    token, beacon = "an-analysts-token", labelled(demo_flows, "Beacon")
    with Server(tmp_path, "--model", demo.MODEL, env={"FLOWSIEVE_ANALYST_TOKEN": token}) as server:
        refused = server.http.get("/")
        assert refused.status_code == 401 and refused.headers["WWW-Authenticate"][:5] == "Basic"
        server.http.auth = ("", token)
        send(server, beacon)
        route = f"incidents/{incident_of(server, beacon['src_ip'][0])['id']}"
        ways = {
            "prompted": {"http_credentials": {"username": "prompted", "password": token}},
            "linked": {"address": server.url.replace("//", f"//linked:{token}@")},
        }
        for user, way in ways.items():
            console = visit(server, route, **way)
            console.button("Confirm attack").click()
            console.shows(f"By {user}")
            with console.open("bank").page.expect_download() as download:
                console.link("Export").click()
            assert user in download.value.path().read_text()
            console.button("Undo").click()
            console.answer("Undo verdict")
            console.shows("No verdicts yet")
            assert verdicts(server) == [] and console.errors == []
            assert token not in console.page.content()


def test_from_learning_mode_to_a_model_and_a_rollback(tmp_path, visit, demo_flows, demo_model):
    with Server(tmp_path) as server:
        console = visit(server)
        panel = console.panel("Learning mode")
        expect(panel).to_contain_text("Nothing has arrived yet.")
        assert panel.locator("pre").all_inner_texts() == [
            f"flowsieve watch PATH --to {server.url}",
            f"flowsieve train --from {server.url} --out model",
            f"flowsieve install model --to {server.url}",
        ]
        send(server, demo_flows)
        console.open("flows").shows("The latest 200 flows, 0 flagged")
        console.open("review").shows(server.http.get("/review").json()["detail"])
        console.open("incidents").rows.first.get_by_role("link").click()
        console.shows("No model is running")
        console.open("bank").shows("There is no model yet.")
        gathered = server.http.get("/status").json()["flow_log"]["sample_flows"]
        assert gathered > 1_000
        console.open("").shows(f"{gathered:,} flows kept for training, from 1 of the 168 hours")
        expect(panel).to_contain_text("Receiving from: Python cicflowmeter")
        console.button("Retire").click()
        console.answer("Retire")
        console.shows("No sensor has sent flows yet")

        first = demo_model.bundle
        second = replace(first, manifest=msgspec.structs.replace(first.manifest, seed=99))
        for bundle in (first, second):
            server.http.put("/model", content=bundle.zipped()).raise_for_status()
        heading = console.open("model").page.locator(".heading")
        expect(heading).to_contain_text(second.id)
        console.button("Roll back").click()
        console.answer("Roll back")
        expect(heading).to_contain_text(first.id)


def test_says_what_is_down_and_recovers(tmp_path, visit, redis_server, demo_flows):
    beacon = labelled(demo_flows, "Beacon")
    with Server(tmp_path, "--model", demo.MODEL, "--redis", redis_server.url) as server:
        send(server, beacon)
        incident = incident_of(server, beacon["src_ip"][0])
        console = visit(server, f"incidents/{incident['id']}")
        console.shows("Would quiet")
        name = console.page.get_by_label("Attack name")
        name.fill("Desk beacon")

        redis_server.kill()
        console.button("Confirm attack").click()
        expect(console.page.locator(".notice.danger")).to_be_visible()
        console.shows("The store is down.")
        expect(name).to_have_value("Desk beacon")
        console.open("").shows("Rates are unknown")

        redis_server.start()
        expect(console.link(incident["title"])).to_be_visible()
        expect(console.page.get_by_role("status")).not_to_contain_text("The store is down.")
        assert verdicts(server) == []

        server.kill()
        console.shows("The service is unreachable.")
        expect(console.link(incident["title"])).to_be_visible()
