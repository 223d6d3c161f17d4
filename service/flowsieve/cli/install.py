from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flowsieve.cli import options
from flowsieve.errors import FlowsieveError


def install(
    model: Annotated[
        Path | None, Argument(help="A model's folder, or a folder of several.")
    ] = None,
    to: options.Url = options.DEFAULT_URL,
    rollback: Annotated[bool, Option("--rollback", help="Go back to the previous model.")] = False,
    source: Annotated[
        str | None,
        Option(help="Whose model to install or roll back.", show_default="all, or the latest"),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only compare it with the running one.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Even if the sensors use another meter.")
    ] = False,
) -> None:
    """Put a model in service on every replica, after comparing it with its source's."""
    from flowsieve.cli import remote
    from flowsieve.model.folders import load_models

    if rollback == (model is not None):
        raise FlowsieveError("Give either a model's folder or --rollback.")
    if rollback and dry_run:
        raise FlowsieveError(
            "--dry-run compares a model's folder, so it cannot go with --rollback. "
            "A second --rollback undoes the first."
        )
    running = remote.connect(to)
    if model is None:
        remote.announce(running.roll_back(source))
        return
    bundles = load_models(model)
    chosen = [one for one in bundles if source in (None, one.manifest.schema.source)]
    if not chosen:
        held = ", ".join(one.manifest.schema.source for one in bundles)
        raise FlowsieveError(f"{model} holds no model for {source}, only for: {held}.")
    refusals = []
    for bundle in chosen:
        remote.compare_with_running(running, bundle)
        if not dry_run:
            refusals += remote.put_in_service(running, bundle, force)
    if refusals:
        raise FlowsieveError(" ".join(refusals))
