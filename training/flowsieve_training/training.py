"""From a training set to a bundle."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from flowsieve.flows import Matrix
from flowsieve.flows.dataset import TrainingSet
from flowsieve.scoring.bundle import Bundle, Manifest
from flowsieve.scoring.session import Session
from flowsieve_training.calibration import fit_scale, suspect_from
from flowsieve_training.ensemble import Ensemble, fit_ensemble
from flowsieve_training.holdout import ENOUGH_TRUSTED, divide
from flowsieve_training.options import Options, Progress
from flowsieve_training.parity import check_parity
from flowsieve_training.summary import FEW_LABELS, Summary

MAX_SEED_ATTACKS = 1_000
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
    ensemble = fit_ensemble(data.schema, learning, options, random, progress)

    progress("Exporting to ONNX and checking the graph", 0.9)
    graph = ensemble.export()
    session = Session(graph)
    export_error = check_parity(ensemble, session, learning.values[:2000])

    progress("Calibrating on held-out flows", 0.95)

    def fused(values: Matrix) -> Matrix:
        return session.run(values, ["fused"])[0]

    normal, benign = data.benign.values, fused(held.trusted)
    from_trusted = len(data.benign) >= ENOUGH_TRUSTED or not len(data.unlabelled)
    if not from_trusted:
        unlabelled, unseen = fused(data.unlabelled.values), fused(held.unlabelled)
        cut = suspect_from(unlabelled, ensemble.hidden_share or 0.0)
        normal = np.concatenate([normal, data.unlabelled.values[unlabelled < cut]])
        benign = np.concatenate([benign, unseen[unseen < cut]])
    verified = from_trusted or len(data.attacks) >= FEW_LABELS
    calibration = fit_scale(benign, options.false_alert_rate, verified)

    summary = Summary.of(data, options, ensemble, len(benign), from_trusted, verified, export_error)
    seeds = _spread_over_families(data.attack_names, random)
    names = tuple(data.attack_names[row] for row in seeds)
    manifest = Manifest(
        data.schema, calibration, names, options.seed, summary.as_json(), summary.notes()
    )
    references = normal[random.permutation(len(normal))[:MAX_REFERENCES]]
    return Trained(Bundle(manifest, graph, data.attacks.values[seeds], references), ensemble)


def _spread_over_families(names: list[str], random: np.random.Generator) -> NDArray[np.intp]:
    """Row numbers of the seed attacks: one from each family in turn, until there are enough."""
    families, turns = np.array(names), np.empty(len(names))
    for family in dict.fromkeys(names):
        rows = families == family
        turns[rows] = random.permutation(int(rows.sum()))
    return np.sort(np.argsort(turns, kind="stable")[:MAX_SEED_ATTACKS])
