"""Count what the rules ask for, exactly, in the cells that the screens say are due."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import reduce
from operator import xor

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.detections import RULES
from flowsieve.detections.rule import Rule
from flowsieve.history.database import Database
from flowsieve.history.prevalence import SORTS
from flowsieve.history.totals import KEYS, SLOTS_IN_DAY
from flowsieve.history.windows import Windows

#: By rule and slot.
Cells = Mapping[str, Mapping[int, NDArray[np.intp]]]

_SUBJECTS = list(dict.fromkeys(rule.subject for rule in RULES.values()))
_COUNTED = {f"in_{key}": pl.sql_expr(rule.flows) for key, rule in RULES.items()}
# More than any window has.
_CELLS: int = 2**24


def _hash(columns: tuple[str, ...], first_seed: int = 0) -> pl.Expr:
    # Each column by itself is several times faster than a struct of them.
    seeded = enumerate(columns, first_seed)
    return reduce(xor, (pl.col(name).hash(seed) * (2 * seed + 1) for seed, name in seeded))


def _subject(subject: tuple[str, ...]) -> pl.Expr:
    """A hash whose low bits, which choose its cell, leave out what is seldom different."""
    return _hash(subject) ^ (_hash(("site", "suppressed"), len(subject)) * _CELLS)


def _name(subject: tuple[str, ...]) -> str:
    return f"subject_{_SUBJECTS.index(subject)}"


def to_screen(windows: Windows, after: Mapping[int, int]) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each slot's rows past a position, with their `site` and what `subjects_of` needs."""
    hashes = {_name(subject): _subject(subject) for subject in _SUBJECTS}
    for rows in windows.scan(
        after, lambda rows: rows.select("slot", "site", "flows", **hashes, **_COUNTED)
    ):
        for (slot,), some in rows.partition_by("slot", as_dict=True).items():
            yield slot, some


def subjects_of(rows: pl.DataFrame, key: str) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """The hashes and flows of the rows from `to_screen` that one rule counts."""
    # As series, since a frame's filter plans a query, and a day has a thousand of these.
    counted, hashes = rows[f"in_{key}"], rows[_name(RULES[key].subject)]
    return hashes.filter(counted).to_numpy(), rows["flows"].filter(counted).to_numpy()


def gather(
    windows: Windows,
    due: Cells,
    masks: Mapping[int, int],
    rare: Collection[str],
    hosts: pl.DataFrame,
) -> None:
    """Read the due cells' rows in one pass. `hosts` are the prevalence's rows.

    The `rare` rules count so few rows that it is quicker to take them all, and then choose.
    """
    slot, database = pl.col("slot"), windows.database
    mask = pl.lit(max(masks.values()), pl.UInt64)
    if len({*masks.values()}) > 1:
        mask = slot.replace_strict(masks, default=0, return_dtype=pl.UInt64)

    def among(subject: tuple[str, ...], keys: Iterable[str]) -> pl.Expr:
        cells = [one * _CELLS + some for key in keys for one, some in due[key].items()]
        cell = slot.cast(pl.Int64) * _CELLS + (_hash(subject) & mask).cast(pl.Int64)
        return cell.is_in(pl.Series(np.concatenate(cells)).implode())

    # Only one test of each shape of subject is put to every row.
    shapes: dict[tuple[str, ...], list[str]] = {}
    for key in due.keys() - rare:
        shapes.setdefault(RULES[key].subject, []).append(key)
    wanted = pl.any_horizontal(
        *(_COUNTED[f"in_{key}"] for key in rare),
        *(
            among(shape, keys) & pl.any_horizontal(_COUNTED[f"in_{key}"] for key in keys)
            for shape, keys in shapes.items()
        ),
    )
    own = {f"due_{key}": _COUNTED[f"in_{key}"] & among(RULES[key].subject, [key]) for key in due}
    hashes = {_name(shape): _subject(shape) for shape in {RULES[key].subject for key in due}}

    def query(rows: pl.LazyFrame) -> pl.LazyFrame:
        found = rows.filter(wanted).select(*KEYS, "flows", "threshold").collect().lazy()
        return found.with_columns(**own, **hashes).filter(pl.any_horizontal(*own))

    windows.load("gathered", windows.starts(masks), query)
    database.register("hosts", hosts)
    day, today = f"slot // {SLOTS_IN_DAY}", f"hosts.slot // {SLOTS_IN_DAY}"
    sorts = " UNION ".join(
        f"SELECT slot, site, {sort} AS sort FROM gathered WHERE flagged" for sort in SORTS.values()
    )
    database.run(f"""
        CREATE OR REPLACE TEMP TABLE shared AS
        SELECT sorts.slot, site, sort,
            count(DISTINCT src_ip) FILTER ({today} = sorts.{day}) AS today,
            count(DISTINCT src_ip) FILTER ({today} = sorts.{day} - 1) AS yesterday
        FROM ({sorts}) sorts JOIN hosts USING (site, sort)
        WHERE hosts.slot <= sorts.slot GROUP BY ALL;

        CREATE OR REPLACE TEMP TABLE gathered_flagged AS
        SELECT g.*, coalesce(a.today, 0) AS clients, coalesce(a.yesterday, 0) AS clients_before,
            greatest(a.today, a.yesterday, b.today, b.yesterday, 0) AS prevalence
        FROM (FROM gathered WHERE flagged) g
        LEFT JOIN shared a ON a.slot = g.slot AND a.site = g.site AND a.sort = {SORTS["server"]}
        LEFT JOIN shared b ON b.slot = g.slot AND b.site = g.site AND b.sort = {SORTS["size"]};

        CREATE OR REPLACE TEMP VIEW gathered_rows AS FROM gathered_flagged UNION ALL
        SELECT *, 0, 0, 0 FROM gathered WHERE NOT flagged""")


def count(database: Database, key: str, busy_from: int) -> pl.DataFrame:
    """The busy subjects in a rule's due cells, earliest slot first."""
    rule = RULES[key]
    keys = ", ".join(("slot", "site", "suppressed", *rule.subject))
    counts = f"""
        SELECT {keys}, sum(flows)::BIGINT AS flows, max(threshold) AS threshold,
            any_value({_name(rule.subject)}) AS hash,
            sum(flows * flagged::INT)::BIGINT AS flagged, max(prevalence) AS prevalence,
            max(clients) AS clients, max(clients_before) AS clients_before,
            sum(flows) FILTER ({rule.provided}) AS count
        FROM counted GROUP BY ALL HAVING sum(flows) >= {busy_from}"""
    if rule.distinct is not None:
        counts = f"""
            SELECT * FROM (SELECT * EXCLUDE (count) FROM ({counts})) LEFT JOIN (
                SELECT {keys}, count(*) AS count FROM ({_members(rule, keys)}) GROUP BY ALL
            ) USING ({keys})"""
    return database.frame(f"""
        WITH counted AS NOT MATERIALIZED (FROM gathered_rows WHERE due_{key})
        SELECT * REPLACE (coalesce(count, 0)::BIGINT AS count),
            concat_ws(chr(31), '{key}', {keys.removeprefix("slot, ")}) AS subject
        FROM ({counts})""").sort("slot")


def _members(rule: Rule, keys: str) -> str:
    members = f"SELECT DISTINCT {keys}, {rule.distinct} FROM counted WHERE {rule.provided}"
    if rule.alike > 1:
        members += f" GROUP BY {keys}, {rule.distinct}, size HAVING sum(flows) >= {rule.alike}"
    return members
