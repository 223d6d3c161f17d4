import os
import socket
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flowsieve.cli import options
from flowsieve.cli.resources import use_one_core
from flowsieve.errors import FlowsieveError


def watch(
    path: Annotated[
        str | None,
        Argument(help="A meter's file or folder, a network interface, or - for standard input."),
    ] = None,
    to: options.Destination = options.DEFAULT_URL,
    interface: Annotated[
        str | None, Option(help="Capture packets here, even if a file has the same name.")
    ] = None,
    sensor: options.Sensor = None,
    site: options.Site = None,
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
    columns: options.Columns = None,
    state: Annotated[
        Path | None,
        Option(
            envvar="FLOWSIEVE_STATE",
            help="The folder that remembers what has been sent.",
            show_default="~/.local/state/flowsieve",
        ),
    ] = None,
    log_format: options.LogFormat = None,
) -> None:
    """Send flows as they are written, and after a restart go on from where it stopped."""
    use_one_core()
    import logging

    from flowsieve import logs
    from flowsieve.agent.destinations import destination
    from flowsieve.agent.progress import default_folder, progress_file
    from flowsieve.agent.replay import is_pipe, send_packets, send_pipe
    from flowsieve.agent.sender import Sender, Stopped
    from flowsieve.agent.watcher import Watcher
    from flowsieve.flows.options import ReadOptions
    from flowsieve.sensors import host_sensor
    from flowsieve.stop import Stop

    if bool(path) == bool(interface):
        raise FlowsieveError("Give one thing to watch: a file, a folder, an interface, or -.")
    source, interfaces = Path(path or ""), [name for _, name in socket.if_nameindex()]
    if path in interfaces and not source.exists():
        interface = path
    if interface and interface not in interfaces:
        raise FlowsieveError(f"No interface is called {interface}. Try {', '.join(interfaces)}.")
    logs.configure(log_format or "text")
    log = logging.getLogger(__name__)
    name = host_sensor() if sensor is None else sensor
    reading = ReadOptions.of(time_format, time_zone, columns)
    sender = Sender(destination(to, site), name, Stop.on_signals(), options=reading)
    url = sender.destination.url
    log.info("Sending %s to %s as sensor %s.", interface or path, url, name)
    if interface:
        send_packets(interface, sender)
    elif is_pipe(source):
        send_pipe(source, sender)
    else:
        source = Path(os.path.normpath(source.absolute()))
        with progress_file(state or default_folder(), source, url) as saved:
            try:
                Watcher(sender, saved).watch(source)
            except Stopped:
                log.info("A batch is still unsent. It is kept, and goes first next time.")
    log.info("%s", sender.summary())
