"""Which files of a folder, or of a list, hold flows."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from flowsieve.errors import FlowsieveError, MissingProgram, UnreadableFlows
from flowsieve.flows.columns import identity_places
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.logs import printable
from flowsieve.sources.formats import captures
from flowsieve.sources.formats.files import head_of, naming, read_tables
from flowsieve.sources.formats.records import Records
from flowsieve.sources.logs import log_of
from flowsieve.sources.registry import infer_schema

_CONN_LOG = re.compile(r"conn([-._]+\d.*)?\.log(\.gz)?")
# Each of Zeek's logs is named for its kind, and zeekctl adds the hours that it covers.
_ZEEK_LOG = re.compile(r"[a-z][\w-]*(\.\d\d[-:_]\d\d.*)?\.log(\.gz)?")
_SKIPPED_SHOWN = 5

log = logging.getLogger(__name__)


def flow_files(paths: Sequence[Path], options: ReadOptions = DEFAULT_OPTIONS) -> list[Path]:
    """Files as given, and those in folders. An empty one is left out if there are others."""
    files = [
        one for path in paths for one in (_files_under(path, options) if path.is_dir() else [path])
    ]
    if len(files) < 2 or len(empty := set(filter(_is_empty, files))) == len(files):
        return files
    _say([f"{path}: the file is empty." for path in files if path in empty])
    return [path for path in files if path not in empty]


def _files_under(folder: Path, options: ReadOptions) -> list[Path]:
    paths = sorted(_walk(folder))
    zeek_folders = {path.parent for path in paths if _CONN_LOG.fullmatch(path.name)}
    files, nameless, skipped, other_logs = list[Path](), list[Path](), [], 0
    for path in paths:
        if path.parent in zeek_folders and _is_other_zeek_log(path):
            other_logs += 1
            continue
        try:
            (files if _names_hosts(path, options) else nameless).append(path)
        except MissingProgram:
            raise
        except FlowsieveError as error:
            skipped.append(str(error))
    if files:  # Beside flows, a table with no addresses is something else, such as statistics.
        skipped += [f"{path}: it has no addresses." for path in nameless]
    _say(skipped)
    if other_logs:
        log.warning("%s: skipped %d of Zeek's logs that are not conn.log.", folder, other_logs)
    if not files and not nameless:
        raise UnreadableFlows(f"{folder}: this folder holds no file of flows.")
    return files or nameless


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "nfcapd.current")):
            continue
        # zeekctl's `current` is a link. Following any other could go round in circles.
        if path.is_dir() and (not path.is_symlink() or path.name == "current" != folder.name):
            yield from _walk(path)
        elif path.is_file():
            yield path


def _is_other_zeek_log(path: Path) -> bool:
    """Some, such as conn_long.log, repeat conn.log's rows, so the name must decide."""
    if _CONN_LOG.fullmatch(path.name) or not _ZEEK_LOG.fullmatch(path.name):
        return False
    return path.name.startswith(("conn", "open_")) or bool(re.search(r"\d\d[:_]\d\d", path.name))


def _names_hosts(path: Path, options: ReadOptions) -> bool:
    """Raises if the file holds no flows."""
    if head_of(path).startswith(captures.MAGIC) and not _is_empty(path):
        return True
    heads = list(islice(read_tables(path, options), 2))
    with naming(path):
        if not heads:
            raise UnreadableFlows("the file is empty.")
        if (own := log_of(heads[0].header)) is None:
            kind = infer_schema(heads)[0].kind
            return kind != "table" or "src_ip" in identity_places(heads[0].header)
        records = [Records.of_table(table) for table in heads if table.cells.height]
        raw = own.is_flow if records and not own.is_translated(heads[0].header) else None
        if raw and not any(raw(some).any() for some in records):
            raise UnreadableFlows(f"it begins with no flows. {own.advice}")
    return True


def _is_empty(path: Path) -> bool:
    try:
        head = head_of(path) if path.is_file() else b"?"
    except FlowsieveError:  # Reading it will say what is wrong.
        return False
    return not head.strip(b"\xef\xbb\xbf \r\n") or captures.is_empty(head)


def _say(skipped: Sequence[str]) -> None:
    for reason in skipped[:_SKIPPED_SHOWN]:
        log.warning("Skipped %s", printable(reason))
    if len(skipped) > _SKIPPED_SHOWN:
        log.warning("Skipped %d more files.", len(skipped) - _SKIPPED_SHOWN)
