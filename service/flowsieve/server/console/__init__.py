"""The console: static pages that call the same API as everyone else."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from flowsieve.demo import facts
from flowsieve.errors import NotFound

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
def untaught_attack() -> dict[str, str]:
    return facts.untaught_attack()


@router.get("/console/{name:path}")
async def static_file(name: str) -> Response:
    if (path := _FILES.get(name)) is None:
        raise NotFound("The console has no such file.")
    headers = {"Content-Security-Policy": _POLICY}
    return FileResponse(path, headers=headers, media_type=_TYPES[path.suffix])
