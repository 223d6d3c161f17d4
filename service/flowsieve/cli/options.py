"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from flowsieve.errors import FlowsieveError

DEFAULT_URL = "http://127.0.0.1:8000"

FlowFiles = Annotated[
    list[Path],
    Argument(help="Files or folders of any meter's flows, or packet captures; gzip works too."),
]
Url = Annotated[str, Option("--to", metavar="URL", help="The service's address.")]
Destination = Annotated[
    str,
    Option(
        "--to",
        metavar="URL",
        envvar="FLOWSIEVE_TO",
        help="The service's address, or redis://… to append to the workers' stream.",
    ),
]
Sensor = Annotated[
    str | None,
    Option(
        envvar="FLOWSIEVE_SENSOR",
        help="The name to count these flows under.",
        show_default="this host's name",
    ),
]
Site = Annotated[
    str | None,
    Option(
        envvar="FLOWSIEVE_SITE",
        help="Keeps this network's private addresses apart from those of other sites.",
    ),
]
TimeFormat = Annotated[
    str | None,
    Option(
        help="day-first, month-first, epoch, spreadsheet, none, or a pattern for strptime.",
        show_default="as the column shows",
    ),
]
TimeZone = Annotated[
    str | None,
    Option(help="For times with no zone: Europe/Paris, or +05:30.", show_default="UTC"),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="FIELD=COLUMN",
        help="Which column holds a field, such as src_ip=client. May be repeated.",
    ),
]
Labels = Annotated[
    list[str] | None,
    Option(
        "--label",
        metavar="LABEL=MEANING",
        help="benign, unlabelled, or an attack's name, such as OK=benign. May be repeated.",
    ),
]

# These default to None so that FLOWSIEVE_* variables can apply; `Settings` has the defaults.
Models = Annotated[
    list[Path] | None, Option("--model", help="A model's folder. Repeat it for each source.")
]
HomeNet = Annotated[
    list[str] | None,
    Option(metavar="CIDR", help="A network of yours beside the private ranges. May be repeated."),
]
SettingsFile = Annotated[
    Path | None,
    Option(
        envvar="FLOWSIEVE_SETTINGS_FILE",
        help="A TOML file of home networks, names, watchlists and thresholds.",
    ),
]
HistoryMb = Annotated[float | None, Option(help="The history's cap in MiB.", show_default="8192")]
Host = Annotated[
    str | None, Option(help="Off loopback, tokens are required.", show_default="127.0.0.1")
]
Port = Annotated[int | None, Option(show_default="8000")]
Data = Annotated[
    Path | None,
    Option(
        help="For the SQLite store, the flow log and the history.", show_default="flowsieve-data"
    ),
]
Redis = Annotated[str | None, Option(metavar="URL", help="Keep the bank and incidents in Redis.")]
Eve = Annotated[Path | None, Option(help="Append incidents as EVE JSON; - is standard output.")]
FlowLogMb = Annotated[
    float | None, Option(help="The flow log's cap in MiB; 0 turns it off.", show_default="2048")
]
FlowLogDays = Annotated[float | None, Option(help="How long flows are kept.", show_default="14")]
AllowedHosts = Annotated[
    str | None, Option(help="More Host names to answer on loopback, separated by commas.")
]
# These read their own variables, for the commands that use no other setting.
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, Option(envvar="FLOWSIEVE_DEVICE", show_default="auto")
]
LogFormat = Annotated[
    Literal["text", "json"] | None, Option(envvar="FLOWSIEVE_LOG_FORMAT", show_default="text")
]


def check_not_input(option: str, output: Path | None, inputs: Iterable[object]) -> None:
    paths = (one.resolve() for one in inputs if isinstance(one, Path))
    if output is not None and output.resolve() in paths:
        raise FlowsieveError(f"{option} would overwrite {output}, which is one of the inputs.")
