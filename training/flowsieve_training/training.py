"""From a training set to a bundle."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from flowsieve.errors import FlowsieveError
from flowsieve.flows import Matrix
from flowsieve.lifecycle.training_set import TrainingSet
from flowsieve.model.bundle import Bundle, Manifest
from flowsieve.model.session import Session
from flowsieve_training.calibration import fit_scale
from flowsieve_training.ensemble import Ensemble
from flowsieve_training.fitting import fit_ensemble
from flowsieve_training.holdout import divide
from flowsieve_training.options import Options, Progress
from flowsieve_training.parity import check_parity
from flowsieve_training.summary import FEW_LABELS, Summary

MAX_ATTACKS_KEPT = 1_000
MAX_REFERENCES = 16_000


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    #: The scikit-learn and Keras models that the bundle's graph came from.
    ensemble: Ensemble


def train(
    data: TrainingSet, options: Options | None = None, progress: Progress | None = None
) -> Bundle:
    return fit(data, options, progress).bundle


def fit(
    data: TrainingSet, options: Options | None = None, progress: Progress | None = None
) -> Trained:
    # One thread, because sums split over several round differently from machine to machine.
    with threadpool_limits(1), warnings.catch_warnings():
        # Near-identical flows can leave k-means with fewer clusters than asked, which is harmless.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return _fit(data, options or Options(), progress or (lambda step, done: None))


def _fit(data: TrainingSet, options: Options, progress: Progress) -> Trained:
    random = np.random.default_rng(options.seed)
    learning, held = divide(data, random)
    ensemble = fit_ensemble(data.schema, learning, options.as_published, random, progress)

    progress("Exporting to ONNX and checking the graph", 0.9)
    graph = ensemble.export()
    session = Session(graph)
    export_error = check_parity(ensemble, session, learning.values[:2000])

    progress("Calibrating on held-out flows", 0.95)

    from_trusted = held.trusted_only
    normal, unseen = data.benign.values, held.trusted
    if not from_trusted:
        suspect = _suspicion(ensemble, session, data)
        normal = np.concatenate([normal, data.unlabelled.values[~suspect(data.unlabelled.values)]])
        unseen = np.concatenate([unseen, held.unlabelled[~suspect(held.unlabelled)]])
    if not len(unseen):
        raise FlowsieveError(
            "Every held-out flow looks like the labelled attacks, so no threshold can be set. "
            "Check the labels, or add flows from a known-quiet period with --benign."
        )
    benign = session.run(unseen, ["fused"])[0]
    verified = from_trusted or len(data.attacks) >= FEW_LABELS
    calibration = fit_scale(benign, options.false_alert_rate, verified)

    summary = Summary.of(data, options, ensemble, len(benign), from_trusted, verified, export_error)
    kept = _spread_over_families(data.attack_names, random)
    names = tuple(data.attack_names[row] for row in kept)
    manifest = Manifest(
        data.schema, calibration, names, options.seed, summary.as_json(), summary.notes()
    )
    references = normal[random.permutation(len(normal))[:MAX_REFERENCES]]
    return Trained(Bundle(manifest, graph, data.attacks.values[kept], references), ensemble)


def _suspicion(
    ensemble: Ensemble, session: Session, data: TrainingSet
) -> Callable[[Matrix], NDArray[np.bool_]]:
    """Tells which unlabelled rows to take for attacks.

    Trimming an estimated share is too coarse: 60 labels give it to about a fifth, and an error of
    a fiftieth already doubles the false alerts. The trees leave a gap between the classes instead.
    """
    output = "member_trees" if ensemble.student else "fused"

    def scores(values: Matrix) -> Matrix:
        return session.run(values, [output])[0]

    cut = np.inf
    if ensemble.student:
        # Trees that learnt from very few attacks never get as high as a clear case.
        cut = min(ensemble.student.clear_from, float(scores(data.attacks.values).max()) - 3)
    elif ensemble.hidden_share:
        cut = float(np.quantile(scores(data.unlabelled.values), 1 - 0.8 * ensemble.hidden_share))
    return lambda values: scores(values) > cut


def _spread_over_families(names: list[str], random: np.random.Generator) -> NDArray[np.intp]:
    """Row numbers of the attacks to keep: one from each family in turn, until there are enough."""
    families, turns = np.array(names), np.empty(len(names))
    for family in dict.fromkeys(names):
        rows = families == family
        turns[rows] = random.permutation(int(rows.sum()))
    return np.sort(np.argsort(turns, kind="stable")[:MAX_ATTACKS_KEPT])
