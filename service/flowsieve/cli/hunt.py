import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flowsieve.cli import options
from flowsieve.cli.resources import use_one_core
from flowsieve.errors import FlowsieveError

_SHOWN = 30


def hunt(
    paths: Annotated[
        list[Path], Argument(help="Files of flows of any source, or folders of them.")
    ],
    home_net: options.HomeNet = None,
    model: options.Models = None,
    out: Annotated[Path | None, Option(help="Write every incident to this JSON file.")] = None,
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
    columns: options.Columns = None,
) -> None:
    """Look for attacks in saved flows. It needs no model and no service."""
    use_one_core()
    import msgspec

    from flowsieve import logs
    from flowsieve.flows.options import ReadOptions
    from flowsieve.hunting import run_hunt

    if out is not None and out.resolve() in [path.resolve() for path in paths]:
        raise FlowsieveError(f"--out would overwrite {out}, which is one of the inputs.")
    if out is not None:
        out.parent.mkdir(parents=True, exist_ok=True)
    logs.configure(level=logging.WARNING)
    reading = ReadOptions.of(time_format, time_zone, columns)
    result = run_hunt(paths, model, home_net or (), reading=reading)
    rejected = result.rejected.total()
    for notice in result.notices:
        print(logs.printable(notice), file=sys.stderr)
    if not result.flows:
        raise FlowsieveError("Every row was rejected." if rejected else "There were no flows.")
    if out is not None:
        document = {"flows": result.flows, "rejected": rejected, "incidents": result.incidents}
        out.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    severe = sum(one["severity"] == "high" for one in result.incidents)
    print(f"Flows: {result.flows:,}. Incidents: {len(result.incidents):,}. Severe: {severe:,}.")
    for one in result.incidents[:_SHOWN]:
        when, flows = one["first_seen"][:16].replace("T", " "), one["flows"] + one["related"]
        print(logs.printable(f"{one['severity']:>6}  {when}  {one['title']}  (flows: {flows:,})"))
        for finding in one["findings"].values():
            print(logs.printable(f"{'':26}{finding['text']}"))
    if len(result.incidents) > _SHOWN:
        print(f"And {len(result.incidents) - _SHOWN:,} more, which --out lists.")
