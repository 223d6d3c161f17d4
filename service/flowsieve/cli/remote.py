"""What `train --from` and `install` fetch from a running service."""

import shlex
import tempfile
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.table import Table

from flowsieve.client import Client, Refused
from flowsieve.scoring.bundle import Bundle
from flowsieve.scoring.comparison import Alerts, answers
from flowsieve.scoring.model import Model
from flowsieve.scoring.verdicts import Verdict, read_verdicts


def fetch_sample(client: Client, folder: Path) -> Path:
    path = folder / "logged-flows.parquet"
    path.write_bytes(client.call("GET", "/flows/sample").content)
    return path


def fetch_verdicts(client: Client) -> list[Verdict]:
    return read_verdicts(client.call("GET", "/verdicts/export").content)


def fetch_model(client: Client) -> Bundle | None:
    if client.call("GET", "/model").json()["model"] is None:
        return None
    return Bundle.from_zip(client.call("GET", "/model/bundle").content)


def compare_with_running(client: Client, bundle: Bundle) -> None:
    running, verdicts = fetch_model(client), fetch_verdicts(client)
    with tempfile.TemporaryDirectory() as folder:
        log = None
        with suppress(Refused):  # The log is off or empty.
            log = fetch_sample(client, Path(folder))
        new = answers(Model(bundle), log, verdicts)
        old = answers(Model(running), log, verdicts) if running else None

    table = Table(
        "Flagged among", f"Running: {running.id if running else 'none'}", f"New: {bundle.id}"
    )
    table.add_row("Logged flows", _share(old.logged if old else None), _share(new.logged))
    table.add_row("Confirmed attacks", _share(old.attacks if old else None), _share(new.attacks))
    table.add_row("Confirmed benign", _share(old.benign if old else None), _share(new.benign))
    console = Console(highlight=False)
    console.print(table)
    if old is not None and old.logged is not None and new.logged is not None:
        gained, lost = (new.logged & ~old.logged).sum(), (old.logged & ~new.logged).sum()
        console.print(
            f"Of the logged flows, {gained:,} would start to alert and {lost:,} would stop."
        )
    elif log is not None and new.logged is None:
        console.print("The new model cannot read the logged flows: they are another meter's.")


def propose_install(client: Client, bundle: Bundle, folder: Path) -> None:
    print()
    compare_with_running(client, bundle)
    command = shlex.join(["flowsieve", "install", str(folder), "--to", client.url])
    print(f"\nTo put it in service: {command}")


def _share(alerts: Alerts | None) -> str:
    if alerts is None or not len(alerts):
        return "–"
    return f"{alerts.sum():,} of {len(alerts):,} ({alerts.mean():.2%})"
