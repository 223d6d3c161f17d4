"""Rewrite a capture file as plain Ethernet frames, counting the packets that cannot be.

libpcap, which NFStream reads with, stops without a word at a second file header or at an
interface of another kind, and NFStream knows few kinds of link.
"""

import gzip
import struct
import zlib
from collections import Counter
from collections.abc import Generator, Iterator
from typing import BinaryIO

_PCAP = {
    bytes.fromhex(magic): form
    for magic, form in {
        "d4c3b2a1": ("<", 10**6), "a1b2c3d4": (">", 10**6),
        "4d3cb2a1": ("<", 10**9), "a1b23c4d": (">", 10**9),
    }.items()
}  # fmt: skip
_PCAPNG = bytes.fromhex("0a0d0d0a")
MAGIC = (*_PCAP, _PCAPNG)

# The link types of tcpdump.org. For each that wraps IP directly, its header's length.
_ETHERNET, _COOKED, _COOKED_2, _NFLOG = 1, 113, 276, 239
_BEFORE_IP = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}
#: NFStream reads these itself: PPP, Cisco HDLC and 802.11 with a radio header.
_LEFT_AS_THEY_ARE = (9, 50, 104, 112, 127)
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_IP_TYPES = {4: b"\x08\x00", 6: b"\x86\xdd"}
_NO_ADDRESSES = bytes(12)
_LONGEST_BLOCK = 16 * 2**20
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6
_RECORD = struct.Struct("<IIII")

#: A link type, microseconds since 1970, the bytes captured, and how many more were on the wire.
Packet = tuple[int, int, bytes, int]


class CutShort(Exception):
    """The file ends, or stops making sense, inside a packet."""


def is_empty(head: bytes) -> bool:
    return head[:4] in _PCAP and len(head) == 24


class Capture:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.packets = 0
        self.cut_short = False
        #: How many packets were left out, by link type.
        self.left_out: Counter[int] = Counter()

    def write_to(self, out: BinaryIO) -> None:
        written = None
        try:
            for link, micros, data, missing in self._packets():
                self.packets += 1
                kind = link if link in _LEFT_AS_THEY_ARE else _ETHERNET
                frame = data if kind == link != _ETHERNET else _as_ethernet(link, data)
                if frame is None or written not in (None, kind):
                    self.left_out[link] += 1
                    continue
                if written is None:
                    out.write(_file_header(written := kind))
                seconds, size = micros // 10**6 % 2**32, len(frame)
                out.write(
                    _RECORD.pack(seconds, micros % 10**6, size, size + missing % 2**20) + frame
                )
        except (CutShort, EOFError, gzip.BadGzipFile, zlib.error, struct.error, IndexError):
            self.cut_short = True
        if written is None:
            out.write(_file_header(_ETHERNET))

    def shortfall(self) -> str | None:
        """What was not read, in words."""
        notes = [
            f"{count:,} of its {self.packets:,} packets have link type {link}, which cannot be "
            "read. Capture from an Ethernet interface, or strip that header with editcap -C"
            for link, count in self.left_out.items()
        ]
        if self.cut_short:
            notes.append(f"it is truncated or damaged after {self.packets:,} packets")
        return "; ".join(notes) or None

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_BLOCK or len(data := self._stream.read(size)) < size:
            raise CutShort
        return data

    def _packets(self) -> Iterator[Packet]:
        """Files that were joined end to end have a header in the middle."""
        start = self._stream.read(4)
        while start:
            if start not in MAGIC:
                raise CutShort
            start = yield from (self._pcapng() if start == _PCAPNG else self._pcap(*_PCAP[start]))

    def _pcap(self, order: str, ticks: int) -> Generator[Packet, None, bytes]:
        link = struct.unpack(f"{order}16xI", self._take(20))[0] & 0xFFFF
        record = struct.Struct(f"{order}IIII").unpack
        while (start := self._stream.read(4)) and start not in MAGIC:
            seconds, part, size, whole = record(start + self._take(12))
            micros = seconds * 10**6 + part * 10**6 // ticks
            yield link, micros, self._take(size), max(whole - size, 0)
        return start

    def _pcapng(self) -> Generator[Packet, None, bytes]:
        head = self._take(8)
        order = "<" if head[4] == 0x4D else ">"
        self._take(struct.unpack_from(f"{order}I", head)[0] - 12)
        interfaces, micros = list[tuple[int, int]](), 0
        while (start := self._stream.read(4)) and start not in MAGIC:
            kind, length = struct.unpack(f"{order}II", start + self._take(4))
            block = self._take(length - 8)
            if kind == _INTERFACE:
                interfaces.append((struct.unpack_from(f"{order}H", block)[0], _ticks(block, order)))
            elif kind in (_PACKET, _OLD_PACKET):
                form = f"{order}{'I' if kind == _PACKET else 'Hxx'}IIII"
                interface, high, low, size, whole = struct.unpack_from(form, block)
                link, ticks = interfaces[interface]
                micros = (high << 32 | low) * 10**6 // ticks
                yield link, micros, block[20 : 20 + size], max(whole - size, 0)
            elif kind == _SIMPLE_PACKET:
                yield interfaces[0][0], micros, block[4:-4], 0
        return start


def _file_header(link: int) -> bytes:
    return struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 262_144, link)


def _ticks(interface: bytes, order: str) -> int:
    """How many units of an interface's times make a second."""
    at = 8
    while at + 4 < len(interface):
        code, length = struct.unpack_from(f"{order}HH", interface, at)
        if code == 9:
            base, power = (2 if interface[at + 4] & 0x80 else 10), interface[at + 4] & 0x7F
            return int(base**power)
        at += 4 + (length + 3 & ~3)
    return 10**6


def _as_ethernet(link: int, data: bytes) -> bytes | None:
    if link == _ETHERNET:
        frame = data
    elif link == _COOKED:
        frame = _NO_ADDRESSES + data[14:]
    elif link == _COOKED_2:
        frame = _NO_ADDRESSES + data[:2] + data[20:]
    elif link == _NFLOG or link in _BEFORE_IP:
        packet = _logged_packet(data) if link == _NFLOG else data[_BEFORE_IP[link] :]
        frame = _NO_ADDRESSES + _IP_TYPES.get(packet[0] >> 4 if packet else 0, bytes(2)) + packet
    else:
        return None
    # A mirror port may tag one direction only, which would split each connection in two.
    while frame[12:14] in _VLAN_TAGS:
        frame = frame[:12] + frame[16:]
    return frame[:262_144]


def _logged_packet(data: bytes) -> bytes:
    """NFLOG's payload attribute. Types are below 256, which shows the writer's byte order."""
    at = 4
    while at + 4 <= len(data):
        length, kind = struct.unpack_from("<HH" if data[at + 2] else ">HH", data, at)
        if kind == 9:
            return data[at + 4 : at + length]
        at += max(length + 3 & ~3, 4)
    return b""
