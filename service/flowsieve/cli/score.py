import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Option

from flowsieve.cli import options
from flowsieve.cli.resources import use_one_core
from flowsieve.errors import FlowsieveError


def score(
    flows: options.FlowFiles,
    model: Annotated[Path, Option(help="A model's folder.")],
    out: Annotated[Path | None, Option(help="A CSV file.", show_default="standard output")] = None,
    verdicts: Annotated[Path | None, Option(help="Apply a file of exported verdicts.")] = None,
    device: options.Device = None,
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
    columns: options.Columns = None,
) -> None:
    """Score files of flows, writing one CSV row for each flow, in order."""
    use_one_core()
    from flowsieve.api import load
    from flowsieve.flows.options import ReadOptions
    from flowsieve.inputs import expand
    from flowsieve.spreadsheet import defused

    reading = ReadOptions.of(time_format, time_zone, columns)
    files = expand(flows, reading)
    options.check_not_input("--out", out, files)
    loaded = load(model, verdicts, device or "auto")
    rows = rejected = flagged = 0
    with _destination(out) as file:
        for index, table in enumerate(loaded.tables(files, reading)):
            file.write(defused(table).write_csv(include_header=index == 0).encode())
            rows += table.height
            rejected += table["score"].null_count()
            flagged += int(table["is_anomaly"].sum())
    print(
        f"Scored {rows - rejected:,} flows: {flagged:,} at or above the threshold of "
        f"{loaded.threshold:.2f}."
        + (f" Rejected {rejected:,} rows; the error column says why." if rejected else ""),
        file=sys.stderr,
    )
    if rows and rejected == rows:
        raise FlowsieveError(f"No row could be scored. The last: {table['error'][-1]}.")


@contextmanager
def _destination(out: Path | None) -> Iterator[BinaryIO]:
    """A failed run leaves no half-written file, and does not spoil an earlier one."""
    if out is None or str(out) == "-":
        yield sys.stdout.buffer
    elif out.exists() and not out.is_file():
        with out.open("wb") as device:
            yield device
    else:
        out.parent.mkdir(parents=True, exist_ok=True)
        partial = out.with_name(f".{out.name}.partial")
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(out)
        finally:
            partial.unlink(missing_ok=True)
