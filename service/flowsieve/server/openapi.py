"""The parts of the OpenAPI description that FastAPI cannot see for itself."""

from typing import Any

import msgspec
import numpy as np

from flowsieve.engine import Engine
from flowsieve.feedback.giving import VerdictRequest
from flowsieve.feedback.verdicts import VerdictFile
from flowsieve.flows.columns import FEATURES
from flowsieve.server.routes.score import MAX_BATCH_ID_CHARS, ScoreReply

_SCHEMAS = "#/components/schemas/{name}"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_TEXT = {"schema": {"type": "string"}}
_ERROR = {
    "description": "Refused. `detail` names the cause and says what to do.",
    "content": {
        "application/json": {
            "schema": {"type": "object", "properties": {"detail": {"type": "string"}}}
        }
    },
}


def _json(kind: type) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _SCHEMAS.format(name=kind.__name__)}}}


def json_body(kind: type) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": _json(kind)}}


def binary_body(media_type: str) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: _BINARY}}}


def complete(description: dict[str, Any], engine: Engine) -> dict[str, Any]:
    """Add /score and the msgspec bodies, with examples that the running model accepts."""
    flow = _example_flow(engine)
    kinds = (ScoreReply, VerdictRequest, VerdictFile)
    components = description.setdefault("components", {})
    components["schemas"] |= msgspec.json.schema_components(kinds, ref_template=_SCHEMAS)[1]
    components["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "basic": {"type": "http", "scheme": "basic"},
    }
    description["security"] = [{"bearer": []}, {"basic": []}, {}]
    paths = description["paths"] = {"/score": {"post": _score(flow)}, **description["paths"]}
    for path in ("/verdicts", "/verdicts/preview"):
        content = paths[path]["post"]["requestBody"]["content"]["application/json"]
        content["example"] = {"verdict": "benign", "name": "Nightly backup", "flows": [flow]}
    for operation in (operation for item in paths.values() for operation in item.values()):
        operation["responses"].pop("422", None)
        operation["responses"] |= {"4XX": _ERROR, "503": _ERROR}
    return description


def _example_flow(engine: Engine) -> dict[str, Any]:
    endpoints = {"src_ip": "192.0.2.10", "dst_ip": "198.51.100.20", "dst_port": 443}
    if (scorer := engine.models.running.scorer()) is None:
        return endpoints | dict.fromkeys(FEATURES, 0)
    model = scorer.model
    rows = model.bundle.references[:100]
    return endpoints | model.schema.named(rows[np.isfinite(rows).all(axis=1).argmax()])


def _score(example: dict[str, Any]) -> dict[str, Any]:
    def parameter(name: str, place: str, text: str, **schema: Any) -> dict[str, Any]:
        return {
            "name": name,
            "in": place,
            "description": text,
            "schema": {"type": "string"} | schema,
        }

    flow = {"type": "object", "description": "Columns by name, in any known spelling."}
    flows = {"anyOf": [flow, {"type": "array", "items": flow}]}
    return {
        "tags": ["scoring"],
        "summary": "Score flows",
        "operationId": "score",
        "description": "A bad value rejects its row inside a 200, and the rest are scored.",
        "parameters": [
            parameter("explain", "query", "Add `details` for each flow.", type="boolean"),
            parameter("sensor", "query", "The sender's name; also the X-Flowsieve-Sensor header."),
            parameter("site", "query", "Where the sender is; also the X-Flowsieve-Site header."),
            parameter("time_zone", "query", "For times with no zone, such as Europe/Paris."),
            parameter("time_format", "query", "Such as day-first, month-first or none."),
            parameter("column", "query", "FIELD=COLUMN, such as src_ip=client. May be repeated."),
            parameter(
                "Idempotency-Key",
                "header",
                "A batch resent under the same key counts once in incidents.",
                maxLength=MAX_BATCH_ID_CHARS,
            ),
        ],
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": flows, "example": example},
                "application/x-ndjson": _TEXT,
                "text/csv": _TEXT,
                "application/vnd.apache.arrow.stream": _BINARY,
            },
        },
        "responses": {"200": {"description": "The scores.", "content": _json(ScoreReply)}},
    }
