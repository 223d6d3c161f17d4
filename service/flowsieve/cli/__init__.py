"""The `flowsieve` command. Commands import what they need when they run, to keep start-up short."""

import sys

import typer

from flowsieve.cli import demo, install, score, serve, train, verdicts
from flowsieve.errors import FlowsieveError

app = typer.Typer(
    help="A streaming network intrusion detector that learns from a few labelled attacks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo.demo, train.train, score.score, serve.serve, install.install):
    app.command()(command)
app.add_typer(verdicts.app, name="verdicts")


def main() -> None:
    try:
        app()
    except (FlowsieveError, OSError) as error:
        sys.exit(f"Error: {error}")
