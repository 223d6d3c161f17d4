import re

import numpy as np
import pytest

from benchmarks.hunting.traffic import HOUR, MONDAY, connections, in_order, probes, ticks, write_log
from tests.support import run


@pytest.fixture(scope="module")
def hunted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    flows = in_order(
        connections(ticks(MONDAY, 3 * HOUR, 45), "10.0.0.5", "203.0.113.9", 443),
        connections([MONDAY + HOUR], "10.0.0.5", "203.0.113.10", 443, 6e9, 1e6),
        probes(MONDAY + np.arange(3_000) / 10, "10.0.0.6", "10.0.0.7", np.arange(3_000) + 1),
        connections([MONDAY], "10.0.0.8", "203.0.113.11", 443, duration=8.0 * HOUR),
    )
    (folder / "site.toml").write_text('names = { "10.0.0.5" = "<script>x</script>" }')
    options = "--settings-file", folder / "site.toml", "--report", folder / "report.html"
    # Named twice, which must not double its counts.
    done = run("hunt", *[write_log(flows, folder)] * 2, *options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout, (folder / "report.html").read_text()


def test_a_host_with_two_kinds_of_evidence_outranks_a_larger_attack(hunted):
    ranked = re.findall(r"^ +(\d+)  (10\.\S+)", hunted[0], re.MULTILINE)
    assert ranked == [("20", "10.0.0.5"), ("10", "10.0.0.6"), ("3", "10.0.0.8")]


def test_the_report_stands_alone_and_draws_each_incidents_own_flows(hunted):
    page = hunted[1]
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<link|<img|src=|url\(|@import", page)
    articles = page.split("<article")[1:]
    assert len(articles) == 4 and all('<rect class="own"' in one for one in articles)
    (beacon,) = [one for one in articles if "every 45 s" in one]
    assert "Targets: 203.0.113.9<br>Ports: 443" in beacon
    # A bar for each of three hours, and a tick for each of their minutes.
    assert (beacon.count('<rect class="own"'), beacon.count('<rect class="rest"')) == (183, 1)
