"""What `train` learns from: files, a service's sample, and verdicts."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from flowsieve.cli.remote import fetch_sample, fetch_verdicts
from flowsieve.client import Client, Refused
from flowsieve.flows.dataset import TrainingSet, load_training_set
from flowsieve.logs import printable
from flowsieve.scoring.labelling import VerdictLabels
from flowsieve.scoring.verdicts import load_verdicts


def gather(
    flows: Sequence[Path],
    attacks: Sequence[Path],
    benign: Sequence[Path],
    verdict_files: Sequence[Path],
    client: Client | None,
    seed: int,
) -> tuple[TrainingSet, list[str]]:
    """The training set, and what the user should know about how it was put together."""
    verdicts = [verdict for path in verdict_files for verdict in load_verdicts(path)]
    notes = []
    with tempfile.TemporaryDirectory() as folder:
        if client is not None:
            verdicts += fetch_verdicts(client)
            try:
                flows = [fetch_sample(client, Path(folder)), *flows]
            except Refused as refusal:
                if not flows and not benign:
                    raise
                notes.append(f"The service gave no flows, so only the files were used. {refusal}")
        labels = VerdictLabels(verdicts)
        data = load_training_set(flows, attacks, benign, seed, labels.attacks)
    return data, [printable(note) for note in (*notes, *labels.notes())]
