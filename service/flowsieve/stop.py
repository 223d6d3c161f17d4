"""Stopping on request, between one piece of work and the next."""

import random
import signal
import time
from collections.abc import Iterator

_LONGEST_PAUSE_SECONDS = 5.0


class Stop:
    """A plain flag, since a signal handler that took an Event's lock could deadlock."""

    requested = False

    @classmethod
    def on_signals(cls) -> "Stop":
        stop = cls()

        def request(number: int, _: object) -> None:
            stop.requested = True
            signal.signal(number, signal.SIG_DFL)  # Asking twice ends the process at once.

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, request)
        return stop

    def wait(self, seconds: float) -> bool:
        """Sleep, and say whether to stop."""
        until = time.monotonic() + seconds
        while not self.requested and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))
        return self.requested


def back_off() -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
