"""One contract for both stores."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from flowsieve.errors import NotFound
from flowsieve.incidents.suppressions import Suppression
from flowsieve.store.collection import Collection
from flowsieve.store.protocol import META, WrongStoreFormat, check_format
from flowsieve.store.redis import RedisStore
from flowsieve.store.sqlite import SqliteStore


@pytest.fixture(params=["sqlite", "redis"])
def connect(request, tmp_path):
    if request.param == "sqlite":
        return lambda: SqliteStore(tmp_path / "store.sqlite")
    url = request.getfixturevalue("redis_server").url
    return lambda: RedisStore(url)


def fill(store, count):
    store.transact("s", lambda d: [d.put("s", f"k{n}", b"%d" % n, n) for n in range(count)])


def keys(records):
    return [record.key for record in records]


def test_what_one_connection_writes_another_reads(connect):
    fill(connect(), 1_200)
    assert connect().read("s", ["k3", "absent", "k0"]) == [b"3", None, b"0"]
    assert None not in connect().read("s", [f"k{n}" for n in range(1_200)])
    assert sorted(connect().keys("s")) == sorted(f"k{n}" for n in range(1_200))
    assert (connect().read("other", ["k3"]), connect().keys("other")) == ([None], [])


def test_pages_follow_rank_and_exclude_the_upper_bound(connect):
    fill(store := connect(), 12)
    assert keys(store.page("s", (8, 11))) == ["k8", "k9", "k10"]
    assert keys(store.page("s", (2, 11), offset=1, limit=2, descending=True)) == ["k9", "k8"]
    assert (store.count("s"), store.count("s", (8, 11))) == (12, 3)


def test_a_failed_plan_changes_nothing(connect):
    def plan(transaction):
        transaction.put("s", "k0", b"new")
        transaction.delete("s", "k1")
        assert (transaction.get("s", "k0"), transaction.get("s", "k1")) == (b"new", None)
        raise NotFound("no")

    fill(store := connect(), 2)
    with pytest.raises(NotFound):
        store.transact("s", plan)
    assert store.read("s", ["k0", "k1"]) == [b"0", b"1"]


def test_concurrent_transactions_lose_no_update(connect):
    def count(store):
        for _ in range(40):
            store.transact("n", lambda d: d.put("n", "n", b"%d" % (int(d.get("n", "n") or 0) + 1)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, [connect() for _ in range(4)]))
    assert connect().read("n", ["n"]) == [b"160"]


def test_trimming_evicts_the_lowest_and_spares_what_was_just_written(connect):
    def plan(transaction):
        transaction.put("s", "k0", b"again", 0)
        transaction.put("s", "new", b"", 99)
        return transaction.trim("s", 4)

    fill(store := connect(), 5)
    assert store.transact("s", plan) == ["k1", "k2"]
    assert keys(store.page("s")) == ["k0", "k3", "k4", "new"]


def test_a_newer_format_is_refused(connect):
    check_format(store := connect())
    check_format(store)
    store.transact(META, lambda transaction: transaction.put(META, "format", b"3"))
    with pytest.raises(WrongStoreFormat, match=r"version 3.*Upgrade"):
        check_format(store)


def test_collections_agree_and_restore_what_was_lost_but_not_what_was_removed(connect):
    store = connect()
    first, second = (Collection(connect(), "rules", Suppression) for _ in range(2))
    rules = [Suppression(name, datetime.now(UTC), "test") for name in "abc"]
    first.add(rules, lambda _: None)
    second.refresh()
    first.remove("a")
    second.refresh()
    assert (second.entries, second.losses) == (tuple(rules[1:]), 0)

    # As if the store had come back from an old snapshot.
    store.transact("rules", lambda d: (d.delete("rules", "c"), d.put(META, "rules", b"old")))
    second.refresh()
    assert (keys(store.page("rules")), second.losses) == (["b", "c"], 1)
    with pytest.raises(NotFound):
        second.remove("a")


@pytest.mark.parametrize("damage", [lambda b: b"not a database" * 99, lambda b: b[: len(b) // 2]])
def test_a_damaged_file_is_refused_with_advice(damage, tmp_path):
    fill(SqliteStore(path := tmp_path / "whole.sqlite"), 2_000)
    sqlite3.connect(path).execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (damaged := tmp_path / "store.sqlite").write_bytes(damage(path.read_bytes()))
    with pytest.raises(WrongStoreFormat, match="backup"):
        SqliteStore(damaged)
