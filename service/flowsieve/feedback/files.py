"""The flows for a verdict, read from files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flowsieve.errors import FlowsieveError
from flowsieve.feedback.verdicts import check_count
from flowsieve.inputs import expand, read_as, tables
from flowsieve.sources.registry import head_tables, infer_schema


def flow_objects(paths: Sequence[Path]) -> tuple[list[dict[str, Any]], str | None]:
    """The flows, and their source where the service could not tell it better."""
    objects: list[dict[str, Any]] = []
    meters: set[str] = set()
    for path in expand(paths):
        first, schema = len(objects), infer_schema(head_tables(tables(path)))[0]
        meters.add(schema.meter)
        # A verdict is on measurements, so a time that cannot be read does not spoil it.
        for flows in read_as(path, schema):
            for row, reason in flows.errors.items():
                number = len(objects) - first + row + 1
                raise FlowsieveError(f"{path}: flow {number:,} cannot be read: {reason}.")
            check_count(len(objects) + len(flows))
            objects += flows.objects(schema)
    if len(named := meters - {"unknown"}) > 1:
        raise FlowsieveError(
            f"A verdict is on one source's flows, and these are of: {', '.join(sorted(named))}. "
            "Give one verdict for each."
        )
    # A table's source depends on the models that are running.
    return objects, next(iter(named - {"table"}), None)
