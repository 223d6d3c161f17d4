"""`flowsieve train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowsieve.cli.options import Columns, Labels, TimeFormat, TimeZone
from flowsieve.errors import FlowsieveError

if TYPE_CHECKING:
    from flowsieve.model.bundle import Bundle


def train(
    out: Annotated[Path, typer.Option(help="The folder to write the model to.")],
    flows: Annotated[
        list[Path] | None,
        typer.Argument(help="Files of your network's flows, with or without labels."),
    ] = None,
    service: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="URL",
            help="Take a service's logged flows, verdicts and training attacks.",
        ),
    ] = None,
    verdicts: Annotated[
        list[Path] | None, typer.Option(help="A file of exported verdicts. May be repeated.")
    ] = None,
    attacks: Annotated[
        list[Path] | None, typer.Option(help="A file of confirmed attacks. May be repeated.")
    ] = None,
    benign: Annotated[
        list[Path] | None, typer.Option(help="A file from a known-quiet period. May be repeated.")
    ] = None,
    false_alert_rate: Annotated[
        float | None,
        typer.Option(
            help="The share of benign flows that may alert.",
            show_default="0.001, or with --from the running model's",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed and data give the same model.")] = 0,
    as_published: Annotated[
        bool, typer.Option("--as-published", help="Follow the papers, for comparison.")
    ] = False,
    drop_seed_attacks: Annotated[
        bool,
        typer.Option("--drop-seed-attacks", help="Leave out the running model's training attacks."),
    ] = False,
    install: Annotated[
        bool, typer.Option("--install", help="Put it in service, unless it is clearly worse.")
    ] = False,
    even_if_worse: Annotated[
        bool, typer.Option("--even-if-worse", help="With --install: whatever the comparison shows.")
    ] = False,
    time_format: TimeFormat = None,
    time_zone: TimeZone = None,
    named_columns: Columns = None,
    labels: Labels = None,
) -> None:
    """Train a model on your own flows."""
    if not flows and not benign and service is None:
        raise FlowsieveError("Give files of flows to train on, or a running service: --from URL.")
    if install and service is None:
        raise FlowsieveError("--install needs the service to install it on: --from URL.")
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from flowsieve.api import read_exports
    from flowsieve.cli import remote
    from flowsieve.client import Client
    from flowsieve.flows.options import ReadOptions
    from flowsieve.inputs import expand
    from flowsieve.lifecycle.training import TrainingInputs, check_extra, train_model
    from flowsieve.model.bundle import check_destination
    from flowsieve_training.options import Options

    reading = ReadOptions.of(time_format, time_zone, named_columns, labels)
    check_extra()
    check_destination(out)
    client = None if service is None else Client(service)
    running = None if client is None else remote.fetch_model(client)
    rate = Options.false_alert_rate
    if running is not None:
        rate = running.manifest.calibration.false_alert_rate
    options = Options(rate if false_alert_rate is None else false_alert_rate, seed, as_published)
    console = Console(stderr=True)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=1)

        def report(step: str, done: float) -> None:
            bar.update(task, description=step, completed=done)
            if not console.is_terminal:  # A log cannot show a bar.
                console.print(f"{done:4.0%} {step}", highlight=False)

        inputs = TrainingInputs(
            expand(flows, reading),
            expand(attacks, reading),
            expand(benign, reading),
            read_exports(verdicts),
            reading=reading,
        )
        unlogged: list[str] = []
        if client is not None:
            inputs, unlogged = remote.with_logged(
                client, inputs, None if drop_seed_attacks else running
            )
        bundle, notes = train_model(inputs, options, report)
    notes += unlogged
    bundle.save(out)
    _print_summary(bundle, out)
    if running is not None and false_alert_rate is None:
        notes.append(f"The false-alert rate, {rate:g}, is the running model's.")
    for note in notes:
        typer.echo(f"- {note}")
    if client is None:
        return
    typer.echo()
    worse = remote.compare_with_running(client, bundle)
    if not install:
        command = shlex.join(["flowsieve", "install", str(out), "--to", client.url])
        typer.echo(f"\nTo put it in service: {command}")
    elif worse and not even_if_worse:
        raise FlowsieveError(
            "The new model is clearly worse, so the running one stays. If the change is meant, "
            "run this again with --even-if-worse."
        )
    else:
        remote.put_in_service(client, bundle)


def _print_summary(bundle: "Bundle", out: Path) -> None:
    from flowsieve.flows.meters import METERS

    manifest = bundle.manifest
    summary, calibration = manifest.summary, manifest.calibration
    typer.echo(f"Wrote model {bundle.id} to {out}\n")
    facts = {
        "Meter": f"{METERS[manifest.schema.meter]}, {len(manifest.schema.features)} features",
        "Unlabelled flows": f"{summary['unlabelled_rows']:,}",
        "Trusted benign flows": f"{summary['benign_rows']:,}",
        "Labelled attacks": f"{summary['attack_rows']:,}",
        "Threshold": f"{calibration.threshold:.3g}, "
        f"for one false alert in {1 / calibration.false_alert_rate:,.0f} benign flows",
    }
    for name, fact in facts.items():
        typer.echo(f"  {name:<22}{fact}")
    typer.echo()
    for note in manifest.notes:
        typer.echo(f"- {note}")
