from pathlib import Path
from typing import Annotated

from typer import Option

from flowsieve.cli import options
from flowsieve.errors import FlowsieveError


def evaluate(
    flows: options.FlowFiles,
    model: Annotated[Path, Option(help="A model's folder.")],
    report: Annotated[Path | None, Option(help="Also write an HTML report with charts.")] = None,
    flows_per_second: Annotated[
        float, Option(min=0.001, max=1e9, help="Your network's rate, for false alerts a day.")
    ] = 100,
) -> None:
    """Measure a model on labelled flows that it was not trained on."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from flowsieve.model.bundle import Bundle
    from flowsieve.model.model import Model
    from flowsieve.sources.formats.files import read_flows
    from flowsieve_training import evaluation
    from flowsieve_training.report import render

    if report is not None and report.resolve() in [path.resolve() for path in flows]:
        raise FlowsieveError(f"--report would overwrite {report}, which is one of the inputs.")
    loaded = Model(Bundle.load(model))
    batches = (batch for path in flows for batch in read_flows(path, loaded.schema, labels=True))
    result = evaluation.evaluate(loaded, batches, flows_per_second)

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(" ".join(result.notes()), end="\n\n")
    for name, value in result.headline().items():
        console.print(f"  {name:<28}{value:>8}")
    for table in result.tables():
        columns = [Column(name, justify="right") for name in table.header[1:]]
        shown = Table(table.header[0], *columns, box=box.SIMPLE_HEAD)
        for row in table.rows:
            shown.add_row(*row)
        console.print(f"\n{table.title}", shown)
    if report is not None:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(render(result), encoding="utf-8")
        console.print(f"Wrote {report}")
