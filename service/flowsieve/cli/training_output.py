"""What `train` prints: its progress, and a summary of each model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from flowsieve.flows.meters import METERS
from flowsieve.model.bundle import Bundle
from flowsieve_training import options


@contextmanager
def progress_bar() -> Iterator[options.Progress]:
    console = Console(stderr=True)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=1)

        def show(step: str, done: float) -> None:
            bar.update(task, description=step, completed=done)
            if not console.is_terminal:  # A log cannot show a bar.
                console.print(f"{done:4.0%} {step}", highlight=False, markup=False)

        yield show


def print_summary(bundle: Bundle, folder: Path, notes: Sequence[str]) -> None:
    manifest = bundle.manifest
    summary, calibration = manifest.summary, manifest.calibration
    print(f"Wrote model {bundle.id} to {folder}\n")
    facts = {
        "Source": manifest.schema.source,
        "Meter": f"{METERS[manifest.schema.meter]}, {len(manifest.schema.features)} features",
        "Unlabelled flows": f"{summary['unlabelled_rows']:,}",
        "Trusted benign flows": f"{summary['benign_rows']:,}",
        "Labelled attacks": f"{summary['attack_rows']:,}",
        "Threshold": f"{calibration.threshold:.3g}, "
        f"for one false alert in {1 / calibration.false_alert_rate:,.0f} benign flows",
    }
    for name, fact in facts.items():
        print(f"  {name:<22}{fact}")
    print()
    for note in (*manifest.notes, *notes):
        print(f"- {note}")
