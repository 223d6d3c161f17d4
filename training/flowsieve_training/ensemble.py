"""The trained members, their fusion, and the one graph that holds them all."""

from dataclasses import dataclass

import numpy as np

from flowsieve.flows import Matrix, Schema
from flowsieve_training.eanet.detectors import Sample
from flowsieve_training.eanet.first_level import FirstLevel
from flowsieve_training.eanet.second_level import SecondLevel
from flowsieve_training.graph import Graph
from flowsieve_training.holdout import Learning
from flowsieve_training.nearest import Nearest
from flowsieve_training.options import Options, Progress
from flowsieve_training.preprocessing import MinMax, Preprocessor, Views
from flowsieve_training.student import MANY_LABELS, Student
from flowsieve_training.teacher import Lesson, hidden_share, ranks, teach
from flowsieve_training.triplet.scorer import DEFAULT, PUBLISHED, TripletScorer

#: Each member's weight in `fused`, by starting point.
_WITH_LABELS = {"member_trees": 1.0, "triplet": 0.2, "eanet": 0.1}
_WITHOUT_LABELS = {"member_nearest": 1.0, "eanet": 1.0}
#: Neither paper says how to join the two, so EA-NET is only reported beside the triplet score.
_AS_PUBLISHED = {"triplet": 1.0}


@dataclass
class Ensemble:
    width: int
    preprocessor: Preprocessor
    first_level: FirstLevel
    weights: dict[str, float]
    second_level: SecondLevel | None = None
    triplet: TripletScorer | None = None
    min_max: MinMax | None = None
    student: Student | None = None
    nearest: Nearest | None = None
    hidden_share: float | None = None

    def triplet_input(self, views: Views[Matrix]) -> Matrix:
        return self.min_max.apply(views.plain) if self.min_max else views.encoded

    def predict(self, values: Matrix) -> dict[str, Matrix]:
        """The graph's outputs, computed by scikit-learn and Keras."""
        views = self.preprocessor.views(values)
        outputs = {"encoded": views.encoded, **self.beside_triplet(views)}
        terms = dict(outputs)
        if self.triplet:
            towers = outputs["towers"] = self.triplet.towers(self.triplet_input(views))
            terms["triplet"] = towers[:, 0] + towers[:, 2]
        fused = np.sum([weight * terms[name] for name, weight in self.weights.items()], axis=0)
        return {"fused": fused, **outputs}

    def beside_triplet(self, views: Views[Matrix]) -> dict[str, Matrix]:
        detected = self.first_level.outputs(Sample(views.logs, views.scaled))
        outputs = {"member_novelty": detected.mean(axis=1)}
        if self.second_level:
            outputs["eanet"] = self.second_level.logits(detected, views.scaled)
        else:
            outputs["eanet"] = outputs.pop("member_novelty")
        if self.student:
            outputs["member_trees"] = self.student.predict(views.logs).astype(np.float32)
        if self.nearest:
            outputs["member_nearest"] = self.nearest.score(views.scaled).astype(np.float32)
        return outputs

    def export(self) -> bytes:
        graph = Graph(self.width)
        views = self.preprocessor.export(graph)
        detected = self.first_level.export(graph, views)
        members = {"member_novelty": graph.op("ReduceMean", detected, axes=[1])}
        if self.second_level:
            members["eanet"] = self.second_level.export(graph, detected, views.scaled)
        else:
            members["eanet"] = members.pop("member_novelty")
        if self.student:
            members["member_trees"] = self.student.export(graph, views.plain)
        if self.nearest:
            members["member_nearest"] = self.nearest.export(graph, views.scaled)
        outputs: dict[str, tuple[str, int | None]] = {
            name: (value, None) for name, value in members.items()
        }
        outputs["encoded"] = views.encoded, self.preprocessor.encoded_width
        weights = [self.weights.get(name, 0.0) for name in members]
        if self.triplet:
            rows = self.min_max.export(graph, views.plain) if self.min_max else views.encoded
            members["towers"] = self.triplet.export(graph, rows)
            outputs["towers"] = members["towers"], 3
            # The flow is last in f(A,A,T) and first in f(T,U,U). The references' constant is left
            # out, so that a change to the bank cannot shift the calibration.
            weights += [self.weights["triplet"], 0.0, self.weights["triplet"]]
        joined = graph.op("Concat", *members.values(), axis=1)
        fused = graph.op("MatMul", joined, np.array(weights)[:, None])
        return graph.finish({"fused": (fused, None), **outputs})


def fit_ensemble(
    schema: Schema,
    rows: Learning,
    options: Options,
    random: np.random.Generator,
    progress: Progress,
) -> Ensemble:
    preprocessor = Preprocessor(schema, rows.values)
    views = preprocessor.views(rows.values)
    sample, width = Sample(views.logs, views.scaled), len(schema.features)
    seed = int(random.integers(2**31))
    if not rows.labelled.any():
        progress("Fitting EA-NET's five detectors, 10 folds each", 0.1)
        first = FirstLevel(sample, ~rows.labelled, random)
        if options.as_published:
            return Ensemble(width, preprocessor, first, {"eanet": 1.0})
        progress("Clustering normal traffic", 0.5)
        nearest = Nearest(views.scaled, seed)
        return Ensemble(width, preprocessor, first, _WITHOUT_LABELS, nearest=nearest)

    student = min_max = None
    if options.as_published:
        progress("Training the triplet scorer", 0.05)
        min_max = MinMax(views.plain)
        scaled = min_max.apply(views.plain)
        triplet = TripletScorer(
            scaled, 1.0 * rows.labelled, 1.0 * ~rows.labelled, PUBLISHED, random
        )
        suspicion = triplet.towers(scaled)[:, [0, 2]].sum(axis=1)
        share = hidden_share(suspicion, rows)
        lesson = Lesson(rows.labelled, ranks(suspicion, rows) > share, share)
    else:
        progress("Learning from the labelled attacks, and looking for more", 0.05)
        lesson, student = _teach_student(views, rows, seed, random)
        progress("Training the triplet scorer", 0.5)
        attack_weights = np.where(rows.labelled, 10.0, lesson.attack)
        triplet = TripletScorer(views.encoded, attack_weights, 1.0 * lesson.normal, DEFAULT, random)
    progress("Fitting EA-NET's five detectors, 10 folds each", 0.6)
    first = FirstLevel(sample, lesson.normal, random)
    progress("Training EA-NET's autoencoder and second level", 0.75)
    taught = lesson.taught
    second = SecondLevel(
        first.out_of_fold[taught], views.scaled[taught], lesson.attack[taught], random
    )
    weights = _AS_PUBLISHED if options.as_published else _WITH_LABELS
    return Ensemble(
        width,
        preprocessor,
        first,
        weights,
        second,
        triplet,
        min_max,
        student,
        None,
        lesson.hidden_share,
    )


def _teach_student(
    views: Views[Matrix], rows: Learning, seed: int, random: np.random.Generator
) -> tuple[Lesson, Student]:
    if rows.labelled.sum() < MANY_LABELS:
        lesson, grades = teach(views, rows, random)
        return lesson, Student.imitating(grades, seed)
    lesson = Lesson(rows.labelled, rows.trusted, 0.0)
    if rows.unlabelled.any():
        lesson = teach(views, rows, random)[0]
    return lesson, Student.classifying(views.logs, lesson, seed)
