"""MLServer serving Flowsieve's graph, on a JSON tensor."""

from graph import scorer
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Scorer(MLModel):
    async def load(self) -> bool:
        self._score = scorer()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        scores = self._score(NumpyCodec.decode_input(payload.inputs[0]))
        return InferenceResponse(
            model_name=self.name, outputs=[NumpyCodec.encode_output("fused", scores)]
        )
