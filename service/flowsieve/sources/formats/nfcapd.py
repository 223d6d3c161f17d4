"""nfcapd's files, through the `nfdump` program. Their layout changes with its version."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from flowsieve.errors import MissingProgram, UnreadableFlows

MAGIC = (b"\x0c\xa5\x01\x00", b"\x0c\xa5\x02\x00", b"\x0c\xa5\x03\x00")
# Named fields, since the columns of `-o csv` differ between versions and lack milliseconds.
_FIELDS = {
    "ts": "%tsr", "td": "%td", "pr": "%pr", "sa": "%sa", "da": "%da", "sp": "%sp", "dp": "%dp",
    "flg": "%flg", "stos": "%tos", "ipkt": "%ipkt", "ibyt": "%ibyt", "opkt": "%opkt",
    "obyt": "%obyt",
}  # fmt: skip
_BLOCK_BYTES = 4 * 2**20


def csv_blocks(path: Path, warn: Callable[[str], None]) -> Iterator[str]:
    """The file's records as blocks of CSV lines. The first has the header."""
    if (program := shutil.which("nfdump")) is None:
        raise MissingProgram(
            "reading nfcapd's files needs the nfdump program. Install it, such as with: "
            "apt install nfdump"
        )
    form = "fmt:" + ",".join(_FIELDS.values())
    command = [program, "-r", str(path.absolute()), "-q", "-N", "-6", "-o", form]
    header, records = ",".join(_FIELDS) + "\n", 0
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, env={**os.environ, "LC_ALL": "C"}
        ) as nfdump,
    ):
        assert nfdump.stdout is not None
        while block := nfdump.stdout.read(_BLOCK_BYTES) + nfdump.stdout.readline():
            if b"," in block:  # With no records, it prints a sentence.
                yield header * (not records) + block.replace(b" ", b"").decode(errors="replace")
                records += block.count(b"\n")
        status = nfdump.wait()
        errors.seek(0)
        complaint = " ".join(errors.read(300).decode(errors="replace").split())
    # It ends with status 0 even when it gives up part of the way.
    if (status or complaint) and not records:
        raise UnreadableFlows(f"nfdump cannot read it: {complaint or f'status {status}'}.")
    if status or complaint:
        warn(f"nfdump read {records:,} records, and then said: {complaint or status}")
    if not records:
        yield header
