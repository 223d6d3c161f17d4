"""The `flowsieve` command. Commands import what they need when they run, to keep start-up short."""

import sys

import typer

from flowsieve.errors import FlowsieveError

app = typer.Typer(
    help="A streaming network intrusion detector that learns from a few labelled attacks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except (FlowsieveError, OSError) as error:
        sys.exit(f"Error: {error}")
