"""The packet sizes and timings of four attacks. Every payload is zeros."""

from itertools import count

from demo_traffic.capture import ACK, LINUX, OLD_LINUX, RST, SYN, Capture, Conversation, Host, Stack
from demo_traffic.network import BASTION, CLERKS, FILES, WEB
from demo_traffic.ordinary import start_ssh

PORT_SCAN, BRUTE_FORCE, SYN_FLOOD, BEACON = "Port scan", "SSH brute force", "SYN flood", "Beacon"

_OPEN_PORTS = [135, 139, 445]


def add_port_scan(capture: Capture, time: float, flows: int, source: str) -> None:
    """A half-open scan of the file server, whose firewall drops some of the probes."""
    scanner = Host(source, Stack(1024, 1024, ""), 0.0008)
    closed = [port for port in range(1, 1025) if port not in _OPEN_PORTS]
    ports = _OPEN_PORTS + capture.random.sample(closed, flows - len(_OPEN_PORTS))
    for port in capture.random.sample(ports, flows):
        flow = Conversation(capture, time, scanner, FILES, port, label=PORT_SCAN)
        flow.segment(scanner, SYN)
        if port in _OPEN_PORTS:
            flow.segment(FILES, SYN | ACK)
            flow.segment(scanner, RST)
        elif capture.random.random() < 0.8:
            flow.segment(FILES, RST | ACK)
        time += capture.around(0.15)


def add_brute_force(capture: Capture, time: float, flows: int, source: str) -> None:
    """Passwords are guessed until the server hangs up, and then the client connects again."""
    guesser = Host(source, OLD_LINUX, capture.around(0.09, 0.2))
    for _ in range(flows):
        flow = Conversation(capture, time, guesser, BASTION, 22, label=BRUTE_FORCE)
        start_ssh(flow, banner=23, proposal=904)
        for _ in range(capture.random.randint(4, 6)):
            flow.ask(capture.random.choice([84, 100]), 52, capture.around(2, 0.15))
        flow.close(BASTION)
        time += capture.around(1.6, 0.3)


def add_syn_flood(capture: Capture, time: float, flows: int) -> None:
    """Forged sources never answer, so the server repeats itself unless its backlog is full."""
    for _ in range(flows):
        address = f"192.0.2.{capture.random.randint(1, 254)}"
        forged = Host(address, Stack(512, 512, ""), 0.05)
        flow = Conversation(capture, time, forged, WEB, 443, label=SYN_FLOOD)
        flow.segment(forged, SYN)
        for attempt in range(capture.random.choice([1, 1, 4])):
            flow.segment(WEB, SYN | ACK)
            flow.wait(capture.around(2**attempt, 0.02))
        time += capture.around(0.06)


def add_beacon(capture: Capture) -> None:
    """An infected desk polls its controller every few seconds, and sometimes stays for longer.

    The long check-ins are chatty enough to resemble password guessing, so the model flags those
    and misses the short ones. All are alike enough for one verdict to catch the rest.
    """
    desk, controller = CLERKS[7], Host("198.51.100.200", LINUX, 0.28)
    time = 2.0
    for check_in in count():
        flow = Conversation(capture, time, desk, controller, 8443, label=BEACON)
        flow.open()
        for _ in range(9 if check_in % 6 == 1 else capture.random.randint(3, 4)):
            flow.ask(capture.around(40, 0.03), 8, capture.around(0.6, 0.1))
        flow.segment(controller, RST | ACK)
        time += capture.around(4, 0.1)
        if time >= capture.seconds:
            break
