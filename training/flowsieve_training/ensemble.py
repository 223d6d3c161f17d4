"""The trained members, and the one graph that holds them all."""

from dataclasses import dataclass

import numpy as np

from flowsieve.flows import Matrix
from flowsieve_training.eanet.detectors import Sample
from flowsieve_training.eanet.first_level import FirstLevel
from flowsieve_training.eanet.second_level import SecondLevel
from flowsieve_training.fusion import Fusion, export_fusion, fuse
from flowsieve_training.graph import Graph
from flowsieve_training.nearest import Nearest
from flowsieve_training.preprocessing import MinMax, Preprocessor, Views
from flowsieve_training.student import Student
from flowsieve_training.triplet.scorer import FLOW_POSITIONS, TripletScorer


@dataclass
class Ensemble:
    preprocessor: Preprocessor
    first_level: FirstLevel
    fusion: Fusion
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
        members = self.members_but_triplet(views)
        outputs = {_output_name(name): output for name, output in members.items()}
        if self.triplet:
            outputs["towers"] = self.triplet.towers(self.triplet_input(views))
            members["triplet"] = outputs["towers"] @ FLOW_POSITIONS
        return {"fused": fuse(self.fusion, members), "encoded": views.encoded, **outputs}

    def members_but_triplet(self, views: Views[Matrix]) -> dict[str, Matrix]:
        detected = self.first_level.outputs(Sample(views.logs, views.scaled))
        members = {"novelty" if self.second_level else "eanet": detected.mean(axis=1)}
        if self.second_level:
            members["eanet"] = self.second_level.logits(detected, views.scaled)
        if self.student:
            members["trees"] = self.student.predict(views.logs).astype(np.float32)
        if self.nearest:
            members["nearest"] = self.nearest.score(views.scaled).astype(np.float32)
        return members

    def export(self) -> bytes:
        graph = Graph(self.preprocessor.width)
        views = self.preprocessor.export(graph)
        detected = self.first_level.export(graph, views)
        novelty = graph.op("ReduceMean", detected, axes=[1])
        members = {"novelty" if self.second_level else "eanet": novelty}
        if self.second_level:
            members["eanet"] = self.second_level.export(graph, detected, views.scaled)
        if self.student:
            members["trees"] = self.student.export(graph, views.plain)
        if self.nearest:
            members["nearest"] = self.nearest.export(graph, views.scaled)
        outputs: dict[str, tuple[str, int | None]] = {
            _output_name(name): (value, None) for name, value in members.items()
        }
        outputs["encoded"] = views.encoded, self.preprocessor.encoded_width
        if self.triplet:
            rows = self.min_max.export(graph, views.plain) if self.min_max else views.encoded
            towers = self.triplet.export(graph, rows)
            outputs["towers"] = towers, 3
            # Without the references' constant, so that a change to the bank moves no score.
            members["triplet"] = graph.op("MatMul", towers, FLOW_POSITIONS[:, None])
        return graph.finish(
            {"fused": (export_fusion(graph, self.fusion, members), None), **outputs}
        )


def _output_name(member: str) -> str:
    return member if member == "eanet" else f"member_{member}"
