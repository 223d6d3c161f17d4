"""The store in Redis: each table is a hash of values and a sorted set of ranks."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from flowsieve.errors import FlowsieveError, StoreUnavailable
from flowsieve.store.protocol import ALL_RANKS, Ranks, Record, Result, Transaction

PREFIX = "flowsieve:"
_TIMEOUT_SECONDS = 2.0
_CONTENTION_SECONDS = 10.0


def connect(url: str, timeout: float = _TIMEOUT_SECONDS) -> Any:
    try:
        return redis.Redis.from_url(
            url,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            # Callers retry whole operations; a repeat hidden in the client could apply one twice.
            retry=Retry(NoBackoff(), 0),
        )
    except ValueError:  # Its message may quote the password.
        raise FlowsieveError(
            "The Redis URL cannot be read. Write it as redis://[user:password@]host:6379/0, "
            "with any special characters in the password percent-encoded."
        ) from None


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        # A failed pipeline quotes the whole command, which may hold flows.
        reason = str(error).rpartition("caused error: ")[2][:200].rstrip(".")
        raise StoreUnavailable(f"Redis cannot be used: {reason}.") from error


class RedisStore:
    def __init__(self, url: str) -> None:
        self._redis = connect(url)

    def read(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        with reporting():
            return list(self._redis.hmget(PREFIX + table, keys)) if keys else []

    def page(
        self,
        table: str,
        ranks: Ranks = ALL_RANKS,
        offset: int = 0,
        limit: int = -1,
        descending: bool = False,
    ) -> list[Record]:
        bounds = (ranks[0], f"({ranks[1]}")
        with reporting():
            ranked = self._redis.zrange(
                _ranks(table),
                *(reversed(bounds) if descending else bounds),
                desc=descending,
                byscore=True,
                withscores=True,
                offset=offset,
                num=limit,
            )
        keys = [key.decode() for key, _ in ranked]
        values = self.read(table, keys)
        return [
            Record(key, value, rank)
            for key, value, (_, rank) in zip(keys, values, ranked, strict=True)
            if value is not None
        ]

    def keys(self, table: str) -> list[str]:
        with reporting():
            return [key.decode() for key in self._redis.hkeys(PREFIX + table)]

    def count(self, table: str, ranks: Ranks = ALL_RANKS) -> int:
        with reporting():
            return int(self._redis.zcount(_ranks(table), ranks[0], f"({ranks[1]}"))

    def transact(self, scope: str, plan: Callable[[Transaction], Result]) -> Result:
        guard = f"{PREFIX}writes:{scope}"
        deadline = time.monotonic() + _CONTENTION_SECONDS
        while time.monotonic() < deadline:
            with reporting(), self._redis.pipeline() as pipe:
                pipe.watch(guard)
                transaction = Transaction(self)
                result = plan(transaction)
                if not any(transaction.changes.values()):
                    return result
                pipe.multi()
                _queue(pipe, transaction)
                pipe.incr(guard)
                try:
                    pipe.execute()
                except redis.WatchError as error:
                    # A lost connection is reported this way too, and its outcome is unknown.
                    if isinstance(error.__context__, redis.ConnectionError | redis.TimeoutError):
                        raise error.__context__ from None
                else:
                    return result
            time.sleep(random.uniform(0, 0.02))
        raise StoreUnavailable("Redis is too busy: other writers kept getting there first.")


def _queue(pipe: Any, transaction: Transaction) -> None:
    for table, changes in transaction.changes.items():
        if gone := [key for key, record in changes.items() if record is None]:
            pipe.hdel(PREFIX + table, *gone)
            pipe.zrem(_ranks(table), *gone)
        if records := [record for record in changes.values() if record is not None]:
            pipe.hset(PREFIX + table, mapping={record.key: record.value for record in records})
            pipe.zadd(_ranks(table), {record.key: record.rank for record in records})


def _ranks(table: str) -> str:
    return f"{PREFIX}{table}:ranks"
