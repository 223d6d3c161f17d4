"""The `flowsieve` command. Commands import what they need when they run, to keep start-up short."""

import sys
from typing import Annotated

import typer

from flowsieve.cli import (
    demo,
    evaluate,
    hunt,
    install,
    score,
    send,
    serve,
    train,
    verdicts,
    watch,
    worker,
)
from flowsieve.errors import FlowsieveError

app = typer.Typer(
    help="A streaming network intrusion detector that learns from a few labelled attacks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    hunt.hunt,
    train.train,
    score.score,
    evaluate.evaluate,
    serve.serve,
    install.install,
    watch.watch,
    send.send,
    worker.worker,
):
    app.command()(command)
app.add_typer(verdicts.app, name="verdicts")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"flowsieve {version('flowsieve')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except (FlowsieveError, OSError) as error:
        sys.exit(f"Error: {error}")
