"""From the windows' alerts and flagged flows to the stored incidents."""

from collections.abc import Collection

from msgspec.structs import replace

from flowsieve.detections import RULES
from flowsieve.detections.detector import ALERTS
from flowsieve.history.history import History
from flowsieve.history.windows import MAX_WINDOWS, ByWindow
from flowsieve.incidents.grouping import Change
from flowsieve.incidents.parts import Claims, Spread, find_spreads, sort_flows
from flowsieve.incidents.repository import IncidentRepository
from flowsieve.store import Store, Transaction

_SPREADS = ByWindow("window-spreads", list[Spread])
# A window this large is sorted again for its neighbour's sake only this often.
_LARGE_ROWS, _LARGE_SECONDS = 1_000_000, 20


class Grouper:
    def __init__(self, store: Store, history: History, incidents: IncidentRepository) -> None:
        self._store, self._incidents = store, incidents
        self._windows, self._kept = history.windows, history.kept
        #: For each slot: a hash of what it was last sorted from, and when that was.
        self._sorted: dict[int, tuple[int, float]] = {}
        self._put_off: set[int] = set()

    def group(self, slots: Collection[int], judged: int, now: float) -> list[Change]:
        """Sort these windows, and each of their neighbours that they now make a difference to."""
        around = {slot + step for slot in slots for step in (-1, 1)} | self._put_off
        held = self._windows.open({*slots, *around}, judged)
        if not held:
            return []
        spreads = self._spreads(slots, held)
        claims = self._claims(held, spreads)
        inputs = {slot: self._inputs(slot, claim) for slot, claim in claims.items()}
        changed = {slot for slot in claims if self._sorted.get(slot, (0,))[0] != inputs[slot]}
        self._put_off = {slot for slot in changed - {*slots} if self._can_wait(slot, now)}
        if not (due := changed - self._put_off):
            return []
        alerts = [one for slot in due for one in (*claims[slot].own, *claims[slot].neighbours)]
        drawing = [one for one in alerts if RULES[one.rule].scope is not None]
        sources = [one.src_ip for one in drawing if one.src_ip is not None]
        servers = [(a.dst_ip or "", a.dst_port or 0) for a in drawing if a.src_ip is None]
        self._kept.select(due, sources, servers)
        windows = sort_flows(self._windows.database, {slot: claims[slot] for slot in due})

        def note(transaction: Transaction) -> None:
            self._windows.claim(transaction, windows, now)
            _SPREADS.write(transaction, spreads, now)

        starts = self._windows.starts(windows)
        changes = self._incidents.join(windows, starts, now, note)
        if len(self._sorted) > MAX_WINDOWS:
            self._sorted.clear()
        self._sorted |= {slot: (inputs[slot], now) for slot in due}
        return changes

    def _spreads(self, slots: Collection[int], held: set[int]) -> dict[int, list[Spread]]:
        pairs = held & {slot - back for slot in slots for back in (0, 1)}
        if not (flagged := {slot for slot in pairs if self._windows.flagged(slot)}):
            return {}
        self._kept.select(flagged)
        return find_spreads(self._windows.database, slots)

    def _claims(self, slots: set[int], fresh: dict[int, list[Spread]]) -> dict[int, Claims]:
        """For those of the slots that have been judged."""
        reading, near = Transaction(self._store), {s + step for s in slots for step in (-1, 0, 1)}
        alerts, spreads = ALERTS.read(reading, near), _SPREADS.read(reading, near) | fresh
        return {
            slot: Claims(
                alerts[slot],
                [
                    alert
                    for beside in (slot - 1, slot + 1)
                    for alert in alerts.get(beside, ())
                    if RULES[alert.rule].scope is not None
                ],
                {one for step in (-1, 0, 1) for one in spreads.get(slot + step, ())},
            )
            for slot in slots & alerts.keys()
        }

    def _can_wait(self, slot: int, now: float) -> bool:
        recently = slot in self._sorted and now - self._sorted[slot][1] < _LARGE_SECONDS
        return recently and self._windows.rows(slot) >= _LARGE_ROWS

    def _inputs(self, slot: int, claims: Claims) -> int:
        """A hash of all that a window's parts depend on."""
        beside = {replace(alert, count=0, usual=0) for alert in claims.neighbours}
        # Only an alert can bring unflagged flows into an incident.
        rows = self._windows.rows(slot) if claims.own or beside else 0
        sets = map(frozenset, (claims.own, beside, claims.spreads))
        return hash((self._windows.start(slot), self._windows.flagged(slot), rows, *sets))
