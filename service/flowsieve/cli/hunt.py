import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flowsieve.cli import options
from flowsieve.cli.resources import use_one_core
from flowsieve.errors import FlowsieveError

if TYPE_CHECKING:
    from flowsieve.hunting import Hunt

_HOSTS_SHOWN, _INCIDENTS_SHOWN = 10, 30


def hunt(
    paths: Annotated[
        list[Path], Argument(help="Files of flows of any source, or folders of them.")
    ],
    home_net: options.HomeNet = None,
    model: options.Models = None,
    out: Annotated[Path | None, Option(help="Write every incident to this JSON file.")] = None,
    report: Annotated[
        Path | None, Option(help="Write a report with pictures of the evidence to this HTML file.")
    ] = None,
    settings_file: options.SettingsFile = None,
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
    from flowsieve.report.page import report_page
    from flowsieve.site_settings import SiteSettings

    for option, output, other in (("--out", out, None), ("--report", report, out)):
        options.check_not_input(option, output, [*paths, settings_file, other])
        if output is not None:
            output.parent.mkdir(parents=True, exist_ok=True)
    logs.configure(level=logging.WARNING)
    settings = SiteSettings.load(settings_file, home_net or ())
    reading = ReadOptions.of(time_format, time_zone, columns)
    with _progress() as progress:
        result = run_hunt(paths, model, settings, reading, progress, report is not None)
    rejected = result.rejected.total()
    for notice in result.notices:
        print(logs.printable(notice), file=sys.stderr)
    if not result.flows:
        raise FlowsieveError("Every row was rejected." if rejected else "There were no flows.")
    if out is not None:
        document = {"flows": result.flows, "rejected": rejected, "incidents": result.incidents}
        out.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    if report is not None:
        report.write_text(report_page(result), "utf-8")
    for line in _summary(result):
        print(logs.printable(line))


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda doing: None
        return
    from rich.console import Console

    with Console(stderr=True).status("Reading") as status:
        yield status.update


def _summary(result: "Hunt") -> Iterator[str]:
    incidents = result.incidents
    severe = sum(one["severity"] == "high" for one in incidents)
    yield f"Flows: {result.flows:,}. Incidents: {len(incidents):,}. Severe: {severe:,}."
    if hosts := result.hosts[:_HOSTS_SHOWN]:
        labels = [" ".join(filter(None, (one.address, one.name, one.site))) for one in hosts]
        width = max(map(len, labels))
        yield from ("", f"{'Score':>6}  {'Host':{width}}  Evidence")
        for label, host in zip(labels, hosts, strict=True):
            kinds = ", ".join(f"{kind} ({level})" for kind, level in host.kinds.items())
            yield f"{host.score:>6}  {label:{width}}  {kinds}"
    if incidents:
        yield from ("", f"{'Level':>6}  {'Since (UTC)':16}  {'ATT&CK':9}  Incident")
    for one in incidents[:_INCIDENTS_SHOWN]:
        when, flows = one["first_seen"][:16].replace("T", " "), one["flows"] + one["related"]
        technique = one["technique"] or ""
        yield f"{one['severity']:>6}  {when}  {technique:9}  {one['title']}  (flows: {flows:,})"
        if one["severity"] == "high":
            yield from (f"{'':37}{finding['text']}" for finding in one["findings"].values())
    if len(incidents) > _INCIDENTS_SHOWN:
        yield f"And {len(incidents) - _INCIDENTS_SHOWN:,} more, which --out lists."
