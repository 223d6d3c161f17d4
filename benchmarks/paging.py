"""Count pages in a simulated week: `python -m benchmarks.paging DATA_FOLDER`.

Each real row is scored once, by the product's bank at the calibrated threshold. The week's flows
point at those rows, and go through the product's own engine from there on. The live threshold and
suppressions are left out.
A page is an incident that becomes severe, and it is closed an hour later.
"""

import argparse
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.detection import datasets
from benchmarks.detection.datasets import BENIGN, LABEL
from benchmarks.detection.runs import read_split
from benchmarks.first_labels import as_flows, verdict_on
from benchmarks.office import MONDAY, Office
from benchmarks.replay import Replay
from flowsieve.feedback.bank import Bank
from flowsieve.flows import Flows, Schema, labels
from flowsieve.flows.table import START as STARTED
from flowsieve.history.totals import WINDOW_SECONDS
from flowsieve.incidents.incident import Incident
from flowsieve.model.model import Model
from flowsieve.scored import CLOSE_MATCH
from flowsieve.sources.formats.files import read_flows
from flowsieve.sources.registry import flow_table
from flowsieve.sources.source import Decoded

HOSTS, RATE = 300, 0.001
#: The start is cold, and at the busiest time of day.
START = MONDAY + 10 * 3_600
_BATCH_SECONDS, _FIRST_BATCH_SECONDS = 300, 10
#: A meter writes a flow when it ends.
ENDED = pl.col("time") + pl.col("duration").fill_null(0)
_ANSWER_SECONDS = 3_600
# Each hour is still judged by itself. It is only cheaper to run several checkpoints at once.
_CHECK_SECONDS = 12 * 3_600
_UDP_PORTS = [53, 123, 137, 138, 1900, 5353, 5355]


@dataclass(frozen=True)
class Scenario:
    labels: int
    days: float = 7
    #: Days after the start from which five times as many benign flows are flagged.
    drift_from: float = np.inf
    attacks: bool = True
    #: Whether five flows of every family have been confirmed as attacks.
    confirmed: bool = False
    #: Flows arrive up to this many seconds late, and so out of order.
    lateness: int = 0
    #: Whether every host has servers of its own, so that no other client explains its alerts.
    private: bool = False
    volume: float = 1
    dataset: str = "ids2017-corrected"


SCENARIOS = {
    "60 labels": Scenario(60),
    "60 labels, drift": Scenario(60, drift_from=2),
    "no labels": Scenario(0),
    "no labels, drift": Scenario(0, drift_from=2),
    "verdicts": Scenario(60, confirmed=True),
    "cold drift": Scenario(60, 2, drift_from=0, attacks=False),
    "private servers": Scenario(60, 3, drift_from=0, attacks=False, private=True),
    "late flows": Scenario(60, 2, lateness=1_800, attacks=False),
    "quiet network": Scenario(60, volume=0.002, attacks=False),
    "legacy meter": Scenario(60, 2, attacks=False, dataset="ids2017"),
}


@dataclass
class Pager:
    """Takes scored flows through the engine, and counts pages."""

    replay: Replay = field(default_factory=Replay)
    paged: set[str] = field(default_factory=set)
    false_pages: list[str] = field(default_factory=list)
    #: When each severe incident will be closed. One left open would swallow later pages.
    answering: list[tuple[float, str]] = field(default_factory=list)
    #: The latest flows, with their true families.
    latest: deque[pl.DataFrame] = field(default_factory=lambda: deque(maxlen=200))
    flows: int = 0
    flagged: int = 0
    engine_seconds: float = 0
    checked_at: float = START

    def take(self, flows: pl.DataFrame, now: float) -> None:
        self.flows += flows.height
        self.flagged += (flows["flagged"] & flows["family"].is_null()).sum()
        while self.answering and self.answering[0][0] <= now:
            self.replay.engine.incidents.set_state(self.answering.pop(0)[1], "closed")
        if flows.is_empty():
            return
        self.latest.append(
            flows.select("time", "src_ip", "dst_ip", "dst_port", "flagged", "family")
        )
        start = time.process_time()
        changes = self.replay.take(flows, now)
        if now - self.checked_at >= _CHECK_SECONDS:
            self.checked_at = now
            self.replay.roll_up()
            changes += self.replay.check(now)
        self.engine_seconds += time.process_time() - start
        for incident in (one.incident for one in changes if one.is_news):
            if incident.severity == "high":
                self.answering.append((now + _ANSWER_SECONDS, incident.id))
                if (family := cause(incident, pl.concat(self.latest))) is not None:
                    self.paged.add(family)
                    continue
                why = next(iter(incident.findings.values())).text
                self.false_pages.append(f"day {(now - START) / 86_400:.2f}: {why}")


def cause(incident: Incident, flows: pl.DataFrame) -> str | None:
    """The true family of most of the flows between its main parties. None is benign."""
    own = flows.filter(
        pl.col("time").is_between(incident.first_seen - 1, incident.last_seen + 1),
        pl.col("src_ip").is_in(list(incident.sources.top)),
        pl.col("dst_ip").is_in(list(incident.targets.top)),
        pl.col("dst_port").is_in(list(map(int, incident.ports.top))),
        pl.col("flagged") | (incident.kind != "anomaly"),
    )
    return next((family for family, _ in Counter(own["family"]).most_common(1)), None)


@cache
def trained(folder: Path, seed: int, labelled: int) -> tuple[Model, Flows]:
    """A model, and benign rows that it has not seen."""
    from flowsieve_training.options import Options
    from flowsieve_training.training import train

    split = datasets.few_labels(datasets.load(folder), seed, labelled, 0.1 if labelled else 0)
    model = Model(train(read_split(split, seed=seed)[0], Options(RATE, seed)))
    return model, as_flows(split.test[split.test[LABEL] == BENIGN], model.schema)


def as_table(flows: Flows, schema: Schema) -> pl.DataFrame:
    """The flow table, with times in seconds."""
    table = flow_table(Decoded(schema.source, schema.meter, schema, flows))
    return table.with_columns(time=STARTED).drop("start")


def scored(bank: Bank, flows: Flows) -> pl.DataFrame:
    """The scored flow table, with each flow's true family."""
    result = bank.score(flows.values)
    threshold, matches = bank.model.calibration.threshold, result.matches
    names = pl.Series([*(verdict.name for verdict in bank.attacks), ""])
    return as_table(flows, bank.model.schema).with_columns(
        score=result.scores,
        threshold=threshold,
        flagged=result.scores >= threshold,
        name=names.gather(matches.verdicts) if matches else pl.lit(""),
        close_match=matches.similarities >= CLOSE_MATCH if matches else False,
        family=pl.lit(None, pl.String) if flows.labels is None else flows.labels,
    )


def read_attacks(folder: Path, model: Model) -> Flows:
    """Every attack row as it was published: a scan's flows are mostly repeats."""
    files = datasets.files(folder)
    flows = Flows.concat([one for path in files for one in read_flows(path, model.schema, True)])
    return flows.take((flows.labels != labels.BENIGN).arg_true().to_numpy().astype(np.intp))


def scheduled(attacks: pl.DataFrame, days: float, random: np.random.Generator) -> pl.DataFrame:
    """The families one by one, each with its own pace, so that none pages for another."""
    families = random.permutation(attacks["family"].unique().sort().to_numpy())
    turn = days * 86_400 / (len(families) + 1)
    starts = {name: START + turn * (n + random.random() / 4) for n, name in enumerate(families)}
    since = pl.col("time") - pl.col("time").min().over("family")
    return attacks.with_columns(time=since + pl.col("family").replace_strict(starts)).sort("time")


def with_endpoints(rows: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Make up what the legacy rows lack. A row to a client's port is a server's teardown."""
    port, reverse = pl.col("dst_port"), pl.col("dst_port") >= 32_768
    servers = pl.Series((1_500 ** random.random(rows.height)).astype(int))
    server = pl.when(port.is_in([80, 443]) | reverse).then(servers).otherwise(0)
    return rows.with_columns(
        dst_ip=pl.format("203.0.{}.{}", server // 250, server % 250),
        src_port=pl.when(reverse)
        .then(random.choice([80, 443, 8080], rows.height))
        .otherwise(50_000),
        protocol=pl.when(port.is_in(_UDP_PORTS)).then(17).otherwise(6),
        reverse=reverse,
    )


def flag_share(rows: pl.DataFrame, weights: np.ndarray, share: float) -> pl.DataFrame:
    """Flag the highest-scoring rows as well, until they make up at least `share` of the flows."""
    order = np.argsort(-rows["score"].to_numpy(), kind="stable")
    extra = np.zeros(rows.height, bool)
    extra[order[: np.searchsorted(weights[order].cumsum(), share) + 1]] = True
    return rows.with_columns(flagged=pl.col("flagged") | extra)


def benign_slots(
    rows: pl.DataFrame, scenario: Scenario, flows_a_day: int, seed: int
) -> Iterator[tuple[float, pl.DataFrame]]:
    random = np.random.default_rng(seed)
    real = rows["src_ip"].drop_nulls().value_counts(sort=True)["src_ip"].head(12).sort().to_list()
    hosts = pl.Series(real + [f"10.0.{n // 250}.{n % 250}" for n in range(HOSTS - len(real))])
    if not real:
        rows = with_endpoints(rows, random)
    office = Office(rows, HOSTS, int(flows_a_day * scenario.volume), seed)
    usual = flag_share(rows, office.weights, RATE)
    drifted = flag_share(usual, office.weights, 5 * office.weights[usual["flagged"]].sum())
    for start in range(START, START + int(scenario.days * 86_400), WINDOW_SECONDS):
        slot = office.slot(start)
        source = drifted if start >= START + scenario.drift_from * 86_400 else usual
        flows = source[slot.rows].with_columns(src_ip=hosts.gather(slot.hosts), time=slot.times)
        if scenario.private:
            flows = flows.with_columns(dst_ip=pl.concat_str("dst_ip", "src_ip", separator="/"))
        if not real:
            ends = pl.col("src_ip"), pl.col("dst_ip")
            flows = flows.with_columns(
                src_ip=pl.when("reverse").then(ends[1]).otherwise(ends[0]),
                dst_ip=pl.when("reverse").then(ends[0]).otherwise(ends[1]),
            ).drop("reverse")
        yield start, flows


def simulate(data: Path, scenario: Scenario, flows_a_day: int, seed: int) -> Pager:
    folder, random = data / scenario.dataset, np.random.default_rng(seed)
    model, benign = trained(folder, seed, scenario.labels)
    bank, attacks = Bank(model), read_attacks(folder, model)
    if scenario.confirmed:
        families = attacks.labels.to_numpy()
        five = {
            one: random.choice(np.flatnonzero(families == one), 5) for one in np.unique(families)
        }
        bank = Bank(model, [verdict_on(attacks.take(r), model.schema, n) for n, r in five.items()])
    replayed = scheduled(scored(bank, attacks), scenario.days, random) if scenario.attacks else None
    return replay(scored(bank, benign), replayed, scenario, flows_a_day, seed)


def replay(
    rows: pl.DataFrame,
    attacks: pl.DataFrame | None,
    scenario: Scenario,
    flows_a_day: int,
    seed: int,
) -> Pager:
    pager, random = Pager(), np.random.default_rng(seed)
    waiting = None if attacks is None else attacks.with_columns(arrives=ENDED)
    for start, flows in benign_slots(rows, scenario, flows_a_day, seed):
        late = random.random(flows.height) * scenario.lateness
        flows = flows.with_columns(arrives=ENDED + late)
        flows = pl.concat([flows, *([] if waiting is None else [waiting])], how="diagonal_relaxed")
        due = flows["arrives"] < start + WINDOW_SECONDS
        flows, waiting = flows.filter(due).sort("arrives"), flows.filter(~due)
        # When nothing is known yet, a large batch would show the rules too much at once.
        fresh = start in (START, START + scenario.drift_from * 86_400)
        step = _FIRST_BATCH_SECONDS if fresh else _BATCH_SECONDS
        edges = np.arange(start, start + WINDOW_SECONDS + 1, step)
        cuts = np.searchsorted(flows["arrives"].to_numpy(), edges)
        for now, low, high in zip(edges[1:], cuts, cuts[1:], strict=False):
            pager.take(flows[low:high], float(now))
    return pager


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds ids2017-corrected/ and ids2017/")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--flows-a-day", type=int, default=7_000_000)
    given = parser.parse_args()
    for seed in given.seeds:
        for name in given.scenarios:
            scenario = SCENARIOS[name]
            report(
                f"{name}, seed {seed}",
                scenario,
                simulate(given.data, scenario, given.flows_a_day, seed),
            )


def report(name: str, scenario: Scenario, pager: Pager) -> None:
    print(
        f"{name}: {pager.flows:,} flows in {scenario.days:g} days, "
        f"{pager.flagged:,} benign ones flagged; false pages: {len(pager.false_pages)}; "
        f"the engine took {1e6 * pager.engine_seconds / pager.flows:.2f} µs a flow"
    )
    if scenario.attacks:
        print(f"  {len(pager.paged)} families paged: {', '.join(sorted(pager.paged))}")
    print(*(f"  {page}" for page in pager.false_pages[:10]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
