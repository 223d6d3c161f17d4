"""What `train --from` and `install` print of a running service."""

from contextlib import suppress

from rich.console import Console
from rich.table import Table

from flowsieve.client import Refused
from flowsieve.flows.meters import source_name
from flowsieve.lifecycle.comparison import Alerts, compare
from flowsieve.lifecycle.remote import InService, Remote
from flowsieve.logs import printable
from flowsieve.model.bundle import Bundle


def connect(url: str) -> Remote:
    return Remote(url, lambda notice: print(f"Notice: {printable(notice)}", flush=True))


def compare_with_running(remote: Remote, bundle: Bundle) -> bool:
    """Print how it differs from its source's running model, and say whether it is clearly worse."""
    source, logged = remote.source_of(bundle.manifest.schema), None
    running = remote.model(source)
    with suppress(Refused):  # The log is off, or holds none of this source's flows.
        logged = remote.sample(source)
    rows = compare(running, bundle, logged, remote.verdicts())

    print(f"For {source_name(source)}:")
    table = Table(
        "Flagged among", f"Running: {running.id if running else 'none'}", f"New: {bundle.id}"
    )
    for row in rows:
        table.add_row(row.title, _share(row.old), _share(row.new))
    Console(highlight=False).print(table)
    old, new = rows[0].old, rows[0].new
    if logged is None:
        print("The service has logged no flows of this source.")
    elif new is None:
        print("The new model cannot read the logged flows: they lack some of its columns.")
    elif old is not None:
        gained, lost = (new & ~old).sum(), (old & ~new).sum()
        print(f"Of the logged flows, {gained:,} would start to alert and {lost:,} would stop.")
    if worse := [row.title.lower() for row in rows if row.clearly_worse]:
        print(f"The new model is clearly worse on the {' and the '.join(worse)}.")
    return bool(worse)


def put_in_service(remote: Remote, bundle: Bundle, force: bool = False) -> list[str]:
    """The service's refusal, if any. It should not keep other sources' models out."""
    try:
        announce(remote.install(bundle, force))
    except Refused as refusal:
        return [str(refusal)]
    return []


def announce(done: InService) -> None:
    print(
        f"Model {done.model} is in service, for {done.source}. "
        f"Replicas running it: {done.replicas}."
    )


def _share(alerts: Alerts | None) -> str:
    if alerts is None or not len(alerts):
        return "–"
    return f"{alerts.sum():,} of {len(alerts):,} ({alerts.mean():.2%})"
