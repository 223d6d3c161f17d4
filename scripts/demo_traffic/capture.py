"""Conversations between hosts, as a mirror port on the office switch would record them."""

import math
import struct
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from random import Random

from flowsieve.flows.labels import BENIGN

TCP, UDP = 6, 17
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16

_SHORTEST_FRAME = 60
_TIMESTAMPS = b"\x01\x01\x08\x0a" + bytes(8)

#: Source and destination address, source and destination port, protocol.
FlowKey = tuple[str, str, int, int, int]


@dataclass(frozen=True)
class Stack:
    """What a TCP implementation shows on the wire."""

    syn_window: int
    #: The scaled window after the handshake.
    window: int
    #: The SYN's options in hexadecimal, after the segment size.
    options: str
    timestamps: bool = False
    segment: int = 1460


_SACK_AND_TIMES = "0402080a" + "00" * 8 + "01030307"
LINUX = Stack(64240, 502, _SACK_AND_TIMES, timestamps=True)
OLD_LINUX = Stack(29200, 229, _SACK_AND_TIMES, timestamps=True)
MACOS = Stack(65535, 2058, "010303060101080a" + "00" * 8 + "04020000", timestamps=True)
WINDOWS = Stack(64240, 1026, "0103030801010402")
WINDOWS_SERVER = Stack(8192, 8212, "0103030801010402")
EDGE = Stack(65535, 133, _SACK_AND_TIMES, timestamps=True, segment=1400)
APPLIANCE = Stack(5840, 5840, "")


@dataclass(frozen=True)
class Host:
    address: str
    stack: Stack
    #: Seconds from the sensor to this host and back.
    round_trip: float


class Capture:
    def __init__(self, seed: int, start: int, seconds: float) -> None:
        self.random = Random(seed)
        self.start = start
        self.seconds = seconds
        self.frames: list[tuple[float, bytes]] = []
        self.labels: dict[FlowKey, str] = {}

    def around(self, median: float, spread: float = 0.5) -> float:
        """Sizes and delays are log-normal, cut off so that no one flow fills the capture."""
        return median * math.exp(spread * max(-2.5, min(2.5, self.random.gauss(0, 1))))

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
            for time, frame in sorted(self.frames):
                seconds, micros = divmod(round(time * 1e6), 1_000_000)
                header = struct.pack("<IIII", self.start + seconds, micros, len(frame), len(frame))
                file.write(header + frame)


class Conversation:
    """One flow, written a turn at a time. Keep it under 90 seconds, or the meter splits it."""

    def __init__(
        self,
        capture: Capture,
        time: float,
        client: Host,
        server: Host,
        port: int,
        protocol: int = TCP,
        label: str = BENIGN,
    ) -> None:
        self.client, self.server, self.time = client, server, time
        self._capture, self._protocol = capture, protocol
        # The meter ends flows only by timeout, so it would merge two that shared their ports.
        while True:
            source = capture.random.randrange(32768, 61000)
            key = (client.address, server.address, source, port, protocol)
            if key not in capture.labels:
                break
        capture.labels[key] = label
        self._ports = {client: source, server: port}
        self._sequence = {host: capture.random.getrandbits(31) for host in (client, server)}
        self._speaker = client
        self._timestamps = client.stack.timestamps and server.stack.timestamps

    def wait(self, seconds: float) -> None:
        self.time += seconds

    def datagram(self, sender: Host, size: float) -> None:
        ports = self._ports[sender], self._ports[self._peer(sender)]
        self._emit(sender, struct.pack("!HHHH", *ports, 8 + int(size), 0) + bytes(int(size)))

    def segment(self, sender: Host, flags: int, size: int = 0) -> None:
        stack, peer = sender.stack, self._peer(sender)
        if flags & SYN:
            # A reply offers no more than the client did.
            offered = min(stack.options, self.client.stack.options, key=len)
            options = struct.pack("!BBH", 2, 4, stack.segment) + bytes.fromhex(offered)
            window = stack.syn_window
        elif flags & RST:
            options, window = b"", 0
        else:
            options = _TIMESTAMPS if self._timestamps else b""
            window = stack.window - self._capture.random.randrange(4)
        header = struct.pack(
            "!HHIIBBHHH",
            self._ports[sender],
            self._ports[peer],
            self._sequence[sender],
            self._sequence[peer] if flags & ACK else 0,
            (20 + len(options)) << 2,
            flags,
            window,
            0,
            0,
        )
        self._sequence[sender] += size + bool(flags & (SYN | FIN))
        self._emit(sender, header + options + bytes(size))

    def open(self) -> None:
        self.segment(self.client, SYN)
        self.segment(self.server, SYN | ACK)
        self.segment(self.client, ACK)

    def send(self, sender: Host, size: float) -> None:
        """One message, with an acknowledgement after every few full segments."""
        longest = min(self.client.stack.segment, self.server.stack.segment) - 12 * self._timestamps
        full, rest = divmod(max(int(size), 1) - 1, longest)
        burst = self._capture.random.randint(4, 10)
        for count in range(1, full + 1):
            self.segment(sender, ACK, longest)
            if count % burst == 0:
                self.segment(self._peer(sender), ACK)
        self.segment(sender, PSH | ACK, rest + 1)

    def ask(self, request: float, reply: float, delay: float = 0.0) -> None:
        self.send(self.client, request)
        if delay > 0.04:  # The delayed acknowledgement's timer runs out first.
            self.segment(self.server, ACK)
        self.wait(delay)
        self.send(self.server, reply)

    def close(self, first: Host) -> None:
        self.segment(first, FIN | ACK)
        self.segment(self._peer(first), FIN | ACK)
        self.segment(first, ACK)

    def _peer(self, host: Host) -> Host:
        return self.server if host is self.client else self.client

    def _emit(self, sender: Host, transport: bytes) -> None:
        capture = self._capture
        if sender is self._speaker:
            self.time += capture.around(0.00008, 0.8)
        else:
            self.time += sender.round_trip * (1 + capture.around(0.08, 1.0))
        self._speaker = sender
        source, target = (IPv4Address(host.address).packed for host in (sender, self._peer(sender)))
        ethernet = b"\x02\x00" + target + b"\x02\x00" + source + b"\x08\x00"
        # Checksums stay zero, as they do with offloading; the meter never reads them.
        ip = struct.pack(
            "!BBHHHBBH", 0x45, 0, 20 + len(transport), 0, 0x4000, 64, self._protocol, 0
        )
        frame = ethernet + ip + source + target + transport
        capture.frames.append((self.time, frame.ljust(_SHORTEST_FRAME, b"\0")))
