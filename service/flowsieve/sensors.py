"""What a sender may be called."""

import re
import socket

from flowsieve.errors import UnreadableFlows

DEFAULT_SENSOR = "default"
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)


def check_sensor_name(name: str, of: str = "sensor") -> None:
    if not _NAME.fullmatch(name):
        raise UnreadableFlows(
            f"A {of}'s name is up to 63 letters, digits, dots, dashes and underscores."
        )


def host_sensor() -> str:
    name = re.sub(r"[^\w.-]+", "-", socket.gethostname(), flags=re.ASCII).lstrip("._-")
    return name[:63] or DEFAULT_SENSOR
