"""What `train --from` and `install` ask of a running service."""

import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import Console
from rich.table import Table

from flowsieve.client import Client, Refused
from flowsieve.errors import FlowsieveError
from flowsieve.feedback.verdicts import Verdict, read_verdicts
from flowsieve.lifecycle.comparison import Alerts, compare
from flowsieve.lifecycle.training import TrainingInputs
from flowsieve.model.bundle import Bundle

_SWAP_SECONDS = 30


def fetch_sample(client: Client, folder: Path) -> Path:
    path = folder / "logged-flows.parquet"
    path.write_bytes(client.call("GET", "/flows/sample").content)
    return path


def with_logged(
    client: Client, given: TrainingInputs, running: Bundle | None
) -> tuple[TrainingInputs, list[str]]:
    inputs = replace(given, stored=fetch_verdicts(client), running=running)
    try:
        sample = pl.read_parquet(client.call("GET", "/flows/sample").content)
    except Refused as refusal:
        if not given.flows and not given.benign:
            raise
        return inputs, [f"The service gave no flows, so only the files were used. {refusal}"]
    return replace(inputs, flows=[sample, *given.flows]), []


def fetch_verdicts(client: Client) -> list[Verdict]:
    return read_verdicts(client.call("GET", "/verdicts/export").content)


def fetch_model(client: Client) -> Bundle | None:
    if client.call("GET", "/model").json()["model"] is None:
        return None
    return Bundle.from_zip(client.call("GET", "/model/bundle").content)


def compare_with_running(client: Client, bundle: Bundle) -> bool:
    """Print how the two differ, and say whether the new one is clearly worse."""
    running, verdicts = fetch_model(client), fetch_verdicts(client)
    with tempfile.TemporaryDirectory() as folder:
        log = None
        with suppress(Refused):  # The log is off or empty.
            log = fetch_sample(client, Path(folder))
        rows = compare(running, bundle, log, verdicts)

    table = Table(
        "Flagged among", f"Running: {running.id if running else 'none'}", f"New: {bundle.id}"
    )
    for row in rows:
        table.add_row(row.title, _share(row.old), _share(row.new))
    Console(highlight=False).print(table)
    old, new = rows[0].old, rows[0].new
    if new is None:
        print("The new model cannot read the logged flows: they are another meter's.")
    elif log is not None and old is not None:
        gained, lost = (new & ~old).sum(), (old & ~new).sum()
        print(f"Of the logged flows, {gained:,} would start to alert and {lost:,} would stop.")
    if worse := [row.title.lower() for row in rows if row.clearly_worse]:
        print(f"The new model is clearly worse on the {' and the '.join(worse)}.")
    return bool(worse)


def put_in_service(client: Client, bundle: Bundle, force: bool = False) -> None:
    answer = client.call("PUT", "/model", content=bundle.zipped(), params={"force": force})
    _await_replicas(client, answer.json())


def roll_back(client: Client) -> None:
    _await_replicas(client, client.call("POST", "/model/rollback").json())


def _await_replicas(client: Client, state: dict[str, Any]) -> None:
    wanted, deadline = state["model"]["id"], time.monotonic() + _SWAP_SECONDS
    while behind := [one["name"] for one in state["replicas"] if one["model"] != wanted]:
        if time.monotonic() > deadline:
            raise FlowsieveError(
                f"Model {wanted} is installed, but these replicas have not taken it up: "
                f"{', '.join(behind)}. Their logs say why."
            )
        time.sleep(0.2)
        state = client.call("GET", "/model").json()
    print(f"Model {wanted} is in service. Replicas running it: {len(state['replicas'])}.")


def _share(alerts: Alerts | None) -> str:
    if alerts is None or not len(alerts):
        return "–"
    return f"{alerts.sum():,} of {len(alerts):,} ({alerts.mean():.2%})"
