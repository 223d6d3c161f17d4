"""Small captures, written by hand."""

import socket
import struct


def tcp(src, dst, src_port, dst_port, flags, size=0):
    """An IPv4 packet."""
    segment = struct.pack("!HHIIBBHHH", src_port, dst_port, 1, 1, 0x50, flags, 999, 0, 0)
    header = struct.pack("!BBHHHBBH", 0x45, 0, 40 + size, 1, 0, 64, 6, 0)
    return header + socket.inet_aton(src) + socket.inet_aton(dst) + segment + bytes(size)


def ethernet(packet, tags=b""):
    return b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02" + tags + b"\x08\x00" + packet


def pcap(frames, link=1, order="<", ticks=10**6):
    """`frames` are pairs of a time and the bytes."""
    magic = 0xA1B2C3D4 if ticks == 10**6 else 0xA1B23C4D
    parts = [struct.pack(f"{order}IHHIIII", magic, 2, 4, 0, 0, 65_535, link)]
    for time, frame in frames:
        sizes = len(frame), len(frame)
        parts += struct.pack(f"{order}IIII", int(time), round(time % 1 * ticks), *sizes), frame
    return b"".join(parts)


def pcapng(interfaces):
    """Each is a link type and its frames. Times are written in milliseconds."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    parts = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    for number, (link, frames) in enumerate(interfaces):
        parts.append(block(1, struct.pack("<HHIHHB3xI", link, 0, 999 + number, 9, 1, 3, 0)))
        for time, frame in frames:
            stamp = divmod(round(time * 1_000), 2**32)
            parts.append(block(6, struct.pack("<5I", number, *stamp, *[len(frame)] * 2) + frame))
    return b"".join(parts)
