"""`flowsieve train`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from flowsieve.cli.options import Columns, Labels, TimeFormat, TimeZone
from flowsieve.errors import FlowsieveError


def train(
    out: Annotated[Path, typer.Option(help="The model's folder. Several go in OUT/SOURCE.")],
    flows: Annotated[
        list[Path] | None,
        typer.Argument(help="Files or folders of your network's flows, with or without labels."),
    ] = None,
    service: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="URL",
            help="Take a service's logged flows, verdicts and training attacks.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(help="With --from: train for this source alone.", show_default="each"),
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
    columns: Columns = None,
    labels: Labels = None,
) -> None:
    """Train a model on your own flows."""
    if not flows and not benign and service is None:
        raise FlowsieveError("Give files of flows to train on, or a running service: --from URL.")
    if install and service is None:
        raise FlowsieveError("--install needs the service to install it on: --from URL.")
    if source is not None and service is None:
        raise FlowsieveError("--source picks among a service's logged flows, so it needs --from.")
    from flowsieve.api import read_exports
    from flowsieve.cli import remote
    from flowsieve.cli.training_output import print_summary, progress_bar
    from flowsieve.flows.options import ReadOptions
    from flowsieve.lifecycle.retraining import Job, plan, train_each
    from flowsieve.lifecycle.training import TrainingInputs, check_extra
    from flowsieve.model.bundle import check_destination
    from flowsieve.model.folders import check_replaceable, save_models
    from flowsieve_training.options import Options

    check_extra()
    # Only a run over every source may replace a folder of several models.
    (check_replaceable if service and not source else check_destination)(out)
    rate = Options.false_alert_rate if false_alert_rate is None else false_alert_rate
    options = Options(rate, seed, as_published)
    reading = ReadOptions.of(time_format, time_zone, columns, labels)
    given = TrainingInputs.of(flows, attacks, benign, read_exports(verdicts), reading)
    running = None if service is None else remote.connect(service)
    jobs = [Job(given)] if running is None else plan(running, given, source, not drop_seed_attacks)
    with progress_bar() as progress:
        outcome = train_each(jobs, options, false_alert_rate is None, progress)

    problems = list(outcome.failed)
    folders = save_models([one.bundle for one in outcome.models], out)
    for model, folder in zip(outcome.models, folders, strict=True):
        print_summary(model.bundle, folder, model.notes)
        if running is None:
            continue
        print()
        worse = remote.compare_with_running(running, model.bundle)
        if install and worse and not even_if_worse:
            problems.append(
                f"The new model for {model.bundle.manifest.schema.source} is clearly worse, so the "
                "running one stays. If the change is meant, run this again with --even-if-worse."
            )
        elif install:
            problems += remote.put_in_service(running, model.bundle)
        print()
    for reason in outcome.skipped:
        print(reason)
    if running is not None and not install:
        command = shlex.join(["flowsieve", "install", str(out), "--to", running.url])
        print(f"To put {'it' if len(folders) == 1 else 'them'} in service: {command}")
    if problems:
        raise FlowsieveError(" ".join(problems))
