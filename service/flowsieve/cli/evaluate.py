from pathlib import Path
from typing import Annotated

from typer import Option

from flowsieve.cli import options


def evaluate(
    flows: options.FlowFiles,
    model: Annotated[Path, Option(help="A model's folder.")],
    report: Annotated[Path | None, Option(help="Also write an HTML report with charts.")] = None,
    flows_per_second: Annotated[
        float, Option(min=0.001, max=1e9, help="Your network's rate, for false alerts a day.")
    ] = 100,
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
    columns: options.Columns = None,
    labels: options.Labels = None,
) -> None:
    """Measure a model on labelled flows that it was not trained on."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from flowsieve.api import load
    from flowsieve.flows.options import ReadOptions
    from flowsieve.inputs import expand
    from flowsieve_training.report import render

    reading = ReadOptions.of(time_format, time_zone, columns, labels)
    files = expand(flows, reading)
    options.check_not_input("--report", report, files)
    result = load(model).evaluate(files, flows_per_second, reading)

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(" ".join(result.notes()), end="\n\n")
    for name, value in result.headline().items():
        console.print(f"  {name:<28}{value:>8}")
    for table in result.tables():
        rest = [Column(name, justify="right") for name in table.header[1:]]
        shown = Table(table.header[0], *rest, box=box.SIMPLE_HEAD)
        for row in table.rows:
            shown.add_row(*row)
        console.print(f"\n{table.title}", shown)
    if report is not None:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(render(result), encoding="utf-8")
        console.print(f"Wrote {report}")
