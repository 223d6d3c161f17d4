"""Training from a service: which sources get a model, and what each of them learns from."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from flowsieve.client import Refused
from flowsieve.errors import FlowsieveError, TooFewFlows
from flowsieve.flows import Schema
from flowsieve.flows.options import ReadOptions
from flowsieve.frames import from_log
from flowsieve.inputs import Input, batches
from flowsieve.lifecycle.remote import Remote
from flowsieve.lifecycle.training import TrainingInputs, train_model
from flowsieve.model.bundle import Bundle
from flowsieve.sources.decoder import Decoder
from flowsieve_training.options import Options, Progress


@dataclass(frozen=True)
class Job:
    """One model to train."""

    inputs: TrainingInputs
    #: None where the flows have yet to tell.
    source: str | None = None
    #: The running model's false-alert rate.
    rate: float | None = None
    notes: Sequence[str] = ()


def plan(
    remote: Remote, given: TrainingInputs, only: str | None = None, carry_over: bool = True
) -> list[Job]:
    """A job for each source that has logged flows, or `only` for one, with its share of `given`."""
    given = replace(given, stored=remote.verdicts())

    def job(source: str, inputs: TrainingInputs, *notes: str) -> Job:
        running = remote.model(source)
        rate = running.manifest.calibration.false_alert_rate if running else None
        return Job(replace(inputs, running=running if carry_over else None), source, rate, notes)

    try:
        samples = _samples(remote, only)
    except Refused as refusal:
        if not given.flows and not given.benign:
            raise
        source = only or _source_of([*given.flows, *given.benign][0], Decoder(), given.reading)
        note = f"The service gave no flows, so only the files were used. {refusal}"
        return [job(source, given, note)]
    shares = dict.fromkeys(samples, given)
    if len(samples) > 1 and any((given.flows, given.attacks, given.benign)):
        shares = _shared_out(given, _schemas(samples), list(samples))
    return [
        job(source, replace(share, flows=[samples[source], *share.flows]))
        for source, share in shares.items()
    ]


def _samples(remote: Remote, only: str | None) -> dict[str, pl.DataFrame]:
    sources = remote.logged_sources()
    if not sources:
        remote.sample(None)  # Its refusal says what to do.
        sources = remote.logged_sources()
    if only is not None and only not in sources:
        raise Refused(409, f"It has logged no flows of {only}, only of: {', '.join(sources)}.")
    return {one: from_log(remote.sample(one), one) for one in sources if only in (None, one)}


def _schemas(samples: Mapping[str, pl.DataFrame]) -> dict[str, Schema]:
    schemas = {}
    for source, sample in samples.items():
        with suppress(FlowsieveError):  # Its own training will say what is wrong with it.
            schemas[source] = next(batches(sample, Decoder())).schema
    return schemas


def _shared_out(
    given: TrainingInputs, schemas: Mapping[str, Schema], sources: Sequence[str]
) -> dict[str, TrainingInputs]:
    """Each file goes to the source that the service would take its flows for."""
    decoder = Decoder(schemas)

    def by_source(inputs: Sequence[Input]) -> dict[str, list[Input]]:
        shares: dict[str, list[Input]] = {source: [] for source in sources}
        for one in inputs:
            if (source := _source_of(one, decoder, given.reading)) not in shares:
                raise FlowsieveError(
                    f"{one} holds flows of {source}, and the service has logged only those of: "
                    f"{', '.join(sources)}. Train its model by itself, with --source {source}."
                )
            shares[source].append(one)
        return shares

    flows, attacks, benign = map(by_source, (given.flows, given.attacks, given.benign))
    return {
        source: replace(given, flows=flows[source], attacks=attacks[source], benign=benign[source])
        for source in sources
    }


def _source_of(one: Input, decoder: Decoder, reading: ReadOptions) -> str:
    for decoded in batches(one, decoder, options=reading):
        return decoded.source
    raise FlowsieveError(f"{one} holds no flows.")


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    notes: Sequence[str]


@dataclass(frozen=True)
class Outcome:
    models: list[Trained]
    #: Why sources got no model: for want of flows, which is no fault, and for any other reason.
    skipped: list[str]
    failed: list[str]


def train_each(
    jobs: Sequence[Job], options: Options, keep_rates: bool, progress: Progress
) -> Outcome:
    """One source's trouble does not cost the others their models. It raises if none is made."""
    models: dict[str, Trained] = {}
    skipped, failed = list[str](), list[str]()
    for job in jobs:
        own, notes, prefix = options, list(job.notes), f"{job.source}: " if len(jobs) > 1 else ""
        if keep_rates and job.rate is not None:
            own = replace(options, false_alert_rate=job.rate)
            notes.append(f"The false-alert rate, {job.rate:g}, is the running model's.")
        try:
            bundle, gathered = train_model(job.inputs, own, partial(_prefixed, progress, prefix))
        except FlowsieveError as error:
            if len(jobs) == 1:
                raise
            reasons = skipped if isinstance(error, TooFewFlows) else failed
            reasons.append(f"No model for {job.source}. {error}")
            continue
        # Flows that were logged before their dialect was known give a model for that dialect too.
        source = bundle.manifest.schema.source
        if source == job.source or source not in models:
            models[source] = Trained(bundle, [*gathered, *notes])
    if not models:
        raise FlowsieveError(" ".join([*skipped, *failed]))
    return Outcome(list(models.values()), skipped, failed)


def _prefixed(progress: Progress, prefix: str, step: str, done: float) -> None:
    progress(prefix + step, done)
