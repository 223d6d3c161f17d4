"""What `train` learns from: files, a service's sample, verdicts, and the running model."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from flowsieve.cli.remote import fetch_sample, fetch_verdicts
from flowsieve.client import Client, Refused
from flowsieve.feedback.verdicts import load_verdicts
from flowsieve.lifecycle.carryover import Carryover
from flowsieve.lifecycle.labelling import VerdictLabels
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.logs import printable
from flowsieve.model.bundle import Bundle


def gather(
    flows: Sequence[Path],
    attacks: Sequence[Path],
    benign: Sequence[Path],
    verdict_files: Sequence[Path],
    client: Client | None,
    seed: int,
    running: Bundle | None = None,
) -> tuple[Carryover, list[str]]:
    """The training set, and what the user should know about how it was put together."""
    exported = [verdict for path in verdict_files for verdict in load_verdicts(path)]
    stored = [] if client is None else fetch_verdicts(client)
    notes = []
    with tempfile.TemporaryDirectory() as folder:
        if client is not None:
            try:
                flows = [fetch_sample(client, Path(folder)), *flows]
            except Refused as refusal:
                if not flows and not benign:
                    raise
                notes.append(f"The service gave no flows, so only the files were used. {refusal}")
        labels = VerdictLabels([*exported, *stored])
        data = load_training_set(flows, attacks, benign, seed, labels.attacks)
    carryover = Carryover(data, stored, exported)
    if running is not None:
        carryover.take(running)
    return carryover, [printable(note) for note in (*notes, *labels.notes(), *carryover.notes)]
