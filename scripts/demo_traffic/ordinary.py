"""What the office does on a normal day."""

from collections.abc import Callable

from demo_traffic.capture import ACK, RST, SYN, UDP, Capture, Conversation, Host
from demo_traffic.network import (
    BASTION,
    CLERKS,
    DATABASE,
    DESIGNERS,
    DESKS,
    DEVELOPERS,
    FILES,
    MAIL,
    MONITOR,
    PRINTER,
    RESOLVER,
    SERVERS,
    SITES,
    WEB,
)

_LISTENING = [(FILES, 445), (MAIL, 25), (DATABASE, 5432), (WEB, 443), (BASTION, 22), (PRINTER, 631)]


def add_ordinary(capture: Capture, flows: int) -> None:
    activities, weights = zip(*_ACTIVITIES.items(), strict=True)
    wanted = len(capture.labels) + flows
    while len(capture.labels) < wanted:
        activity = capture.random.choices(activities, weights)[0]
        activity(capture, capture.random.uniform(0, capture.seconds))


def add_new_backup(capture: Capture) -> None:
    """A harmless job that began after training. It gives the analyst a false alert to dismiss."""
    for time in range(75, int(capture.seconds), 120):
        flow = Conversation(capture, time, DATABASE, SITES[8], 22)
        start_ssh(flow, banner=41, proposal=1536)
        for _ in range(7):
            flow.ask(300, 36, capture.around(2.5, 0.03))
        flow.close(DATABASE)


def _site(capture: Capture) -> Host:
    """A few sites get most of the visits."""
    return SITES[int(len(SITES) * capture.random.random() ** 2)]


def _start_tls(capture: Capture, flow: Conversation) -> None:
    flow.open()
    resumed = capture.random.random() < 0.45
    hello = capture.random.choice([517, 517, capture.around(620, 0.15), capture.around(1800, 0.05)])
    flow.ask(hello, capture.around(230, 0.2) if resumed else capture.around(3600, 0.25))


def _finish(capture: Capture, flow: Conversation, idle: float) -> None:
    flow.segment(flow.client, ACK)
    flow.wait(min(capture.around(idle, 1.3), 45))
    ending = capture.random.random()
    if ending < 0.12:
        flow.segment(flow.client, RST | ACK)
    else:
        flow.close(flow.client if ending < 0.7 else flow.server)


def _resolve(capture: Capture, time: float, client: Host) -> float:
    """A lookup, passed upstream when it is not cached. Returns when the answer came."""
    question = capture.random.randint(28, 62)
    answer = question + capture.around(55, 0.7)
    flow = Conversation(capture, time, client, RESOLVER, 53, UDP)
    flow.datagram(client, question)
    if capture.random.random() < 0.2:
        server = capture.random.choice(SITES[-4:])
        upstream = Conversation(capture, flow.time + 0.0004, RESOLVER, server, 53, UDP)
        upstream.datagram(RESOLVER, question + 11)
        upstream.datagram(server, answer + 11)
        flow.time = upstream.time
    flow.datagram(RESOLVER, answer)
    return flow.time


def _lookup(capture: Capture, time: float) -> None:
    _resolve(capture, time, capture.random.choice([*DESKS, MAIL, WEB]))


def _browse(capture: Capture, time: float) -> None:
    client = capture.random.choice(DESKS)
    for _ in range(capture.random.randint(1, 3)):
        time = _resolve(capture, time, client) + capture.around(0.01)
        flow = Conversation(capture, time, client, _site(capture), 443)
        _start_tls(capture, flow)
        for _ in range(capture.random.choice([1, 1, 1, 2, 3])):
            flow.ask(capture.around(480), capture.around(1300, 1.2), capture.around(0.02, 1))
            flow.wait(capture.around(0.05, 1.5))
        _finish(capture, flow, idle=3)
        time += capture.around(0.2, 1)


def _transfer(capture: Capture, time: float) -> None:
    client = capture.random.choice(DESKS + DESIGNERS)
    flow = Conversation(capture, time, client, _site(capture), 443)
    _start_tls(capture, flow)
    small, large = capture.around(600), capture.around(45_000, 0.7)
    request, reply = (large, small) if capture.random.random() < 0.25 else (small, large)
    flow.ask(request, reply, capture.around(0.05, 1))
    _finish(capture, flow, idle=1)


def _visit_website(capture: Capture, time: float) -> None:
    flow = Conversation(capture, time, capture.random.choice(SITES[60:] + DESKS), WEB, 443)
    _start_tls(capture, flow)
    flow.ask(capture.around(420), capture.around(2500, 0.9), capture.around(0.03, 0.8))
    _finish(capture, flow, idle=1)


def _plain_http(capture: Capture, time: float) -> None:
    client = capture.random.choice([*DESKS, BASTION, MAIL])
    flow = Conversation(capture, time, client, capture.random.choice([WEB, *SITES[:30]]), 80)
    flow.open()
    flow.ask(capture.around(240), capture.around(700, 0.9), capture.around(0.008, 1))
    _finish(capture, flow, idle=0.05)


def _set_clock(capture: Capture, time: float) -> None:
    client = capture.random.choice([*DESKS, *SERVERS, PRINTER])
    flow = Conversation(capture, time, client, capture.random.choice(SITES[-10:-4]), 123, UDP)
    flow.datagram(client, 48)
    flow.datagram(flow.server, 48)


def start_ssh(flow: Conversation, banner: int, proposal: int) -> None:
    """Everything up to the first attempt to log in."""
    flow.open()
    for request, reply in ((banner, 41), (proposal, 1080), (48, 596), (60, 44)):
        flow.ask(request, reply, 0.002)


def _ssh(capture: Capture, time: float) -> None:
    client = capture.random.choice(DEVELOPERS)
    flow = Conversation(capture, time, client, capture.random.choice([BASTION, WEB, SITES[8]]), 22)
    start_ssh(flow, capture.random.choice([21, 41]), capture.random.choice([1392, 1536]))
    flow.ask(capture.around(600, 0.3), 28, capture.around(0.02))
    for _ in range(capture.random.randint(1, 14)):
        flow.wait(capture.around(0.4, 1))
        flow.ask(36, capture.random.choice([36, 36, capture.around(500, 1)]))
    _finish(capture, flow, idle=1)


def _read_mail(capture: Capture, time: float) -> None:
    flow = Conversation(capture, time, capture.random.choice(CLERKS + DESIGNERS), MAIL, 993)
    _start_tls(capture, flow)
    for _ in range(capture.random.randint(2, 4)):
        flow.ask(capture.around(70, 0.3), capture.around(300, 1.2), capture.around(0.004, 1))
    _finish(capture, flow, idle=0.5)


def _deliver_mail(capture: Capture, time: float) -> None:
    client, server = capture.random.sample([MAIL, _site(capture)], 2)
    flow = Conversation(capture, time, client, server, 25)
    flow.open()
    flow.send(server, capture.around(60, 0.2))
    for request, reply in ((25, 180), (90, 60), (capture.around(5000, 0.9), 50), (6, 15)):
        flow.ask(request, capture.around(reply, 0.2), capture.around(0.01, 1))
    flow.close(server)


def _share_files(capture: Capture, time: float) -> None:
    flow = Conversation(capture, time, capture.random.choice(CLERKS + DESIGNERS), FILES, 445)
    flow.open()
    flow.ask(capture.random.choice([178, 240]), 312)
    flow.ask(capture.around(1900, 0.1), 260, capture.around(0.003))
    for _ in range(capture.random.randint(1, 5)):
        flow.ask(capture.around(180, 0.4), capture.around(500, 1.4), capture.around(0.001, 1))
    _finish(capture, flow, idle=6)


def _query(capture: Capture, time: float) -> None:
    client = capture.random.choice([WEB, WEB, WEB, *DEVELOPERS[:2]])
    flow = Conversation(capture, time, client, DATABASE, 5432)
    flow.open()
    flow.ask(capture.random.randint(70, 95), 420, capture.around(0.003))
    for _ in range(capture.random.randint(1, 3)):
        flow.ask(capture.around(160, 0.7), capture.around(400, 1.2), capture.around(0.002, 1.3))
    flow.send(client, 5)
    flow.close(client)


def _check_service(capture: Capture, time: float) -> None:
    flow = Conversation(capture, time, MONITOR, *capture.random.choice(_LISTENING))
    flow.open()
    flow.close(MONITOR)


def _refused(capture: Capture, time: float) -> None:
    client, server = capture.random.choice(DESKS), capture.random.choice([WEB, FILES, PRINTER])
    flow = Conversation(capture, time, client, server, capture.random.choice([3000, 8080, 9100]))
    for _ in range(3 if client in CLERKS else 1):  # Windows tries again after a reset.
        flow.segment(client, SYN)
        flow.segment(server, RST | ACK)
        flow.wait(0.5)


def _unanswered(capture: Capture, time: float) -> None:
    flow = Conversation(capture, time, capture.random.choice(DESKS), _site(capture), 443)
    for attempt in range(capture.random.randint(3, 5)):
        flow.segment(flow.client, SYN)
        flow.wait(capture.around(2**attempt, 0.01))


_ACTIVITIES: dict[Callable[[Capture, float], None], float] = {
    _lookup: 32,
    _browse: 18,
    _transfer: 1.5,
    _visit_website: 3,
    _plain_http: 7,
    _set_clock: 6,
    _ssh: 1.5,
    _read_mail: 3,
    _deliver_mail: 2,
    _share_files: 3,
    _query: 5,
    _check_service: 9,
    _refused: 2,
    _unanswered: 1.5,
}
