"""Background work: a thread for each job, so that a frozen store or disk holds up no other."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from flowsieve.errors import StoreUnavailable

Job = Callable[[], None]

log = logging.getLogger(__name__)


class Jobs:
    def __init__(self) -> None:
        self._problems: dict[str, str] = {}

    @property
    def store_problem(self) -> str | None:
        return next(iter(list(self._problems.values())), None)

    def note_failure(self, name: str, error: StoreUnavailable) -> None:
        """The store counts as down until that job next succeeds."""
        if not self._problems:
            log.error("%s Scoring goes on from the cached bank.", error)
        self._problems[name] = str(error)

    def attempt(self, name: str, job: Job) -> None:
        try:
            job()
        except StoreUnavailable as error:
            self.note_failure(name, error)
        else:
            if self._problems.pop(name, None) and not self._problems:
                log.info("The store is back.")

    @contextmanager
    def running(self, jobs: Mapping[str, tuple[float, Job]]) -> Iterator[None]:
        """Repeat each job with so many seconds in between."""
        stopping = threading.Event()

        def repeat(name: str, seconds: float, job: Job) -> None:
            while not stopping.wait(min(seconds, 1) if name in self._problems else seconds):
                try:
                    self.attempt(name, job)
                except Exception:  # One bad batch must not end the thread for all that follow.
                    log.exception("Background work failed: %s.", name)
                    stopping.wait(1)

        threads = [
            threading.Thread(target=repeat, args=(name, *job), name=name)
            for name, job in jobs.items()
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stopping.set()
            for thread in threads:
                thread.join()
