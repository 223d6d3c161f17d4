"""What tests share: the real data, real server programs, and waiting."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import redis

ROOT = Path(__file__).parent.parent
FLOWSIEVE = str(Path(sys.executable).with_name("flowsieve"))
#: The line that the docs give for a sensor's Redis user, so that tests try those very rights.
SENSOR_ACL = re.findall(r"user sensor on >PASSWORD .*", (ROOT / "docs/scaling.md").read_text())[0]


def _absent(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip")
    pytest.skip(reason)


def shared(*parts):
    """A path in the folder of real flows and meter output, which is not part of the project."""
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        _absent(f"the real data in {path} is absent")
    return path


def program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    _absent(f"{names[0]} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=30):
    """The first true result of `check`. The limit is generous: tests do not measure speed."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except (httpx.TransportError, redis.ConnectionError):
            result = "no connection"
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)


def run(*args, **options):
    """Run the flowsieve command to its end."""
    command = [FLOWSIEVE, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


class Process:
    """A background program whose output goes to a file, and which can be started again."""

    def __init__(self, command, log, env=None):
        self.command, self.log = [str(part) for part in command], Path(log)
        self.env = {**os.environ, **(env or {})}

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)
        eventually(self._started, 60)
        return self

    def _started(self):
        assert self.popen.poll() is None, self.log.read_text()
        return self.ready()

    def ready(self):
        return True

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(30)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Redis(Process):
    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, socket_timeout=5)
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", self.port]
        durable = ["--dir", folder, "--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        super().__init__([*command, *durable, *options], Path(folder) / "redis.log")

    def ready(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True


class Server(Process):
    """`flowsieve serve` on loopback. `http` is a client for it."""

    def __init__(self, folder, *options, env=None):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.port, self.data = free_port(), Path(folder) / "data"
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        command = [FLOWSIEVE, "serve", "--port", self.port, "--data", self.data, *options]
        super().__init__(command, Path(folder) / "server.log", env)

    def ready(self):
        return self.http.get("/readyz").status_code == 200

    def metric(self, name):
        """The value of one series, written as /metrics writes it, or None."""
        for line in self.http.get("/metrics").text.splitlines():
            if line.startswith(f"{name} "):
                return float(line.rsplit(" ", 1)[1])
        return None


@contextmanager
def stopped(process):
    """Freeze a process, as a hung machine would be."""
    process.popen.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.popen.send_signal(signal.SIGCONT)
