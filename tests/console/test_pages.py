"""What the pages show, and how they behave while they are left open."""

import re
from datetime import datetime

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.console.browsing import incident_of
from tests.server.calls import labelled


@pytest.fixture(scope="module")
def guessing(busy_server, demo_flows):
    return incident_of(busy_server, labelled(demo_flows, "SSH brute force")["src_ip"][0])


def test_every_page_loads_cleanly_and_fits_a_phone(busy_server, visit, guessing):
    console = visit(busy_server)
    pages = {
        "": "Threshold 3.00",
        "incidents": guessing["title"],
        f"incidents/{guessing['id']}": "Would flag",
        "flows": "The latest 200 flows",
        "review": "answered",
        "bank": "SYN flood",
        "model": "1 replica",
        "constructor": "There is no such page",
    }
    for route, text in pages.items():
        console.open(route).shows(text)
        expect(console.page.locator(".loading")).to_have_count(0)
        shown = console.page.locator("body").inner_text()
        assert not re.search(r"\b(undefined|null|NaN|false)\b(?![ -]alert)|\[object", shown), route
        for width in (375, 1280):
            console.page.set_viewport_size({"width": width, "height": 800})
            assert console.page.evaluate("document.documentElement.scrollWidth") <= width, route
    assert console.errors == []
    console.open("incidents/0000000000000000").shows("No incident has that id.")


def test_incident_explains_itself_and_links_to_its_hosts(busy_server, visit, guessing, demo_flows):
    console = visit(busy_server, f"incidents/{guessing['id']}")
    sample = busy_server.http.get(f"/incidents/{guessing['id']}").json()["sample"]
    why = console.panel("Why it scored")
    expect(why).to_contain_text(sample[0]["explanation"]["features"][0]["title"])
    expect(why).to_contain_text("SSH brute force, distance")
    expect(why).to_contain_text(f"EA-NET{sample[0]['explanation']['members']['eanet']:.2f}")
    console.button("Explain").last.click()
    expect(why).to_contain_text(f"src_port{sample[-1]['flow']['src_port']}")

    console.panel("Who and what").get_by_role("link", name=guessing["dst_ip"]).click()
    theirs = demo_flows.filter(
        pl.any_horizontal(pl.col("src_ip", "dst_ip") == guessing["dst_ip"])
    ).sort("timestamp")
    assert theirs.height > guessing["flows"]
    console.shows(f"{theirs.height} flows, ")
    # The sample's times have no zone, and the browser is not in UTC.
    expect(console.rows.first).to_contain_text(theirs["timestamp"][-1])

    until = datetime.fromisoformat(theirs["timestamp"][10])
    console.page.get_by_label("To, UTC").fill(until.isoformat().removesuffix(":00"))
    console.button("Search").click()
    expect(console.rows.first).to_contain_text(theirs["timestamp"][10])


def test_polling_leaves_the_analyst_alone_and_rests_while_hidden(busy_server, visit, guessing):
    console = visit(busy_server, "bank", viewport={"width": 1280, "height": 600})
    page, path = console.page, f"/incidents/{guessing['id']}"
    page.clock.install()
    console.open(path[1:]).shows("Would quiet")
    page.get_by_text("Everything the meter measured").click()
    name = page.get_by_label("Attack name")
    name.press_sequentially("half a na")
    page.evaluate("scrollTo(0, 300)")

    busy_server.http.patch(path, json={"state": "acknowledged"})
    page.clock.fast_forward(60_000)
    console.shows("Acknowledged")
    expect(name).to_be_focused()
    expect(name).to_have_value("half a na")
    expect(page.locator("details")).to_have_attribute("open", "")
    assert page.evaluate("scrollY") == 300

    def hide(hidden):
        # A headless browser never hides a tab by itself.
        page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    hide(True)
    page.wait_for_timeout(200)
    console.requests.clear()
    busy_server.http.patch(path, json={"state": "open"})
    page.clock.fast_forward(600_000)
    page.wait_for_timeout(300)
    assert console.requests == []
    hide(False)
    expect(console.button("Acknowledge")).to_be_visible()


def test_banners_and_silent_sensors(busy_server, visit):
    status = busy_server.http.get("/status").json()
    status["time"] += 3_600
    (source,) = status["sources"]
    source["threshold"] |= {"storm": True, "at_cap": True}
    status["flow_log"]["problem"] = "No space left on device"
    status["store_losses"] = 1
    source["drift"] = [{"feature": "flow_duration", "title": "Duration", "distance": 0.42}]
    status["sensors"] = [status["sensors"][0] | {"name": "basement"}]
    console = visit(busy_server, "model")
    console.page.route("**/status?*", lambda route: route.fulfill(json=status))
    console.open("")
    banners = console.page.get_by_role("status")
    for text in ("storm", "cannot rise", "No space left", "lost its data", "drifted", "basement"):
        expect(banners).to_contain_text(text)
    expect(console.panel("Sensors")).to_contain_text("Silent")
    expect(console.open("model").panel("Drift")).to_contain_text("Duration42%")


def test_only_the_consoles_own_files_are_served(busy_server):
    policy = busy_server.http.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    for name in ("missing.js", "%2e%2e/__init__.py", "pages"):
        assert busy_server.http.get(f"/console/{name}").status_code == 404


def test_the_overview_ranks_hosts_and_links_to_their_incidents(busy_server, visit, guessing):
    console = visit(busy_server)
    hosts = console.panel("Hosts to look at first")
    expect(hosts).to_contain_text("Scan: high")
    hosts.get_by_role("link", name=guessing["src_ip"]).click()
    expect(console.rows).to_have_count(1)
    console.shows(guessing["title"])
