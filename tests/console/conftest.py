import pytest
from playwright.sync_api import expect, sync_playwright

from flowsieve import demo
from tests.console.browsing import Console, send
from tests.support import Server, program

# Generous, since tests do not measure speed.
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: Playwright keeps an event loop running, which other tests need.
    chromium = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a service's console, and fails the test if a script threw or left its origin."""
    consoles = []

    def open_console(server, route="", address=None, **options):
        # Far from UTC, so that a time shown in the browser's own zone is noticed.
        context = browser.new_context(timezone_id="Asia/Kathmandu", **options)
        consoles.append(Console(context.new_page(), address or server.url))
        return consoles[-1].open(route)

    yield open_console
    for console in consoles:
        console.page.context.close()
        assert console.exceptions == []
        assert console.foreign_requests == []


@pytest.fixture(scope="module")
def busy_server(tmp_path_factory, demo_flows):
    """A service that has seen the whole simulated sample, for tests that leave it as it was."""
    with Server(tmp_path_factory.mktemp("busy"), "--model", demo.MODEL) as server:
        send(server, demo_flows)
        yield server
