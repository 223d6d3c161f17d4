"""The office's hosts. Addresses are private (RFC 1918) or for documentation (RFC 5737)."""

from dataclasses import replace
from random import Random

from demo_traffic.capture import (
    APPLIANCE,
    EDGE,
    LINUX,
    MACOS,
    OLD_LINUX,
    WINDOWS,
    WINDOWS_SERVER,
    Host,
)

_random = Random(0)

RESOLVER = Host("10.20.0.2", LINUX, 0.0003)
FILES = Host("10.20.0.10", WINDOWS_SERVER, 0.0004)
MAIL = Host("10.20.0.11", LINUX, 0.0003)
DATABASE = Host("10.20.0.12", LINUX, 0.0002)
WEB = Host("10.20.0.13", OLD_LINUX, 0.0003)
BASTION = Host("10.20.0.14", LINUX, 0.0003)
MONITOR = Host("10.20.0.15", LINUX, 0.0002)
PRINTER = Host("10.20.0.30", APPLIANCE, 0.002)
SERVERS = [RESOLVER, FILES, MAIL, DATABASE, WEB, BASTION, MONITOR]

# Some desks are wired and some are on Wi-Fi.
CLERKS = [Host(f"10.20.1.{n}", WINDOWS, _random.choice([0.0005, 0.004])) for n in range(20, 34)]
DESIGNERS = [Host(f"10.20.1.{n}", MACOS, _random.uniform(0.002, 0.008)) for n in range(40, 45)]
DEVELOPERS = [
    Host(f"10.20.1.{n}", _random.choice([LINUX, LINUX, MACOS]), _random.uniform(0.0004, 0.005))
    for n in range(50, 57)
]
DESKS = CLERKS + DESIGNERS + DEVELOPERS


def _site(number: int) -> Host:
    stack = _random.choice([EDGE, EDGE, LINUX, LINUX, OLD_LINUX, WINDOWS_SERVER])
    stack = replace(stack, window=round(stack.window * _random.uniform(0.5, 2)))
    return Host(f"203.0.113.{number}", stack, 0.006 * 30 ** _random.random())


SITES = [_site(number) for number in range(10, 130)]
