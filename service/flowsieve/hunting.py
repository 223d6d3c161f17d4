"""The engine over finished flows: everything is recorded, and then every window is judged."""

import logging
import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from flowsieve.api import TrainedModel
from flowsieve.engine import Engine
from flowsieve.errors import FlowsieveError
from flowsieve.flows.meters import source_name
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.frames import is_read
from flowsieve.history.past import Past
from flowsieve.history.totals import LACKING, LOCAL, SLOTS_IN_DAY
from flowsieve.incidents.hosts import RankedHost, rank_hosts
from flowsieve.incidents.repository import MAX_INCIDENTS
from flowsieve.incidents.views import incident_view
from flowsieve.inputs import Given, batches, expand
from flowsieve.lifecycle.installs import Installs
from flowsieve.lifecycle.models import Models
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.report.timelines import Timeline, timelines
from flowsieve.scored import Origin, Scored
from flowsieve.site_settings import SiteSettings
from flowsieve.store.sqlite import SqliteStore

_FLOWS_AT_ONCE = 50_000
_NO_LIMIT = 2**50
#: How many of the most pressing incidents have a picture in a report.
PICTURED = 50
# Each day is judged against all those before, so past this many they are summed first.
_UNSUMMED_DAYS = 3
# With fewer flows than this from home networks, the user has probably not named them.
_INSIDE_SHARE = 0.02

#: Told what the hunt is doing.
Progress = Callable[[str], None]

log = logging.getLogger(__name__)


@dataclass
class Hunt:
    flows: int = 0
    #: How many rows were rejected, by reason.
    rejected: Counter[str] = field(default_factory=Counter)
    #: Most pressing first, each as `GET /incidents` gives it.
    incidents: list[dict[str, Any]] = field(default_factory=list)
    hosts: list[RankedHost] = field(default_factory=list)
    #: By incident, if they were asked for.
    timelines: dict[str, Timeline] = field(default_factory=dict)
    #: What could not be looked for, and why.
    notices: list[str] = field(default_factory=list)


def hunt(
    flows: Given,
    model: Any = None,
    home_net: str | Iterable[str] = (),
    settings_file: str | Path | None = None,
) -> list[dict[str, Any]]:
    """The incidents in some flows, most pressing first, each as `GET /incidents` gives it.

    `model` is a model or its folder, or a list with one for each source.
    """
    result = run_hunt(flows, model, SiteSettings.load(settings_file, home_net))
    for notice in result.notices:
        log.warning("%s", notice)
    return result.incidents


def run_hunt(
    flows: Given,
    model: Any = None,
    settings: SiteSettings | None = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
    progress: Progress = lambda doing: None,
    with_timelines: bool = False,
) -> Hunt:
    models, result = _models(model), Hunt()
    with tempfile.TemporaryDirectory(prefix="flowsieve-hunt-") as folder:
        store = SqliteStore(Path(folder) / "store.sqlite", durable=False)
        running = Models(Installs(store, models))
        engine = Engine(store, Path(folder), running, settings=settings, history_bytes=_NO_LIMIT)
        with closing(store), closing(engine):
            _record(engine, flows, reading, result, progress)
            _judge(engine, progress)
            found = engine.incidents.search(limit=MAX_INCIDENTS)[0]
            for incident in found:
                incident.updated_at = incident.last_seen
            found.sort(key=lambda one: (-one.rank, one.title))
            if with_timelines:
                progress("Drawing the evidence")
                history, recent = engine.history, engine.history.recent
                past = Past(history.windows.database, history.rollups, recent.segments, recent.tail)
                result.timelines = timelines(past, found[:PICTURED])
    result.incidents = msgspec.to_builtins(list(map(incident_view, found)))
    result.hosts = rank_hosts(found)
    return result


def _judge(engine: Engine, progress: Progress) -> None:
    progress("Looking for fast attacks")
    for _ in engine.detect(judged=0, now=0):
        pass
    recent = engine.history.recent
    days = len({slot // SLOTS_IN_DAY for slot in recent.rows_by_slot()})
    if days > _UNSUMMED_DAYS and recent.segments:
        progress("Summing the days")
        engine.history.rollups.roll_days(recent.segments)
    if due := engine.checkpoints.take(math.inf):
        progress("Looking for slow attacks")
        for day, _ in enumerate(engine.checkpoints.run(due, engine.rulings, now=0), 1):
            progress(f"Looking for slow attacks: {min(day, days)} of {days} days done")


def _models(given: Any) -> list[Model]:
    each = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [
        Model(one.bundle if isinstance(one, TrainedModel) else Bundle.load(Path(one)))
        for one in each
    ]


def _record(
    engine: Engine, flows: Given, reading: ReadOptions, result: Hunt, progress: Progress
) -> None:
    recent, unscored, lacking = engine.history.recent, Counter[str](), Counter[str]()
    inside = 0
    for group in _groups(_scored(engine, flows, reading)):
        size = sum(map(len, group))
        result.flows += size
        result.rejected.update(why.split(":")[0] for one in group for why in one.errors.values())
        if group[0].decision is None and engine.models.running.scorers:
            unscored[group[0].decoded.source] += size
        if size:
            totals = engine.record(group)
            lacking += totals.lacking
            inside += int(totals.rows["flows"].dot(totals.rows["inside"].cast(pl.Int64)) or 0)
            engine.merge(totals.rows.drop(LOCAL), recent.through + 1, recent.through, now=0)
        if problem := recent.problem:
            raise FlowsieveError(f"Cannot write temporary files: {problem}. Set TMPDIR.")
        progress(f"Read {result.flows:,} flows")
    for reason, rows in result.rejected.most_common(3):
        result.notices.append(f"Left out {rows:,} of the rows: {reason}.")
    if inside < _INSIDE_SHARE * (result.flows - lacking["addresses"]):
        result.notices.append(
            f"Only {inside:,} of the flows come from a home network. If your hosts have public "
            "addresses, give --home-net, or most detections cannot judge them."
        )
    for source, count in unscored.items():
        result.notices.append(f"No model is for {source_name(source)}: {count:,} flows unscored.")
    result.notices += [
        LACKING[name].format(n=f"{count:,} flows") for name, count in lacking.items()
    ]


def _scored(engine: Engine, flows: Given, reading: ReadOptions) -> Iterator[Scored]:
    """A frame from `read` keeps the sites that its user has given its rows."""
    now, given = time.time(), expand(flows, reading)
    # A file that is named twice, or also through its folder, would double every count.
    once = {one.resolve() if isinstance(one, Path) else at: one for at, one in enumerate(given)}
    for one in once.values():
        sites: dict[Any, Given] = {("",): one}
        if isinstance(one, pl.DataFrame) and is_read(one):
            sites = one.partition_by("site", as_dict=True)
        for (site,), part in sites.items():
            for decoded in batches(part, engine.models.running.decoder, options=reading):
                yield engine.score(decoded, Origin(now, site=str(site or "")))


def _groups(scored: Iterable[Scored]) -> Iterator[Sequence[Scored]]:
    group: list[Scored] = []
    for batch in scored:
        if group and (batch.group != group[0].group or sum(map(len, group)) >= _FLOWS_AT_ONCE):
            yield group
            group = []
        group.append(batch)
    if group:
        yield group
