"""The engine on flow tables that are already scored, for simulations."""

import math
import shutil
import tempfile
from pathlib import Path

import polars as pl

from flowsieve.engine import Engine
from flowsieve.flows.table import FLOW_TABLE
from flowsieve.history.totals import LOCAL
from flowsieve.incidents.grouping import Change
from flowsieve.incidents.incident import Incident
from flowsieve.lifecycle.installs import Installs
from flowsieve.lifecycle.models import Models
from flowsieve.scored import UNSCORED
from flowsieve.site_settings import SiteSettings
from flowsieve.store.sqlite import SqliteStore


def scored_table(flows: pl.DataFrame) -> pl.DataFrame:
    """From a `time` in seconds and any columns of a scored flow table. The rest are unknown."""
    flows = flows.with_columns(start=(pl.col("time") * 1e6).round().cast(pl.Int64))
    defaults = dict.fromkeys(FLOW_TABLE, pl.lit(None)) | {"site": pl.lit("")} | UNSCORED
    if "dst_packets" in flows:
        defaults["answered"] = pl.col("dst_packets") > 0
    missing = {name: value for name, value in defaults.items() if name not in flows}
    return flows.with_columns(**missing).cast(dict(FLOW_TABLE)).with_columns(batch=0)


class Replay:
    def __init__(self, settings: SiteSettings | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.store = SqliteStore(Path(":memory:"))
        models = Models(Installs(self.store))
        self.engine = Engine(self.store, Path(self._folder.name), models, None, settings)
        self._position = 0

    def merge(self, flows: pl.DataFrame, now: float = 0) -> None:
        totals = self.engine.total(scored_table(flows), now).drop(LOCAL)
        self._position += 1
        self.engine.merge(totals, self._position, self._position - 1, now)

    def take(self, flows: pl.DataFrame, now: float = 0) -> list[Change]:
        self.merge(flows, now)
        changes = list(self.engine.detect(self._position - 1, now))
        self.engine.history.expire()
        return changes

    def check(self, now: float = math.inf) -> list[Change]:
        """Run the slow detections on the hours that are due. By default the input has ended."""
        engine = self.engine
        if (due := engine.checkpoints.take(now)) is None:
            return []
        return [one for some in engine.checkpoints.run(due, engine.rulings, 0) for one in some]

    def roll_up(self) -> None:
        history = self.engine.history
        history.recent.write()
        history.rollups.roll(history.recent.segments)

    def restart(self, elsewhere: bool = False) -> None:
        """As a new process would go on, with the same folder or with one of its own."""
        self.engine.history.save(0)
        self.engine.close()
        if elsewhere:
            shutil.rmtree(self._folder.name)
        self.engine.checkpoints.resume(self._position, 0)

    def incidents(self) -> list[Incident]:
        return self.engine.incidents.search(limit=10_000)[0]
