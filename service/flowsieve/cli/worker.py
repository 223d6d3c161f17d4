from contextlib import nullcontext
from typing import Annotated

from typer import Option

from flowsieve.cli import options
from flowsieve.cli.resources import use_one_core
from flowsieve.errors import FlowsieveError


def worker(
    model: options.Models = None,
    redis: Annotated[
        str | None, Option(metavar="URL", help="The Redis that holds the stream and the store.")
    ] = None,
    host: options.Host = None,
    port: Annotated[int | None, Option(help="Serve /metrics and /healthz here.")] = None,
    data: options.Data = None,
    device: options.Device = None,
    eve: options.Eve = None,
    flow_log_mb: options.FlowLogMb = None,
    flow_log_days: options.FlowLogDays = None,
    history_mb: options.HistoryMb = None,
    home_net: options.HomeNet = None,
    settings_file: options.SettingsFile = None,
    allowed_hosts: options.AllowedHosts = None,
    log_format: options.LogFormat = None,
    claim_after: Annotated[
        float,
        Option(
            min=0.1,
            envvar="FLOWSIEVE_CLAIM_AFTER",
            help="Take over entries that another worker has held for this many seconds.",
        ),
    ] = 15,
) -> None:
    """Score the flows that sensors append to a Redis stream. Run as many as you need.

    Each option is also an environment variable: --flow-log-mb is FLOWSIEVE_FLOW_LOG_MB.
    """
    given = {name: value for name, value in locals().items() if name != "claim_after"}
    use_one_core()
    import logging

    from flowsieve import logs
    from flowsieve.server.node import Node
    from flowsieve.server.probes import serving_probes
    from flowsieve.server.stream.entries import Entries
    from flowsieve.server.stream.worker import Worker
    from flowsieve.settings import Settings
    from flowsieve.stop import Stop
    from flowsieve.store.streams import STREAM

    settings = Settings.load(**given)
    if settings.redis is None:
        raise FlowsieveError("A worker needs --redis URL, such as redis://127.0.0.1:6379/0.")
    logs.configure(settings.log_format)
    node, entries = Node(settings), Entries(settings.redis.get_secret_value())
    stop, listens = Stop.on_signals(), "port" in settings.model_fields_set
    with serving_probes(node, settings) if listens else nullcontext(), node.running():
        logging.getLogger(__name__).info("Reading %s %s.", STREAM, node.mode)
        Worker(node, entries, stop, claim_after).run()
