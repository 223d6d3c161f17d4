"""Gather training rows from files: trusted benign, unlabelled, and labelled attacks."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import TooLarge, UnreadableFlows, UnreadableTimes
from flowsieve.flows.batch import Flows
from flowsieve.flows.labels import BENIGN, UNNAMED_ATTACK, check_ordinary
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.flows.schema import Matrix, Schema
from flowsieve.flows.times import Times
from flowsieve.inputs import Input, expand, head, read_as
from flowsieve.logs import printable
from flowsieve.sources.formats.files import naming
from flowsieve.sources.registry import infer_schema
from flowsieve.sources.timing import settled, times_of

#: Rows kept of each kind. Longer inputs are sampled evenly as they are read.
MAX_ROWS_KEPT = 200_000
MAX_FAMILIES = 500
_UNLABELLED = ""
# The first rows of the first files, which decide a table's columns and categories.
_HEAD_ROWS = 225_000

log = logging.getLogger(__name__)


@dataclass
class Rows:
    """Rows in the order that they were read."""

    values: Matrix
    #: Seconds since 1970, NaN where the flow has no readable time.
    times: NDArray[np.float64]
    #: How many rows these stand for.
    seen: int

    def __len__(self) -> int:
        return len(self.values)


@dataclass
class TrainingSet:
    schema: Schema
    benign: Rows
    unlabelled: Rows
    attacks: Rows
    #: The family of each row of `attacks`.
    attack_names: list[str]
    #: Columns that are not model inputs, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    #: How many rows were rejected, by reason.
    rejected: Counter[str] = field(default_factory=Counter)


class _Sample:
    """A uniform sample of a stream: the rows that drew the lowest random keys."""

    def __init__(self, width: int) -> None:
        self.seen = 0
        self._values = [np.empty((0, width), np.float32)]
        self._facts = [np.empty((0, 2))]  # key, time
        self._cut = 1.0

    def add(self, values: Matrix, facts: NDArray[np.float64], limit: int) -> None:
        self.seen += len(values)
        kept = facts[:, 0] < self._cut
        self._values.append(values[kept])
        self._facts.append(facts[kept])
        if sum(map(len, self._values)) > 1.5 * limit:
            self.rows(limit)

    def rows(self, limit: int) -> Rows:
        values, facts = np.concatenate(self._values), np.concatenate(self._facts)
        if len(values) > limit:
            self._cut = float(np.partition(facts[:, 0], limit)[limit])
            kept = facts[:, 0] < self._cut
            values, facts = values[kept], facts[kept]
        self._values, self._facts = [values], [facts]
        return Rows(values, facts[:, 1], self.seen)


class Gatherer:
    """Sorts batches of flows by label, in bounded memory."""

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        self._schema = schema
        self._random = np.random.default_rng(seed)
        self._samples = {key: _Sample(len(schema.features)) for key in (_UNLABELLED, BENIGN)}
        self._spellings: dict[str, str] = {}
        self._rejected: Counter[str] = Counter()

    def add(self, batches: Iterable[Flows], default: str = _UNLABELLED) -> None:
        """Take one source's flows. Rows with no label of their own get `default`."""
        for batch in batches:
            self._rejected.update(reason.split(":")[0] for reason in batch.errors.values())
            flows = batch.accepted()
            times = flows.endpoints()["time"].to_numpy()
            facts = np.column_stack([self._random.random(len(flows)), times])
            if flows.labels is None:
                self._add(default, flows.values, facts)
                continue
            labels = flows.labels.fill_null(default)
            folded = labels.str.to_lowercase()
            for first in folded.arg_unique().sort():
                rows = (folded == folded[first]).to_numpy()
                self._add(labels[first], flows.values[rows], facts[rows])

    def _add(self, label: str, values: Matrix, facts: NDArray[np.float64]) -> None:
        key = label.lower()
        self._spellings.setdefault(key, label)
        if key not in self._samples:
            if len(self._samples) - 2 >= MAX_FAMILIES:
                raise TooLarge(
                    f"The label column holds more than {MAX_FAMILIES} different labels. "
                    "It should name the kind of attack, or say benign."
                )
            self._samples[key] = _Sample(len(self._schema.features))
        self._samples[key].add(values, facts, self._limit(key))

    def _limit(self, key: str) -> int:
        # Families share the room equally, so that a flood does not crowd out a rare attack.
        normal = key in (_UNLABELLED, BENIGN)
        return MAX_ROWS_KEPT if normal else MAX_ROWS_KEPT // (len(self._samples) - 2)

    def finish(self, left_out: dict[str, str] | None = None) -> TrainingSet:
        rows = {key: sample.rows(self._limit(key)) for key, sample in self._samples.items()}
        unlabelled, benign = rows.pop(_UNLABELLED), rows.pop(BENIGN)
        if not len(unlabelled) and not len(benign) and self._rejected:
            reason, count = self._rejected.most_common(1)[0]
            raise UnreadableFlows(f"No ordinary flows could be read. In {count:,} rows, {reason}.")
        families = list(rows.values()) or [_Sample(len(self._schema.features)).rows(1)]
        attacks = Rows(
            np.concatenate([family.values for family in families]),
            np.concatenate([family.times for family in families]),
            sum(family.seen for family in families),
        )
        names = [self._spellings[key] for key, family in rows.items() for _ in range(len(family))]
        return TrainingSet(
            self._schema, benign, unlabelled, attacks, names, left_out or {}, self._rejected
        )


def load_training_set(
    flows: Sequence[Input],
    attacks: Sequence[Input] = (),
    benign: Sequence[Input] = (),
    seed: int = 0,
    confirmed: Callable[[Schema], Iterable[Flows]] = lambda schema: (),
    options: ReadOptions = DEFAULT_OPTIONS,
) -> TrainingSet:
    """Read every file. A row's own label wins over the option that named its file.

    `confirmed` gives more labelled flows, once the files have settled the schema.
    """
    sources = [
        *((path, _UNLABELLED) for path in expand(flows, options)),
        *((path, BENIGN) for path in expand(benign, options)),
        *((path, UNNAMED_ATTACK) for path in expand(attacks, options)),
    ]
    rows = _HEAD_ROWS // min(max(len(sources), 3), 16)
    heads = [table for path, _ in sources[:16] for table in head(path, rows, options)]
    if not heads:
        raise UnreadableFlows("There are no flows to train on.")
    schema, left_out = infer_schema(heads)
    del heads
    gatherer = Gatherer(schema, seed)
    for path, default in sources:
        gatherer.add(_checked(path, schema, options, ordinary=default == _UNLABELLED), default)
    gatherer.add(confirmed(schema), UNNAMED_ATTACK)
    return gatherer.finish(left_out)


def _checked(one: Input, schema: Schema, options: ReadOptions, ordinary: bool) -> Iterator[Flows]:
    """Times only order the rows here, so a flow whose time is unreadable is still learnt from."""
    name = one if isinstance(one, Path) else Path("DataFrame")
    if isinstance(one, Path) and schema.meter != "legacy":
        options = settled(one, options)
    labels, untimed, reason = Counter[str | None](), 0, ""
    for flows in read_as(one, schema, True, options):
        try:
            times = times_of(flows, schema.meter, options)
        except UnreadableTimes as error:
            times = Times(np.full(len(flows), np.nan), dict.fromkeys(range(len(flows)), str(error)))
        if times is not None:
            flows.identity["timestamp"] = times.seconds
            unread = [why for row, why in times.errors.items() if row not in flows.errors]
            untimed, reason = untimed + len(unread), reason or next(iter(unread), "")
        if flows.labels is not None:
            labels.update(dict(flows.labels.alias("label").value_counts().iter_rows()))
        yield flows
    if ordinary:
        with naming(name):
            check_ordinary(labels, options.labels)
    if untimed:
        log.warning("%s", printable(f"{name}: {untimed:,} flows are used with no time: {reason}"))
