"""Reading the flow log of a running service."""

import polars as pl

from flowsieve.errors import Conflict
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.history.flow_log.sample import MAX_FLOWS
from flowsieve.pipeline.service import Service


def current_log(service: Service) -> FlowLog:
    """The log, with every flow so far written to it."""
    if service.flow_log is None:
        raise Conflict("The flow log is turned off. Start the service with --flow-log-mb above 0.")
    service.digest()
    service.write_log(everything=True)
    return service.flow_log


def logged_sample(service: Service, limit: int = MAX_FLOWS) -> pl.DataFrame:
    log = current_log(service)
    flows = log.sample(next(iter(log.sources()), ""), limit)
    if flows.is_empty():
        raise Conflict("No flows have been gathered yet. Send some: flowsieve watch PATH --to URL")
    return flows
