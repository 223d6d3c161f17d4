"""What an analyst does, in a real browser against a real service."""

import json
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.console.browsing import incident_of, send, verdicts
from tests.server.calls import labelled

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;<b>"


@pytest.fixture
def beacon(demo_flows):
    return labelled(demo_flows, "Beacon")


def test_from_incident_to_verdict_to_new_detections_to_undo(server, visit, demo_flows, beacon):
    send(server, demo_flows)
    elsewhere = beacon.with_columns(src_ip=pl.lit("10.20.9.9"))
    untaught = send(server, beacon)
    assert 0 < untaught < beacon.height / 2

    console = visit(server)
    console.shows("This traffic is simulated")
    console.link("Open the beacon").click()
    expect(console.page.locator("h1")).to_contain_text(beacon["src_ip"][0])
    panel = console.panel("Verdict")
    expect(panel).to_contain_text("Would flag 12 of 12 flows")
    expect(panel).to_contain_text("Would quiet")
    assert verdicts(server) == []

    console.page.get_by_label("Attack name").fill("Desk beacon")
    console.button("Confirm attack").dblclick()
    expect(panel).to_contain_text("Flows like these now alert.")
    assert [verdict["name"] for verdict in verdicts(server)] == ["Desk beacon"]

    console.link("See what it catches").click()
    console.shows("No incident matches")
    caught = send(server, elsewhere)
    assert caught > 0.9 * beacon.height
    found = console.rows.filter(has_text="Desk beacon from 10.20.9.9")
    expect(found.get_by_role("cell", name=str(caught), exact=True)).to_be_visible()

    console.page.go_back()
    console.button("Undo").click()
    expect(console.button("Confirm attack")).to_be_visible()
    assert verdicts(server) == []
    assert send(server, elsewhere) == untaught
    assert console.errors == []


def test_benign_verdict_states_and_suppression(server, visit, beacon):
    flagged = send(server, beacon)
    incident = incident_of(server, beacon["src_ip"][0])
    console = visit(server, f"incidents/{incident['id']}")

    console.button("Mark benign").click()
    console.shows("Flows like these are now quiet.")
    assert send(server, beacon) == 0
    console.button("Undo").click()
    expect(console.button("Mark benign")).to_be_visible()

    for button, state in [("Acknowledge", "acknowledged"), ("Close", "closed"), ("Reopen", "open")]:
        expect(console.page.locator("main[aria-busy]")).to_have_count(0)
        console.button(button).click()
        console.shows(f"The incident is {state}.")
        assert server.http.get(f"/incidents/{incident['id']}").json()["state"] == state

    console.button("Suppress this").click()
    target = console.page.get_by_label("Target address or network")
    expect(target).to_have_value(incident["dst_ip"])
    target.fill("not an address")
    console.answer("Suppress")
    expect(console.page.get_by_role("alert")).to_contain_text("destination")
    target.fill("")
    console.answer("Suppress")
    console.shows("Suppressed.")
    (rule,) = server.http.get("/suppressions").json()["suppressions"]
    assert (rule["source"], rule["destination"]) == (f"{incident['src_ip']}/32", None)
    assert rule["port"] == incident["dst_port"] and rule["expires_at"] and rule["active"]

    send(server, beacon)
    (rule,) = server.http.get("/suppressions").json()["suppressions"]
    assert rule["hits"] >= flagged
    panel = console.open("bank").panel("Suppressions")
    expect(panel.get_by_role("cell", name=str(rule["hits"]), exact=True)).to_be_visible()
    console.button("Delete").click()
    console.answer("Delete")
    expect(panel).to_contain_text("No suppressions")


def test_review_then_export_undo_and_import(server, visit, demo_flows):
    send(server, demo_flows)
    console = visit(server, "review")
    with console.page.expect_request("**/verdicts") as posted:
        console.button("Attack").first.click()
    console.shows("1 of ")
    items = console.page.get_by_role("article")
    expect(items.first.get_by_role("button", name="Undo")).to_be_visible()
    (given,) = verdicts(server)
    assert given["verdict"] == "attack"
    assert given["flows"] == len(posted.value.post_data_json["flows"])

    items.nth(1).locator("[aria-expanded]").click()
    console.shows("Would quiet")
    console.button("Mark benign").click()
    console.shows("2 of ")
    items.nth(1).get_by_role("button", name="Undo").click()
    expect(console.button("Mark benign")).to_be_visible()

    with console.open("bank").page.expect_download() as download:
        console.link("Export").click()
    exported = Path(download.value.path())
    assert [one["id"] for one in json.loads(exported.read_text())["verdicts"]] == [given["id"]]
    console.button("Undo").click()
    console.answer("Undo verdict")
    console.shows("No verdicts yet")
    with console.page.expect_file_chooser() as chooser:
        console.button("Import").click()
    chooser.value.set_files(exported)
    console.shows("Imported 1 verdict")
    assert verdicts(server) == [given]


def test_hostile_text_stays_text(server, visit, beacon):
    send(server, beacon.with_columns(src_ip=pl.lit(HOSTILE)))
    console = visit(server, "incidents")

    def shows_it_as_text(where):
        expect(where).to_contain_text(HOSTILE)
        expect(console.page.locator("main img, main b")).to_have_count(0)

    shows_it_as_text(console.rows.first)
    console.rows.first.get_by_role("link").click()
    shows_it_as_text(console.page.locator("h1"))
    console.page.get_by_label("Attack name").fill(HOSTILE)
    console.page.keyboard.press("Enter")
    shows_it_as_text(console.panel("Verdict"))
    console.panel("Who and what").get_by_role("link").first.click()
    expect(console.page.get_by_label("Address")).to_have_value(HOSTILE)
    shows_it_as_text(console.rows.first)
    shows_it_as_text(console.open("bank").panel("Verdicts"))
    assert console.errors == []

    # Were a later change to try, the browser would refuse it.
    with pytest.raises(Exception, match="TrustedHTML"):
        console.page.evaluate("document.body.innerHTML = '<b>'")


def test_queue_filters_pages_and_exports(server, visit, demo_flows):
    probe = labelled(demo_flows, "Port scan").head(1)
    scattered = [
        probe.with_columns(src_ip=pl.lit(f"10.1.0.{n}"), dst_ip=pl.lit(f"10.2.0.{n}"))
        for n in range(60)
    ]
    send(server, pl.concat([*scattered, labelled(demo_flows, "SSH brute force")]))
    console = visit(server, "incidents")
    console.shows("1–50 of 61")
    console.link("Next").click()
    expect(console.rows).to_have_count(11)

    console.page.get_by_role("navigation", name="Severity").get_by_text("High").click()
    expect(console.rows).to_have_count(1)
    expect(console.rows).to_contain_text("port 22")
    with console.page.expect_download() as download:
        console.link("Export CSV").click()
    assert pl.read_csv(download.value.path())["severity"].to_list() == ["high"]

    console.link("Any severity").click()
    console.shows("of 61")
    console.page.keyboard.press("/")
    console.page.keyboard.type("10.2.0.59\n")
    expect(console.rows).to_have_count(1)
    for key in ("Tab", "j", "Enter"):
        console.page.keyboard.press(key)
    expect(console.page.locator("h1")).to_contain_text("from 10.1.0.59")
    console.link("← Incidents").click()
    expect(console.page.get_by_label("Search incidents")).to_have_value("10.2.0.59")
