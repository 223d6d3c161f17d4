"""What `train --from` and `install` ask of a running service."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from flowsieve.client import Client
from flowsieve.errors import FlowsieveError
from flowsieve.feedback.verdicts import Verdict, read_verdicts
from flowsieve.flows import Schema
from flowsieve.model.bundle import Bundle

_SWAP_SECONDS = 30


class InService(NamedTuple):
    model: str
    source: str
    replicas: int


class Remote:
    """`notify` is told once of each notice, such as that the service sees only some flows."""

    def __init__(self, url: str, notify: Callable[[str], None] = lambda notice: None) -> None:
        self._client, self._notify = Client(url), notify
        self._notices: set[str] = set()
        self.url = self._client.url

    def _get(self, path: str) -> Any:
        return self._client.call("GET", path).json()

    def logged_sources(self) -> list[str]:
        """Those with flows to train on, the fullest first. Refused if the log is off."""
        # A search writes out the flows that are still in memory, so that the status counts them.
        self._client.call("GET", "/flows", params={"limit": 1})
        sources = sorted(self._get("/status")["sources"], key=lambda one: -one["sample_flows"])
        return [one["source"] for one in sources if one["sample_flows"]]

    def sample(self, source: str | None) -> pl.DataFrame:
        """Refused, with the reason, if it has no flows."""
        response = self._client.call("GET", "/flows/sample", params=_naming(source))
        notice = response.headers.get("X-Flowsieve-Notice")
        if notice and notice not in self._notices:
            self._notices.add(notice)
            self._notify(notice)
        return pl.read_parquet(response.content)

    def verdicts(self) -> list[Verdict]:
        return read_verdicts(self._client.call("GET", "/verdicts/export").content)

    def model(self, source: str) -> Bundle | None:
        if all(one["source"] != source for one in self._get("/model")["models"]):
            return None
        bundle = self._client.call("GET", "/model/bundle", params={"source": source})
        return Bundle.from_zip(bundle.content)

    def source_of(self, schema: Schema) -> str:
        """The source that the service would run this model for."""
        tables = [one["source"] for one in self._get("/model")["models"] if one["meter"] == "table"]
        for source in tables if schema.meter == "table" else ():
            # A table keeps its source when its next model uses a few other columns.
            if (running := self.model(source)) and schema.has_source_of(running.manifest.schema):
                return str(source)
        return schema.source

    def install(self, bundle: Bundle, force: bool = False) -> InService:
        answer = self._client.call(
            "PUT", "/model", content=bundle.zipped(), params={"force": force}
        )
        return self._awaited(answer.json())

    def roll_back(self, source: str | None) -> InService:
        answer = self._client.call("POST", "/model/rollback", params=_naming(source))
        return self._awaited(answer.json())

    def _awaited(self, state: dict[str, Any]) -> InService:
        """Return once every replica runs the model that the service has just named."""
        wanted, source = state["model"]["id"], state["model"]["source"]
        deadline = time.monotonic() + _SWAP_SECONDS
        while behind := [one for one in state["replicas"] if one["models"].get(source) != wanted]:
            if time.monotonic() > deadline:
                raise FlowsieveError(
                    f"Model {wanted} is installed, but these replicas have not taken it up: "
                    f"{', '.join(one['name'] for one in behind)}. Their logs say why."
                )
            time.sleep(0.2)
            state = self._get("/model")
        return InService(wanted, source, len(state["replicas"]))


def _naming(source: str | None) -> dict[str, str]:
    return {} if source is None else {"source": source}
