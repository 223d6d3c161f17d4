"""The console: static pages that call the same API as everyone else."""

from functools import cache
from pathlib import Path

import polars as pl
from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from flowsieve import demo
from flowsieve.errors import NotFound
from flowsieve.scoring.bundle import Bundle

_STATIC = Path(__file__).parent / "static"
# Stated here because some systems' own tables call JavaScript plain text, which browsers refuse.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_FILES = {
    path.relative_to(_STATIC).as_posix(): path
    for path in _STATIC.rglob("*")
    if path.suffix in _TYPES
}
# Trusted Types makes the browser itself refuse to turn a string into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> Response:
    return await static_file("index.html")


@router.get("/console/untaught")
@cache
def untaught_attack() -> dict[str, str]:
    """The attack in the demo's traffic that its model was not taught, for the user to confirm."""
    taught = {*Bundle.load(demo.MODEL).manifest.attack_names}
    flows = pl.read_csv(demo.FLOWS, columns=["label", "src_ip"], infer_schema=False)
    label = pl.col("label")
    untaught = flows.filter(~label.is_in(taught), label.str.to_lowercase() != "benign")
    return {"name": untaught["label"][0], "source": untaught["src_ip"][0]}


@router.get("/console/{name:path}")
async def static_file(name: str) -> Response:
    if (path := _FILES.get(name)) is None:
        raise NotFound("The console has no such file.")
    headers = {"Content-Security-Policy": _POLICY}
    return FileResponse(path, headers=headers, media_type=_TYPES[path.suffix])
