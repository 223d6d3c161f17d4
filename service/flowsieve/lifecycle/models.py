"""The models that this process scores with: at most one for each source."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

import polars as pl

from flowsieve.errors import StoreUnavailable
from flowsieve.feedback.verdicts import Verdict
from flowsieve.flows import Matrix
from flowsieve.lifecycle.installs import Installs
from flowsieve.model.scorer import Scorer
from flowsieve.scored import Decision, Origin, Scored
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.source import Decoded
from flowsieve.store.collection import Collection

LastMeter = Callable[[str], str | None]

log = logging.getLogger(__name__)


class Running:
    """It is replaced whole, so a batch is never read for one model and scored by another."""

    def __init__(self, scorers: Mapping[str, Scorer], last_meter: LastMeter) -> None:
        #: By source. The one that was installed or given last comes last.
        self.scorers = scorers
        schemas = {source: one.model.schema for source, one in reversed(list(scorers.items()))}
        self.decoder = Decoder(schemas, last_meter)

    def scorer(self, source: str | None = None) -> Scorer | None:
        """A source's or, with none named, the latest."""
        return self.scorers.get(source or next(reversed(list(self.scorers)), ""))

    def score(self, decoded: Decoded, origin: Origin) -> Scored:
        errors, records, decision = decoded.flows.errors, decoded.flows.records, None
        if errors:
            decoded = decoded._replace(flows=decoded.flows.accepted())
        if (scorer := self.scorers.get(decoded.source)) is not None:
            bank, threshold = scorer.bank, scorer.threshold
            result = bank.score(decoded.flows.values)
            flagged = result.scores >= threshold
            decision = Decision(bank, threshold, result.scores, flagged, result.matches)
        return Scored(decoded, errors, decision, origin, records)


class Models:
    """`last_meter` gives the meter that a sensor last showed to any process."""

    def __init__(self, installs: Installs, last_meter: LastMeter = lambda sensor: None) -> None:
        self.installs, self._last_meter = installs, last_meter
        self._refitting = threading.Lock()
        scorers = {source: Scorer(model) for source, model in installs.models.items()}
        self.running = Running(scorers, last_meter)

    def refit(self, verdicts: Collection[Verdict]) -> None:
        """Take up the installed models, and give each one's bank the verdicts."""
        with self._refitting:
            scorers = {}
            for source, model in self.installs.models.items():
                scorer = self.running.scorers.get(source)
                if scorer is None or scorer.model is not model:
                    scorer = Scorer(model)
                    with suppress(StoreUnavailable):
                        scorer.follow(self.installs.store)
                    log.info("Now scoring source %s with model %s.", source, model.id)
                # Read under the lock, or a slower thread could put an older bank back.
                scorer.teach(verdicts.entries)
                scorers[source] = scorer
            if list(scorers.items()) != list(self.running.scorers.items()):
                self.running = Running(scorers, self._last_meter)

    def observe(self, batch: Scored, values: Matrix, flows: pl.DataFrame) -> None:
        """Show scored flows to their model's live threshold, if that model is still running."""
        scorer = self.running.scorers.get(batch.decoded.source)
        if scorer and batch.decision and batch.decision.bank.model is scorer.model:
            hosts = flows["src_ip"].hash().to_numpy() * flows["src_ip"].is_not_null().to_numpy()
            scorer.observe(values, flows["score"].to_numpy(), hosts)

    def follow(self) -> None:
        for scorer in self.running.scorers.values():
            scorer.follow(self.installs.store)

    def publish(self, now: float) -> None:
        for scorer in self.running.scorers.values():
            scorer.publish(self.installs.store, now)
