"""Turn packets into flows with NFStream.

NFStream runs as a program of its own that writes CSV, because it pins its process to two cores
and parses untrusted packets in C. That program is this file.
"""

import csv
import ctypes
import itertools
import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from flowsieve.errors import FlowsieveError, UnreadableFlows

if TYPE_CHECKING:
    from flowsieve.sources.formats.captures import Capture

#: A flow ends after this long with no packet, or this long in all. NFStream's own 120 and 1,800
#: would hold an alert back for minutes. Files get the same, so that a model suits both.
IDLE_SECONDS, ACTIVE_SECONDS = 15, 120

_COUNT_PAYLOAD = 3
_NO_PACKET, _TICK, _END = -1, 2, -2
# The kernel hands packets over in blocks, and may hold one for this long.
_KERNEL_SECONDS = 2.1
_NOTE = "note: "

log = logging.getLogger(__name__)


class Meter:
    """NFStream at work on a capture file or an interface. `flows` is its CSV."""

    def __init__(self, source: str, live: bool) -> None:
        if find_spec("nfstream") is None:
            raise FlowsieveError(
                "Reading packets needs NFStream, which a plain install leaves out. "
                "Install Flowsieve with its pcap extra: pip install '.[pcap]' in its folder."
            )
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, "live" if live else "file", source],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.flows = cast(BinaryIO, self._process.stdout)
        self._complaint = ""
        self._feeder: threading.Thread | None = None
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        for line in cast(BinaryIO, self._process.stderr):
            said = line.decode(errors="replace").strip()
            if said.startswith(_NOTE):
                log.info("%s", said.removeprefix(_NOTE))
            else:
                self._complaint = said.rstrip(".")

    def feed(self, write: Callable[[BinaryIO], None]) -> None:
        """Have a capture written to it, which it reads as the source `-`."""

        def run() -> None:
            with suppress(OSError), cast(BinaryIO, self._process.stdin) as pipe:
                write(pipe)

        self._feeder = threading.Thread(target=run, daemon=True)
        self._feeder.start()

    def finish(self) -> None:
        """Have it write the flows that are still open, and end."""
        self._process.terminate()

    def check(self, cause: Callable[[], str | None] = lambda: None) -> None:
        """Call at the end of `flows`, to learn whether they ended early."""
        self._listener.join()
        if status := self._process.wait():
            reason = cause() or self._complaint or f"it ended with status {status}"
            raise UnreadableFlows(f"NFStream cannot read the packets: {reason}.")

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()
            if self._feeder is not None:
                self._feeder.join()
            self._listener.join()


@contextmanager
def metered(capture: "Capture", warn: Callable[[str], None]) -> Iterator[BinaryIO]:
    """A capture's flows as CSV. `warn` is told of the packets that were left out."""
    with Meter("-", live=False) as meter:
        meter.feed(capture.write_to)
        yield meter.flows
        meter.check(capture.shortfall)
    if shortfall := capture.shortfall():
        warn(shortfall)


class _Rows:
    """Takes the place of the queue on which NFStream's meter puts flows and errors."""

    def __init__(self) -> None:
        self._write, self._ids = csv.writer(sys.stdout, lineterminator="\n"), itertools.count()
        self.any = False

    def put(self, event: Any) -> None:
        if hasattr(event, "message"):
            sys.exit(event.message)
        if hasattr(event, "src_ip"):
            if not self.any:
                self._write.writerow(event.keys())
            self.any, event.id = True, next(self._ids)
            self._write.writerow(event.values())


class _LiveEngine:
    """NFStream's C library, with what a live capture lacks: an end, and a clock.

    As it comes, it waits for the next packet for ever, so on a quiet link no flow would end.
    """

    def __init__(self, ffi: Any, library: Any) -> None:
        self._ffi, self._library, self._ends_at = ffi, library, math.inf
        signal.signal(signal.SIGTERM, self._end)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self._library, name))
        return found

    def _end(self, *_: object) -> None:
        self._ends_at = min(self._ends_at, time.monotonic() + _KERNEL_SECONDS)

    def capture_activate(self, capture: Any, *options: Any) -> Any:
        if not (failed := self._library.capture_activate(capture, *options)):
            libpcap = ctypes.CDLL(sys.modules["_lib_engine"].__file__)
            handle = ctypes.c_void_p(int(self._ffi.cast("uintptr_t", capture)))
            libpcap.pcap_setnonblock(handle, 1, ctypes.create_string_buffer(256))
            print(f"{_NOTE}Capturing packets.", file=sys.stderr)
        return failed

    def capture_next(self, capture: Any, packet: Any, *options: Any) -> int:
        if time.monotonic() > self._ends_at:
            return _END
        result: int = self._library.capture_next(capture, packet, *options)
        if result != _NO_PACKET:
            return result
        time.sleep(0.01)
        packet.time = int((time.time() - _KERNEL_SECONDS) * 1000)
        return _TICK


def _report_drops(dropped: SimpleNamespace) -> None:
    reported = 0
    while True:
        time.sleep(10)
        if dropped.value > reported:
            reported = dropped.value
            print(f"{_NOTE}Too fast: {reported:,} packets dropped so far.", file=sys.stderr)


def _leave_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _meter(source: str, live: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    if live:  # A capture comes on standard input, and ends when the parent does.
        threading.Thread(target=_leave_with_parent, daemon=True).start()
    from nfstream import meter
    from nfstream.utils import NFMode

    dropped = SimpleNamespace(value=0)
    if live:
        threading.Thread(target=_report_drops, args=(dropped,), daemon=True).start()
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        ffi, library = meter.create_engine()
        engine = _LiveEngine(ffi, library)
        meter.create_engine = lambda: (ffi, engine)
    rows = _Rows()
    # NFStreamer would run this in a further process, and hang if that one died.
    meter.meter_workflow(
        source=source,
        mode=NFMode.INTERFACE if live else NFMode.SINGLE_FILE,
        accounting_mode=_COUNT_PAYLOAD,
        statistics=True,
        idle_timeout=IDLE_SECONDS * 1000,
        active_timeout=ACTIVE_SECONDS * 1000,
        snaplen=1536,
        decode_tunnels=True,
        promisc=True,
        bpf_filter=None,
        socket_buffer_size=32 * 2**20,
        udps=(),
        n_dissections=0,
        splt=0,
        system_visibility_mode=0,
        n_roots=1,
        root_idx=0,
        group_id=os.getpid(),
        channel=rows,
        tracker=[dropped, SimpleNamespace(), SimpleNamespace()],
        lock=SimpleNamespace(release=lambda: None),
    )
    if not live and not rows.any:
        sys.exit("the capture holds no IP packet")


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _meter(sys.argv[2], sys.argv[1] == "live")
