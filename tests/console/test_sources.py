"""The console where sensors use several meters, at several sites."""

import re

import pytest
from playwright.sync_api import expect

from flowsieve import demo
from tests.cli.test_sources import NEW, OLD, TINY, for_new_meter, in_seconds, models
from tests.console.browsing import verdicts
from tests.server.calls import incidents, labelled, score
from tests.server.test_install import variant
from tests.support import Server, eventually


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, demo_flows):
    """Two meters that have a model, and a table that has none."""
    with Server(tmp_path_factory.mktemp("mixed"), "--model", demo.MODEL) as server:
        for rate in (0.02, 0.01):
            bundle = for_new_meter(false_alert_rate=rate).zipped()
            server.http.put("/model", content=bundle).raise_for_status()
        benign = labelled(demo_flows, "benign")
        score(server, demo_flows, sensor="core", site="paris")
        score(server, in_seconds(benign.head(300)), sensor="branch", site="lyon")
        score(server, TINY, sensor="router")
        server.http.get("/flows")
        eventually(lambda: len(server.http.get("/status").json()["sensors"]) == 3)
        yield server


def test_an_unscored_sensor_is_plain_and_leads_to_its_training(mixed, visit):
    console = visit(mixed)
    banners = console.page.get_by_role("status")
    expect(banners).to_contain_text("1 sensor unscored. No model reads the flows from router.")
    sensors = console.panel("Sensors").locator("tbody tr")
    expect(sensors.filter(has_text="Unscored")).to_have_text([re.compile("^router")])
    expect(sensors.filter(has_text="branch")).to_contain_text("lyon")
    sources = console.panel("Sources").locator("tbody tr")
    expect(sources.filter(has_text=models(mixed)[OLD])).to_contain_text("3.00")
    expect(sources.filter(has_text=models(mixed)[NEW])).to_contain_text("2.00")
    table = sources.filter(has_text="No model").locator("strong").inner_text()
    assert (
        console.panel("Sensors")
        .locator(".scroller")
        .evaluate("e => e.scrollWidth <= e.clientWidth")
    )
    console.link("Train one").click()
    console.shows(f"flowsieve train --from {mixed.url} --source {table} --out model-{table}")
    for route in ("", "incidents", "flows", "review", "bank", "model", f"model?source={table}"):
        console.open(route)
        expect(console.page.locator(".loading")).to_have_count(0)
        shown = console.page.locator("body").inner_text()
        assert not re.search(r"\b(undefined|null|NaN|false)\b(?![ -]alert)|\[object", shown), route
        console.page.set_viewport_size({"width": 375, "height": 800})
        assert console.page.evaluate("document.documentElement.scrollWidth") <= 375, route


def test_each_source_has_its_own_review_queue_and_rollback(mixed, visit):
    console, before = visit(mixed, "review"), models(mixed)
    choices = console.page.get_by_role("navigation", name="Source")
    for source in (OLD, NEW):
        first = mixed.http.get("/review", params={"source": source}).json()["items"][0]
        choices.get_by_role("link", name=source, exact=True).click()
        expect(console.page.locator(".opener").first).to_have_text(first["title"])
        console.button("Benign").first.click()
        console.shows("1 of ")
        assert verdicts(mixed)[0]["source"] == source

    console.open(f"model?source={OLD}").shows(before[OLD])
    expect(console.button("Roll back")).to_be_disabled()
    expect(console.panel("Replicas")).not_to_contain_text("Differs")
    # A later install of another source must not be what the button undoes.
    mixed.http.put("/model", content=variant(false_alert_rate=0.03).zipped()).raise_for_status()
    after = models(mixed)
    choices.get_by_role("link", name=NEW, exact=True).click()
    console.shows(before[NEW])
    console.button("Roll back").click()
    console.answer("Roll back")
    earlier = for_new_meter(false_alert_rate=0.02).id
    expect(console.page.locator(".heading")).to_contain_text(earlier)
    assert models(mixed) == after | {NEW: earlier}


def test_an_incident_shows_its_kind_and_site_and_links_to_that_sites_flows(mixed, visit):
    (scan,) = (one for one in incidents(mixed) if one["kind"] == "scan")
    console = visit(mixed, "incidents")
    row = console.rows.filter(has=console.page.locator(f"a[href$='{scan['id']}']"))
    expect(row).to_contain_text(re.compile("Scan.*paris"))
    row.get_by_role("link").click()
    expect(console.page.locator(".heading")).to_contain_text(
        f"ATT&CK {scan['technique']} Site paris"
    )
    console.panel("Who and what").get_by_role("link", name=scan["src_ip"]).click()
    expect(console.page.get_by_label("Site")).to_have_value("paris")
    console.page.get_by_label("Address, at either end").fill("")
    console.page.get_by_label("Site").select_option("lyon")
    console.button("Search").click()
    expect(console.rows.first).to_contain_text("lyon")
    expect(console.rows.filter(has_text="paris")).to_have_count(0)


def test_the_services_notices_are_shown(mixed, visit):
    status = mixed.http.get("/status").json() | {"notices": ["The history lacks <b>some</b>."]}
    console = visit(mixed, "bank")
    console.page.route("**/status?*", lambda route: route.fulfill(json=status))
    found = {"flows": [], "notice": "Only this replica's flows."}
    console.page.route("**/flows?*", lambda route: route.fulfill(json=found))
    console.open("flows").shows(found["notice"])
    expect(console.page.get_by_role("status")).to_contain_text(status["notices"][0])
