"""Which members each starting point gets, and what each learns from."""

import numpy as np

from flowsieve.flows import Matrix, Schema
from flowsieve_training import fusion
from flowsieve_training.eanet.detectors import Sample
from flowsieve_training.eanet.first_level import FirstLevel
from flowsieve_training.eanet.second_level import SecondLevel
from flowsieve_training.ensemble import Ensemble
from flowsieve_training.hidden import hidden_share
from flowsieve_training.holdout import MANY_LABELS, Learning
from flowsieve_training.nearest import Nearest
from flowsieve_training.options import Progress
from flowsieve_training.preprocessing import MinMax, Preprocessor, Views
from flowsieve_training.student import Student
from flowsieve_training.teacher import PseudoLabels, grade, ranks
from flowsieve_training.triplet.scorer import DEFAULT, FLOW_POSITIONS, PUBLISHED, TripletScorer

_FIRST_LEVEL = "Fitting EA-NET's five detectors, 10 folds each"


def fit_ensemble(
    schema: Schema,
    rows: Learning,
    as_published: bool,
    random: np.random.Generator,
    progress: Progress,
) -> Ensemble:
    preprocessor = Preprocessor(schema, rows.values)
    views = preprocessor.views(rows.values)
    sample = Sample(views.logs, views.scaled)
    seed = int(random.integers(2**31))
    if not rows.labelled.any():
        progress(_FIRST_LEVEL, 0.1)
        first = FirstLevel(sample, ~rows.labelled, random)
        if as_published:
            return Ensemble(preprocessor, first, fusion.AS_PUBLISHED_WITHOUT_LABELS)
        progress("Clustering normal traffic", 0.5)
        nearest = Nearest(views.scaled, seed)
        return Ensemble(preprocessor, first, fusion.WITHOUT_LABELS, nearest=nearest)

    student = min_max = None
    if as_published:
        progress("Training the triplet scorer", 0.05)
        min_max = MinMax(views.plain)
        scaled = min_max.apply(views.plain)
        triplet = TripletScorer(
            scaled, 1.0 * rows.labelled, 1.0 * ~rows.labelled, PUBLISHED, random
        )
        suspicion = triplet.towers(scaled) @ FLOW_POSITIONS
        share = hidden_share(suspicion, rows)
        pseudo_labels = PseudoLabels(rows.labelled, ranks(suspicion, rows) > share, share)
    else:
        progress("Learning from the labelled attacks, and looking for more", 0.05)
        pseudo_labels, student = _fit_student(views, rows, seed, random)
        progress("Training the triplet scorer", 0.5)
        attack_weights = np.where(rows.labelled, 10.0, pseudo_labels.attack)
        triplet = TripletScorer(
            views.encoded, attack_weights, 1.0 * pseudo_labels.normal, DEFAULT, random
        )

    progress(_FIRST_LEVEL, 0.6)
    first = FirstLevel(sample, pseudo_labels.normal, random)
    progress("Training EA-NET's autoencoder and second level", 0.75)
    assigned = pseudo_labels.assigned
    second = SecondLevel(
        first.out_of_fold[assigned], views.scaled[assigned], pseudo_labels.attack[assigned], random
    )
    terms = fusion.AS_PUBLISHED if as_published else fusion.with_labels(int(rows.labelled.sum()))
    return Ensemble(
        preprocessor,
        first,
        terms,
        second,
        triplet,
        min_max,
        student,
        hidden_share=pseudo_labels.hidden_share,
    )


def _fit_student(
    views: Views[Matrix], rows: Learning, seed: int, random: np.random.Generator
) -> tuple[PseudoLabels, Student]:
    if rows.labelled.sum() < MANY_LABELS:
        pseudo_labels, grades = grade(views, rows, random)
        return pseudo_labels, Student.imitating(grades, seed)
    pseudo_labels = PseudoLabels(rows.labelled, rows.trusted, 0.0)
    if rows.unlabelled.any():
        pseudo_labels = grade(views, rows, random)[0]
    return pseudo_labels, Student.classifying(views.logs, pseudo_labels, seed)
