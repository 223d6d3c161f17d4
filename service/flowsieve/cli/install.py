import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flowsieve.cli import options
from flowsieve.errors import FlowsieveError

_SWAP_SECONDS = 30


def install(
    model: Annotated[Path | None, Argument(help="A model's folder.")] = None,
    to: options.Url = options.DEFAULT_URL,
    rollback: Annotated[bool, Option("--rollback", help="Go back to the previous model.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only compare it with the running one.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Even if the sensors use another meter.")
    ] = False,
) -> None:
    """Put a model in service on every replica, after comparing it with the running one."""
    from flowsieve.client import Client
    from flowsieve.scoring.bundle import Bundle

    if rollback == (model is not None) or (rollback and dry_run):
        raise FlowsieveError("Give either a model's folder or --rollback.")
    client = Client(to)
    if model is None:
        state = client.call("POST", "/model/rollback").json()
    else:
        from flowsieve.cli.remote import compare_with_running

        bundle = Bundle.load(model)
        compare_with_running(client, bundle)
        if dry_run:
            return
        state = client.call(
            "PUT", "/model", content=bundle.zipped(), params={"force": force}
        ).json()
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
