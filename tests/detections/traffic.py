"""Made-up flow tables."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from flowsieve.feedback.verdicts import Verdict
from flowsieve.history.totals import WINDOW_SECONDS

START, DAY = 1_700_006_400, 86_400
_VOLUME = ("src_packets", "dst_packets", "src_bytes", "dst_bytes", "midstream")
FULL, PROBE, TEARDOWN = (9, 8, 700, 9_000, False), (1, 1, 0, 0, False), (2, 0, 0, 0, True)
LOOKUP = (1, 1, 40, 90, False)


def host(number):
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def flows(count, slot=0, volume=FULL, **given):
    """Flows spread over one window. A column may be a function of the flow's number."""
    columns = {
        "site": "", "src_ip": "10.9.0.1", "dst_ip": "10.9.0.2", "src_port": 50_000, "dst_port": 443,
        "protocol": 6, "flagged": False, "name": "", **dict(zip(_VOLUME, volume, strict=True)),
    } | given  # fmt: skip
    cells = {k: [v(n) if callable(v) else v for n in range(count)] for k, v in columns.items()}
    times = START + WINDOW_SECONDS * (slot + np.arange(count) / count)
    text = dict.fromkeys(("src_ip", "dst_ip"), pl.String)
    return pl.DataFrame(cells, schema_overrides=text).with_columns(time=times)


def rule_on(watch, said):
    """Give a verdict on the most pressing incident."""
    verdict = Verdict("0" * 16, said, "", (), datetime.now(UTC), "", watch.incidents()[0].id)
    watch.engine.verdicts.entries = (verdict,)


def fired(watch, table, batch=10**9):
    """The findings of every incident that `table` opened or added to, as it arrived."""
    changes = [change for part in table.iter_slices(batch) for change in watch.take(part)]
    return {name for change in changes for name in change.incident.findings}
