import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote

from typer import Argument, Option, Typer

from flowsieve.cli import options
from flowsieve.logs import printable

if TYPE_CHECKING:
    from flowsieve.client import Client

app = Typer(help="Give, list, undo, export and import verdicts.", no_args_is_help=True)


def _client(url: str) -> "Client":
    from flowsieve.client import Client

    return Client(url)


@app.command()
def add(
    verdict: Literal["attack", "benign"],
    flows: Annotated[
        list[Path] | None, Argument(help="Files or folders of the flows to judge.")
    ] = None,
    name: Annotated[str | None, Option(help="What to call matching flows.")] = None,
    incident: Annotated[str | None, Option(help="Judge an incident instead of files.")] = None,
    preview: Annotated[bool, Option("--preview", help="Only say what it would do.")] = False,
    to: options.Url = options.DEFAULT_URL,
) -> None:
    """Confirm an attack, or clear benign flows."""
    from flowsieve.feedback.files import flow_objects

    objects, source = flow_objects(flows) if flows else (None, None)
    request = {"verdict": verdict, "name": name, "incident": incident, "author": getpass.getuser()}
    body = request | {"flows": objects, "source": source}
    answer = (
        _client(to).call("POST", "/verdicts/preview" if preview else "/verdicts", json=body).json()
    )
    if not preview:
        print(f"Stored as {answer['id']}.")
    effect = answer if preview else answer["effect"]
    print(f"{effect['note']} Ordinary traffic affected: {effect['ordinary_share']:.3%}.")


@app.command("list")
def list_verdicts(to: options.Url = options.DEFAULT_URL) -> None:
    """List the stored verdicts, newest first."""
    for one in _client(to).call("GET", "/verdicts").json()["verdicts"]:
        facts = f"{one['id']}  {one['created_at'][:19]}  {one['verdict']:6}  {one['flows']:5} flows"
        print(
            printable(
                f"{facts}  {one['name']}  (by {one['author']})  {one['source'] or ''}".rstrip()
            )
        )


@app.command()
def undo(verdict_id: str, to: options.Url = options.DEFAULT_URL) -> None:
    """Undo a verdict exactly."""
    _client(to).call("DELETE", f"/verdicts/{quote(verdict_id, safe='')}")
    print("Undone.")


@app.command()
def export(file: Path, to: options.Url = options.DEFAULT_URL) -> None:
    """Save every verdict, with its flows, to a file."""
    response = _client(to).call("GET", "/verdicts/export")
    file.write_bytes(response.content)
    print(f"Wrote {len(response.json()['verdicts']):,} verdicts to {file}.")


@app.command("import")
def import_verdicts(file: Path, to: options.Url = options.DEFAULT_URL) -> None:
    """Add the verdicts in an exported file."""
    counts = _client(to).call("POST", "/verdicts/import", content=file.read_bytes()).json()
    print(f"Imported {counts['imported']:,} verdicts; {counts['skipped']:,} were already there.")
