"""IP protocols by IANA's numbers, and the names that meters give them."""

import math

ICMP, TCP, UDP, ESP, ICMP6 = 1, 6, 17, 50, 58

NUMBERS = {
    "icmp": ICMP, "igmp": 2, "ipip": 4, "tcp": TCP, "udp": UDP, "ipv6": 41, "rsvp": 46, "gre": 47,
    "esp": ESP, "ah": 51, "icmp6": ICMP6, "icmpv6": ICMP6, "ipv6-icmp": ICMP6, "eigrp": 88,
    "ospf": 89, "pim": 103, "vrrp": 112, "l2tp": 115, "sctp": 132,
    # Argus names these UDP flows by what they carry.
    "rtp": UDP, "rtcp": UDP, "udt": UDP,
}  # fmt: skip


def protocol_number(text: str) -> float:
    """NaN if it is unknown."""
    digits = text.removesuffix(".0")
    if digits.isdecimal() and int(digits) < 256:
        return int(digits)
    return NUMBERS.get(text.lower(), math.nan)
