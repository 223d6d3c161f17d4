"""The stream as workers see it. An entry stays in it until it is scored or set aside."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import redis

from flowsieve.limits import MAX_LINE_CHARS
from flowsieve.store.redis import connect, reporting
from flowsieve.store.streams import DEAD_LETTERS, GROUP, MAX_DEAD_LETTERS, STREAM

_DEAD_LETTER_COUNT = f"{DEAD_LETTERS}:count"
# Entries are claimed by age, whoever holds them. With one name for all workers, dead ones leave
# no consumers behind.
_CONSUMER = "worker"
_ENTRIES_AT_ONCE = 8
_BLOCK_MS = 500
_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Entry:
    id: str
    fields: dict[bytes, bytes]
    deliveries: int = 1

    def text(self, name: bytes, default: str) -> str:
        return self.fields.get(name, b"")[:200].decode(errors="replace") or default


@dataclass(frozen=True)
class Backlog:
    #: Entries that no worker has taken, and ones that are taken and not yet finished.
    waiting: int
    pending: int
    oldest_seconds: float
    dead_letters: int


class Entries:
    """Every method raises `StoreUnavailable` while Redis cannot be used."""

    def __init__(self, url: str) -> None:
        self._redis = connect(url, _TIMEOUT_SECONDS)

    def take(self, claim_after: float) -> list[Entry]:
        """An entry that was left unfinished for that many seconds, or else new ones."""
        with reporting():
            try:
                return self._claim(int(claim_after * 1000)) or self._read()
            except redis.ResponseError as error:
                if "NOGROUP" not in str(error) and "UNBLOCKED" not in str(error):
                    raise
            # From 0, since senders may have begun before any worker.
            try:
                self._redis.xgroup_create(STREAM, GROUP, "0", mkstream=True)
            except redis.ResponseError as error:
                if "BUSYGROUP" not in str(error):
                    raise
            return []

    def _claim(self, idle: int) -> list[Entry]:
        # One at a time, so that an entry that kills its worker takes no other with it.
        for stale in self._redis.xpending_range(STREAM, GROUP, "-", "+", 1, idle=idle):
            claimed = self._redis.xclaim(STREAM, GROUP, _CONSUMER, idle, [stale["message_id"]])
            return _entries(claimed, stale["times_delivered"] + 1)
        return []

    def _read(self) -> list[Entry]:
        reply = self._redis.xreadgroup(GROUP, _CONSUMER, {STREAM: ">"}, _ENTRIES_AT_ONCE, _BLOCK_MS)
        return _entries(reply[0][1]) if reply else []

    def finish(self, entries: list[Entry]) -> None:
        ids = [entry.id for entry in entries]
        # In this order, a failure in between leaves nothing that stays in the stream for ever.
        with reporting(), self._redis.pipeline(transaction=False) as pipe:
            pipe.xdel(STREAM, *ids).xack(STREAM, GROUP, *ids).execute()

    def set_aside(self, entry: Entry, reason: str) -> None:
        letter = {
            "reason": reason.encode(errors="replace"),
            "entry": entry.id,
            "sensor": entry.text(b"sensor", ""),
            "format": entry.text(b"format", ""),
            "body": entry.fields.get(b"body", b"")[:MAX_LINE_CHARS],
        }
        with reporting(), self._redis.pipeline() as pipe:
            pipe.xadd(DEAD_LETTERS, letter, maxlen=MAX_DEAD_LETTERS, approximate=False)
            pipe.incr(_DEAD_LETTER_COUNT).xdel(STREAM, entry.id).xack(STREAM, GROUP, entry.id)
            pipe.execute()

    def backlog(self) -> Backlog:
        with reporting():
            pending = 0
            with suppress(redis.ResponseError):  # No worker has made the group yet.
                pending = self._redis.xpending(STREAM, GROUP)["pending"]
            with self._redis.pipeline(transaction=False) as pipe:
                pipe.xlen(STREAM).xrange(STREAM, count=1).time().get(_DEAD_LETTER_COUNT)
                length, first, (seconds, micros), dead = pipe.execute()
        # An id begins with the time of the append, by Redis's own clock.
        age = seconds + micros / 1e6 - int(first[0][0].split(b"-")[0]) / 1000 if first else 0
        return Backlog(max(length - pending, 0), pending, max(age, 0), int(dead or 0))


def _entries(reply: Any, deliveries: int = 1) -> list[Entry]:
    return [Entry(entry_id.decode(), fields, deliveries) for entry_id, fields in reply if entry_id]
