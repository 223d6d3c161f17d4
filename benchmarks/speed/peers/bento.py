"""BentoML serving Flowsieve's graph, with named fields."""

import bentoml
from graph import flow_model, scorer, values_of

Flow = flow_model()


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Scorer:
    def __init__(self) -> None:
        self._score = scorer()

    @bentoml.api
    def score(self, flows: list[Flow]) -> list[float]:
        return self._score([values_of(flow) for flow in flows]).tolist()
