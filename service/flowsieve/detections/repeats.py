"""One host makes the same connection again and again: it guesses passwords, or floods."""

from dataclasses import replace

from flowsieve.detections.rule import PAIR, Rule

# FTP, SSH, Telnet, mail, Kerberos, LDAP, SMB, databases, RDP, VNC and WinRM.
LOGIN_PORTS = (
    21, 22, 23, 88, 110, 139, 143, 389, 445, 465, 587, 636, 993, 995, 1433, 1521, 2222, 2323, 3306,
    3389, 5432, 5900, 5985, 5986,
)  # fmt: skip
# A probe carries no password.
_LOGIN = f"dst_port IN {LOGIN_PORTS} AND NOT brief"

_FLOODING = Rule(
    "repeats",
    "flood",
    "T1499",
    (*PAIR, "size"),
    flows=f"connection AND NOT ({_LOGIN})",
    floors=(500, 500),
    text="{who} made {n} alike connections",
    scope="target",
    reports="connection OR brief OR flagged",
)

RULES = {
    "guessing": replace(
        _FLOODING,
        kind="guessing",
        technique="T1110",
        flows=f"connection AND {_LOGIN}",
        scope="service",
    ),
    "repeats": _FLOODING,
}
