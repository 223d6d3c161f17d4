from flowsieve.store.lease import LEASE_SECONDS, Lease
from flowsieve.store.sqlite import SqliteStore


def test_a_lease_passes_on_when_it_is_released_or_left_unrenewed(tmp_path):
    first, second = (Lease(SqliteStore(tmp_path / "store"), "job", name) for name in "ab")
    # Their clocks are far apart, which must not matter.
    for elapsed in range(10):
        first.renew(elapsed)
        second.renew(1e6 + elapsed)
        assert (first.is_held, second.holder) == (True, "a")
    second.renew(1e6 + 9 + LEASE_SECONDS)
    first.renew(14)
    assert (first.is_held, second.is_held) == (False, True)
    second.release()
    first.renew(15)
    assert (first.is_held, first.term) == (True, 2)
