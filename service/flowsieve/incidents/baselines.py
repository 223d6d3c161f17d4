"""How busy each host and service usually gets, and how that is kept across a restart."""

from collections import OrderedDict

import msgspec

MAX_BASELINES = 20_000
#: A peak counts for half as much after this many slots, which make a week.
_HALF_LIFE = 672
#: Slots whose counts may still change, because meters deliver late.
_OPEN_SLOTS = 10


class Baseline(msgspec.Struct, array_like=True, gc=False):
    """One subject's busiest recent slot."""

    peak: float = 0.0
    peak_slot: int = 0
    #: What each of the latest slots will count for.
    latest: dict[int, float] = {}

    def usual(self, slot: int) -> float:
        # The slot before is left out, because it may hold the start of the same attack.
        earlier = (_faded(count, slot - at) for at, count in self.latest.items() if at < slot - 1)
        return max([_faded(self.peak, slot - self.peak_slot), *earlier])

    def learn(self, slot: int, count: float) -> None:
        self.latest[slot] = count
        if len(self.latest) > _OPEN_SLOTS:
            oldest = next(iter(self.latest))
            if (count := self.latest.pop(oldest)) > _faded(self.peak, oldest - self.peak_slot):
                self.peak, self.peak_slot = count, oldest


def _faded(count: float, slots: int) -> float:
    return float(count * 0.5 ** (abs(slots) / _HALF_LIFE))


class _Saved(msgspec.Struct):
    since: float | None = None
    #: Left packed, since most pass through a merge untouched.
    baselines: dict[int, msgspec.Raw] = {}
    keying: str = ""


_decode_saved = msgspec.msgpack.Decoder(_Saved).decode
_decode_baseline = msgspec.msgpack.Decoder(Baseline).decode


class Baselines:
    """The baselines of the subjects that were most recently busy.

    Subjects are hashes. `keying` says how they were made, and baselines saved under another
    are not used: they would belong to no one, and every busy host would page.
    """

    def __init__(self, keying: str) -> None:
        self._keying = keying
        self._known: OrderedDict[int, Baseline] = OrderedDict()
        #: When the watching began.
        self.since: float | None = None

    def of(self, subject: int) -> Baseline:
        if subject in self._known:
            self._known.move_to_end(subject)
        else:
            self._known[subject] = Baseline()
            if len(self._known) > MAX_BASELINES:
                self._known.popitem(last=False)
        return self._known[subject]

    def save(self) -> bytes:
        encode = msgspec.msgpack.encode
        packed = {subject: msgspec.Raw(encode(one)) for subject, one in self._known.items()}
        return encode(_Saved(self.since, packed, self._keying))

    def restore(self, saved: bytes) -> None:
        if (state := _decode_saved(saved)).keying == self._keying:
            self.since = state.since
            self._known = OrderedDict(
                (subject, _decode_baseline(one)) for subject, one in state.baselines.items()
            )


def merge_saved(stored: bytes | None, own: bytes) -> bytes:
    """Processes each see a part of the traffic, so each subject keeps its busier baseline."""
    ours = _decode_saved(own)
    if stored is None or (theirs := _decode_saved(stored)).keying != ours.keying:
        return own
    merged = theirs.baselines
    for subject, packed in ours.baselines.items():
        other = merged.get(subject)
        if other is None or (other != packed and not _is_busier(other, packed)):
            merged.pop(subject, None)
            merged[subject] = packed
    since = min((one.since for one in (ours, theirs) if one.since is not None), default=None)
    newest = dict(list(merged.items())[-MAX_BASELINES:])
    return msgspec.msgpack.encode(_Saved(since, newest, ours.keying))


def _is_busier(packed: msgspec.Raw, than: msgspec.Raw) -> bool:
    one, other = _decode_baseline(packed), _decode_baseline(than)
    after = max([*one.latest, *other.latest], default=0) + 2
    return one.usual(after) > other.usual(after)
