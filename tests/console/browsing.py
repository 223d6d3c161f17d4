"""A browser tab on the console, and flows to put in it."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.server.calls import incidents, score


class Console:
    def __init__(self, page, address):
        self.page, self.address = page, address
        self.exceptions, self.errors, self.requests = [], [], []
        page.on("pageerror", lambda error: self.exceptions.append(error.stack))
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        page.on("request", lambda request: self.requests.append(request.url))

    @property
    def foreign_requests(self):
        def origin(url):
            return urlsplit(url).hostname, urlsplit(url).port

        # Chromium draws the icon of a date field from a data: URL of its own.
        sent = [url for url in self.requests if not url.startswith("data:")]
        return [url for url in sent if origin(url) != origin(self.address)]

    def open(self, route):
        self.page.goto(f"{self.address}/#/{route}")
        return self

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name)

    def answer(self, verb):
        self.page.get_by_role("dialog").get_by_role("button", name=verb).click()

    @property
    def rows(self):
        return self.page.locator("tbody tr")

    def shows(self, text):
        expect(self.page.locator("body")).to_contain_text(text)


def send(server, flows):
    """Score flows, and return how many were flagged."""
    return score(server, flows)["is_anomaly"].count(True)


def incident_of(server, address):
    return incidents(server, q=address)[0]


def verdicts(server):
    return server.http.get("/verdicts").json()["verdicts"]
