import math
import sys
from typing import Annotated

from typer import Option

from flowsieve.cli import options
from flowsieve.cli.resources import use_one_core
from flowsieve.errors import FlowsieveError

_PATIENCE_SECONDS = 30
_BATCHES_A_SECOND = 5


def send(
    flows: options.FlowFiles,
    to: options.Destination = options.DEFAULT_URL,
    rate: Annotated[
        float | None, Option(help="Flows a second.", show_default="as fast as they are taken")
    ] = None,
    sensor: options.Sensor = None,
    site: options.Site = None,
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
    columns: options.Columns = None,
) -> None:
    """Replay files of flows or packets to a service. - is standard input."""
    use_one_core()
    from flowsieve import logs
    from flowsieve.agent.batches import BATCH_ROWS
    from flowsieve.agent.destinations import FlowsRefused, destination
    from flowsieve.agent.replay import is_pipe, send_file
    from flowsieve.agent.sender import Sender
    from flowsieve.flows.options import ReadOptions
    from flowsieve.sensors import host_sensor
    from flowsieve.sources.folders import flow_files
    from flowsieve.stop import Stop

    rate = math.inf if rate is None else rate
    if not rate > 0:
        raise FlowsieveError("--rate must be above 0.")
    # Checked first, because running it again with the name put right would repeat the others.
    for path in flows:
        if not path.is_file() and not path.is_dir() and not is_pipe(path):
            raise FlowsieveError(f"{path} is not a file.")
    logs.configure()
    reading = ReadOptions.of(time_format, time_zone, columns)
    flows = flow_files(flows, reading)
    name = host_sensor() if sensor is None else sensor
    sender = Sender(
        destination(to, site), name, Stop.on_signals(), rate, _PATIENCE_SECONDS, reading
    )
    rows = math.ceil(min(rate / _BATCHES_A_SECOND, BATCH_ROWS))
    try:
        for path in flows:
            send_file(path, sender, rows)
    except FlowsRefused as refusal:
        raise FlowsieveError(f"{path}: {refusal}") from refusal
    finally:
        print(sender.summary(), file=sys.stderr)
    if sender.sent == sender.rejected:
        raise FlowsieveError("Every row was rejected." if sender.sent else "There were no flows.")
