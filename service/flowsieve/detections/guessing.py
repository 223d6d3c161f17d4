"""One host tries to log in again and again: at one server, or a few times at each of many."""

from dataclasses import replace

from flowsieve.detections.rule import (
    LOGIN,
    LOGIN_PORTS,
    PAIR,
    SHELL_PORTS,
    WINDOWS_PORTS,
    Rule,
)
from flowsieve.detections.tally import Tally
from flowsieve.history.totals import Zone

RULES = {
    "guessing": Rule(
        "repeats",
        "guessing",
        "T1110",
        (*PAIR, "size"),
        flows=f"connection AND {LOGIN}",
        # More than one every two seconds for a whole window, which no person retries.
        floors=(500, 500),
        text="{who} made {n} alike connections",
        scope="service",
        reports="connection OR brief OR flagged",
    ),
}

# A failed login is answered and carries little. Over SSH it still takes an exchange of keys,
# which a monitor that reads the banner does not make.
_ATTEMPT = f"""counted AND NOT brief AND answered > 0 AND small AND dst_zone = {Zone.HOME}
    AND (dst_port NOT IN (22, 2222) OR NOT tiny)"""
# FTP and remote desktops too. Programs log in to the other services all day by themselves.
_BY_PEOPLE = (*SHELL_PORTS, 21, 3389)
# A file client opens hundreds of small sessions in a burst, so these are left to the fast rule.
_SMB = (139, 445)

_AT_ONE_HOST = Tally(
    "attempts",
    "guessing",
    "T1110.001",
    PAIR,
    flows=f"{_ATTEMPT} AND dst_port IN {_BY_PEOPLE}",
    # More than a check each minute makes in two hours; and, later, more than anyone mistypes.
    floors=(150, 40),
    title="{src_ip} made {n} short logins to {dst_ip} on port {dst_port}",
    own=("src_ip", "dst_port"),
    apart_by=("dst_port",),
    peers=("dst_ip", "dst_port"),
)

SLOW = {
    "slow_guessing": _AT_ONE_HOST,
    "slow_guessing_of_services": replace(
        _AT_ONE_HOST,
        technique="T1110",
        flows=f"{_ATTEMPT} AND dst_port IN {LOGIN_PORTS} AND dst_port NOT IN {_BY_PEOPLE + _SMB}",
        # A domain's busiest client can be several times as busy as the next few.
        first_day_lead=3,
        # A desk asks for some dozens of Kerberos tickets in a day.
        floors=(150, 150),
    ),
    "spraying": Tally(
        "spraying",
        "guessing",
        "T1110.003",
        ("src_ip", "dst_port"),
        flows=f"{_ATTEMPT} AND dst_port IN {LOGIN_PORTS} AND dst_port NOT IN {WINDOWS_PORTS}",
        distinct="dst_ip",
        # More servers than one team looks after; and, later, more than one person logs in to.
        floors=(25, 8),
        # Sprayers stay under the lockout.
        most_tries=30,
        title="{src_ip} made short logins to {n} hosts on port {dst_port}",
        own=("src_ip", "dst_port"),
        apart_by=("dst_port",),
    ),
}
