from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flowsieve.cli import options
from flowsieve.errors import FlowsieveError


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
    from flowsieve.cli import remote
    from flowsieve.client import Client
    from flowsieve.model.bundle import Bundle

    if rollback == (model is not None):
        raise FlowsieveError("Give either a model's folder or --rollback.")
    if rollback and dry_run:
        raise FlowsieveError(
            "--dry-run compares a model's folder, so it cannot go with --rollback. "
            "A second --rollback undoes the first."
        )
    client = Client(to)
    if model is None:
        remote.roll_back(client)
        return
    bundle = Bundle.load(model)
    remote.compare_with_running(client, bundle)
    if not dry_run:
        remote.put_in_service(client, bundle, force)
