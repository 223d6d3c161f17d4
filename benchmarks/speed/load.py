"""Bounded load on loopback, and what it costs the process that answers."""

import itertools
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import psutil

from benchmarks.speed.peer_servers import Peer
from benchmarks.speed.traffic import STAMP
from tests.support import Process, Server

# The pace of flow time: about that of 300 hosts.
_FLOWS_A_SECOND = 80
_FIRST_SECOND = 1_798_761_600
_flows_sent, _counting = 0, threading.Lock()
_ROUNDS, _ROUND_SECONDS = 5, 2.0
JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"


@dataclass(frozen=True)
class Cost:
    cpu_us_per_flow: float
    flows_per_second: float
    peak_mb: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None

    def cells(self) -> list[str]:
        places = (1, 0, 2, 2, 0)
        figures = (
            self.cpu_us_per_flow,
            self.flows_per_second,
            self.p50_ms,
            self.p99_ms,
            self.peak_mb,
        )
        cells = zip(figures, places, strict=True)
        return ["" if figure is None else f"{figure:,.{n}f}" for figure, n in cells]


Rows = Iterator[tuple[str, Cost]]


def family(process: Process) -> list[psutil.Process]:
    parent = psutil.Process(process.popen.pid)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(one.cpu_times()[:2]) for one in processes)


def peak_mb(processes: Sequence[psutil.Process]) -> float:
    """Linux's high-water mark of resident memory."""
    statuses = (Path(f"/proc/{one.pid}/status").read_text() for one in processes)
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1_024


class Connection:
    """As little of HTTP as will do, so that the sender is not what is measured."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies: BinaryIO = self._socket.makefile("rb")

    def post(self, path: str, media_type: str, body: bytes) -> tuple[int, bytes]:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\n"
        self._socket.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        status, length = int(self._replies.readline().split()[1]), 0
        while line := self._replies.readline().strip().lower():
            if line.startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        return status, self._replies.read(length)


def stamped(body: bytes, flows: int) -> bytes:
    global _flows_sent
    with _counting:
        seconds = _flows_sent // _FLOWS_A_SECOND
        _flows_sent += flows
    now = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(_FIRST_SECOND + seconds))
    return body.replace(STAMP.encode(), now.encode())


@dataclass(frozen=True)
class Load:
    server: Server | Peer
    bodies: Sequence[bytes]
    flows: int
    media_type: str = JSON
    path: str = "/score"
    #: Its CPU counts too.
    redis: Process | None = None

    def run(self, seconds: float) -> Cost:
        processes = family(self.server) + (family(self.redis) if self.redis else [])
        senders = 4 if self.flows == 1 else 2
        cpu, start = cpu_seconds(processes), time.perf_counter()
        with ThreadPoolExecutor(senders) as pool:
            shares = [self.bodies[sender::senders] for sender in range(senders)]
            latencies = np.concatenate([*pool.map(self._send, shares, [start + seconds] * senders)])
        sent, wall = len(latencies) * self.flows, time.perf_counter() - start
        time.sleep(1.5)  # Work that was put off to the background still counts.
        p50, p99 = np.percentile(latencies, [50, 99]) * 1e3
        used = cpu_seconds(processes) - cpu
        return Cost(used / sent * 1e6, sent / wall, peak_mb(family(self.server)), p50, p99)

    def _send(self, bodies: Sequence[bytes], until: float) -> list[float]:
        connection, latencies = Connection(self.server.port), []
        for body in itertools.cycle(bodies):
            body = stamped(body, self.flows)
            start = time.perf_counter()
            status, reply = connection.post(self.path, self.media_type, body)
            assert status == 200, reply[:300]
            latencies.append(time.perf_counter() - start)
            if start > until:
                break
        return latencies


def in_turn(loads: dict[str, Load]) -> Rows:
    """Each load's median round. They take turns, because a shared machine's speed wanders."""
    for load in loads.values():
        load.run(0.5)
    rounds = [[load.run(_ROUND_SECONDS) for load in loads.values()] for _ in range(_ROUNDS)]
    for name, costs in zip(loads, zip(*rounds, strict=True), strict=True):
        yield name, sorted(costs, key=lambda cost: cost.cpu_us_per_flow)[_ROUNDS // 2]


def measure_command(command: Sequence[object], flows: int) -> Cost:
    """From its start to its exit."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # A child starts with its parent's high-water mark, so it is launched from a small parent.
    report = (
        "import resource, subprocess, sys;"
        f"subprocess.run(sys.argv[1:], check=True, **{quiet});"
        "u = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-S", "-c", report, *map(str, command)])
    cpu, kilobytes = map(float, output.split())
    return Cost(cpu / flows * 1e6, flows / (time.perf_counter() - start), kilobytes / 1_024)
