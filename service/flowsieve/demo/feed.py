"""Replay the simulated sample, round and round, as the Python meter would send it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl

from flowsieve.client import Client, Unreachable
from flowsieve.demo import FLOWS
from flowsieve.demo.earlier import earlier_attacks
from flowsieve.flows.times import epoch_seconds

SENSOR = "simulated"
_TICK_SECONDS = 0.5
# The first round is dated in the past and hurried through, so there is soon something to see.
_CATCH_UP = 20


def _ticks(now: Callable[[], float]) -> Iterator[pl.DataFrame]:
    sample = pl.read_csv(FLOWS, infer_schema=False)
    flows = sample.drop("label")
    seconds = epoch_seconds(flows["timestamp"])
    offsets = seconds - seconds[0]
    length = float(offsets[-1]) + 1
    origin, position = now() - length, 0.0
    yield earlier_attacks(sample, before=origin)
    while True:
        until = min(position + _CATCH_UP * _TICK_SECONDS, now() - origin, length)
        due = offsets.is_between(position, until, closed="left")
        times = (datetime.fromtimestamp(origin + offset, UTC) for offset in offsets.filter(due))
        stamps = pl.Series([f"{moment:%Y-%m-%d %H:%M:%S}" for moment in times], dtype=pl.String)
        yield flows.filter(due).with_columns(timestamp=stamps)
        origin, position = (origin + length, 0.0) if until == length else (origin, until)


def feed(client: Client, stop: threading.Event, after_each: Callable[[], None]) -> None:
    headers = {"Content-Type": "text/csv", "X-Flowsieve-Sensor": SENSOR}
    ticks, is_up = _ticks(time.time), False
    flows = next(ticks)
    while True:
        with suppress(Unreachable):  # The service is starting or restarting.
            if flows.height:
                client.call("POST", "/score", content=flows.write_csv(), headers=headers)
            is_up = True
            after_each()
        # The earlier attacks come first and only once. Later flows can be lost.
        flows = next(ticks) if is_up else flows
        if stop.wait(_TICK_SECONDS):
            return
