"""Count what the rules ask for, exactly, in the cells that the screens say are due."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.detections import RULES
from flowsieve.detections.rule import Rule
from flowsieve.history.database import Database
from flowsieve.history.prevalence import SORTS
from flowsieve.history.totals import KEYS, SLOTS_IN_DAY

#: By rule and slot.
Cells = Mapping[str, Mapping[int, NDArray[np.intp]]]

_SUBJECTS = list(dict.fromkeys(rule.subject for rule in RULES.values()))
_CELL_BITS = 24


def _hash(subject: tuple[str, ...]) -> str:
    return f"hash(site, suppressed, {', '.join(subject)})"


def _cell(subject: tuple[str, ...]) -> str:
    return f"(slot::BIGINT << {_CELL_BITS}) + ({_hash(subject)} & mask)::BIGINT"


def to_screen(database: Database, rows: str) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each slot's rows, with their `site` and what `subjects_of` needs."""
    hashes = (f"{_hash(subject)} AS h{place}" for place, subject in enumerate(_SUBJECTS))
    counted = (f"({rule.flows}) AS in_{key}" for key, rule in RULES.items())
    frame = database.frame(f"SELECT slot, site, flows, {', '.join((*hashes, *counted))} {rows}")
    for (slot,), some in frame.partition_by("slot", as_dict=True).items():
        yield slot, some


def subjects_of(rows: pl.DataFrame, key: str) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """The hashes and flows of the rows from `to_screen` that one rule counts."""
    counted, hashes = rows[f"in_{key}"].to_numpy(), rows[f"h{_SUBJECTS.index(RULES[key].subject)}"]
    return hashes.to_numpy()[counted], rows["flows"].to_numpy()[counted]


def gather(database: Database, due: Cells, hosts: pl.DataFrame) -> None:
    """Read the due cells' rows from `totals` in one pass. `hosts` are the prevalence's rows."""
    database.register("hosts", hosts)
    cells = [
        pl.DataFrame({"cell": np.concatenate([(s << _CELL_BITS) + c for s, c in slots.items()])})
        .with_columns(rule=pl.lit(key), subject=_SUBJECTS.index(RULES[key].subject))
        for key, slots in due.items()
    ]  # fmt: skip
    database.register("due", pl.concat(cells, rechunk=True))
    wanted = " OR ".join(
        f"{_cell(subject)} IN (SELECT cell FROM due WHERE subject = {_SUBJECTS.index(subject)})"
        for subject in {RULES[key].subject for key in due}
    )
    day, today = f"slot // {SLOTS_IN_DAY}", f"hosts.slot // {SLOTS_IN_DAY}"
    sorts = " UNION ".join(
        f"SELECT slot, site, {sort} AS sort FROM gathered WHERE flagged" for sort in SORTS.values()
    )
    database.run(f"""
        CREATE OR REPLACE TEMP TABLE gathered AS
        SELECT {", ".join(KEYS)}, flows, threshold, mask FROM totals WHERE {wanted};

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
        WITH counted AS NOT MATERIALIZED (
            FROM gathered_rows WHERE ({rule.flows})
            AND {_cell(rule.subject)} IN (SELECT cell FROM due WHERE rule = '{key}')
        )
        SELECT * REPLACE (coalesce(count, 0)::BIGINT AS count), {_hash(rule.subject)} AS hash,
            concat_ws(chr(31), '{key}', {keys.removeprefix("slot, ")}) AS subject
        FROM ({counts})""").sort("slot")


def _members(rule: Rule, keys: str) -> str:
    members = f"SELECT DISTINCT {keys}, {rule.distinct} FROM counted WHERE {rule.provided}"
    if rule.alike > 1:
        members += f" GROUP BY {keys}, {rule.distinct}, size HAVING sum(flows) >= {rule.alike}"
    return members
