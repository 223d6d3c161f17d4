"""CSV as meters write it and as people save it."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import polars as pl

from flowsieve.errors import UnreadableFlows, WrongColumns
from flowsieve.flows.columns import NSL_KDD, canonical
from flowsieve.flows.meters import LOG_METERS
from flowsieve.flows.schema import Schema, check_header
from flowsieve.sources.formats.cells import Table

#: Stands for a line that cannot be passed on as it is. Every reader rejects it.
DAMAGED_LINE = "(damaged line)"
_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
# Fewer than these may be a line of a title, such as "Exported,Tuesday".
_FEWEST_NAMES = 5
_UNTIDY_CELLS = 250_000
_NUMBER = re.compile(r"\s*[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf(inity)?)\s*", re.IGNORECASE)
_TOTALS = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
_NSL_KDD_ROW = re.compile(r'\s*"?\d+"?([,;\t])"?(tcp|udp|icmp)"?\1')
# AWS writes no header line into CloudWatch. These are the fields of its default format.
_VPC_ROW = re.compile(r"2 (\d+|unknown) eni-\w+( \S+){11}$")
_VPC_HEADER = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes "
    "start end action log-status"
)
_VPC_NAMES = re.compile(r"(?i)(?=.*\b(pkt-)?srcaddr )[\w-]+( [\w-]+){3,} *$")
_ZEEK_NOTES = re.compile(
    r'(?mi)^[\ufeff" ]*#((set_)?separator|empty_field|unset_field|path|open|close|types)\b.*\n?'
)
_ZEEK_FIELDS = re.compile(r'(?mi)^[" ]*#fields[" ]*([,;\t|]) *(.*)')
_ZEEK_PADDED = re.compile(r'(?i)#path\b.*[,;\t|]("")? *\n')
# nfdump ends its CSV with totals, or says that there were none.
_NFDUMP_NAMES = re.compile("(?i)ipkt|firstSeen")
_NFDUMP_END = re.compile(
    r'(?mi)^"?(Summary\W*\n"?flows\W+bytes\W+packets.*\n.*|Summary: total flows.*|No match.*)\n?'
)


class DelimitedReader:
    """Turns consecutive blocks of whole lines into tables, remembering the header."""

    def __init__(self, schema: Schema | None = None) -> None:
        self._schema = schema
        self._header: tuple[str, ...] = ()
        self._header_line = ""
        self._separator = ","

    def rows(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """The lines that hold flows, unparsed, in runs with the header line that each is under."""
        text = self._without_notes(text)
        if not self._header:
            text = self._skip_header(text)
        for lines in self._runs(text):
            yield self._header_line, lines.to_list()

    def read(self, text: str) -> Iterator[Table]:
        text = self._without_notes(text)
        if not self._header:
            text = self._skip_header(text)
        if self._separator == "\t" and "   label" in self._header_line:
            # Stratosphere's labeller adds its columns to a Zeek log with three spaces between.
            text = text.replace("   ", "\t")
            self._header = tuple(_split(self._header_line.replace("   ", "\t"), "\t"))
        table = self._read_clean(text)
        if table is None:
            for lines in self._runs(text):
                # Even a line of one character becomes a whole row of cells.
                step = _UNTIDY_CELLS // len(self._header)
                for start in range(0, max(len(lines), 1), step):
                    yield _without_totals(self._read_rows(lines.slice(start, step)))
        else:
            yield _without_totals(table)

    def _without_notes(self, text: str) -> str:
        """Less the lines that Zeek and nfdump put around their records."""
        if "#" in text:
            # In a spreadsheet, the word before Zeek's names makes every other row a cell longer.
            header = r"\2\1" if _ZEEK_PADDED.search(text, 0, 4_096) else r"\2"
            text = _ZEEK_FIELDS.sub(header, _ZEEK_NOTES.sub("", text))
        from_nfdump = _NFDUMP_NAMES.search(self._header_line or text[:4_096])
        return _NFDUMP_END.sub("", text) if from_nfdump else text

    def _skip_header(self, text: str) -> str:
        *lines, rest = (text.lstrip("\n") + "\n").split("\n", _TITLE_LINES)
        if "\0" in lines[0]:
            raise UnreadableFlows("This is not UTF-8 text. It may be UTF-16: save it as UTF-8.")
        most, start = 1, 0
        for index, line in enumerate(lines):
            if row := _NSL_KDD_ROW.match(line):
                width = line.count(row[1]) + 1
                if not self._header and len(NSL_KDD) - 2 <= width <= len(NSL_KDD):
                    self._header, self._separator, start = NSL_KDD[:width], row[1], index
                    self._header_line = row[1].join(self._header)
                break
            if not self._header and (row := _VPC_ROW.match(line) or _VPC_NAMES.match(line)):
                named = row.re is _VPC_NAMES
                self._header_line, start = line if named else _VPC_HEADER, index + named
                self._header, self._separator = tuple(self._header_line.split(" ")), " "
                break
            separator = max(_SEPARATORS, key=line.count)
            # Once rows have begun, a wider header further on belongs to a second file.
            if line.count(separator) < most - (most >= _FEWEST_NAMES):
                continue
            cells = _split(line, separator)
            names = sum(not _NUMBER.fullmatch(cell) for cell in set(cells) if cell.strip())
            if names > most and names >= 0.8 * len(cells) - 1:
                most, start = names, index + 1
                self._header, self._header_line, self._separator = tuple(cells), line, separator
            elif most > len(cells) / 2:
                break
        if not self._header:
            raise UnreadableFlows(
                "No header line found. Columns are matched by name, so the flows need the line "
                "of column names that the meter wrote."
            )
        check_header(self._header)
        return "\n".join([*lines[start:], rest]).strip("\n")

    def _read_clean(self, text: str) -> Table | None:
        """The fast way, or None if any line needs a closer look."""
        if '"' in text or not text:
            return None
        numeric: tuple[int, ...] = ()
        if self._schema is not None and self._schema.meter not in LOG_METERS:
            with suppress(WrongColumns):  # The reader of the table says so.
                numeric = self._schema.locate(self._header).features[: len(self._schema.numeric)]
        data = text.encode()
        lines = _count(data, "\n") + (not text.endswith("\n"))
        # The parser refuses long rows, so with the right total there can be no short ones.
        if _count(data, self._separator) != lines * (len(self._header) - 1):
            return None
        try:
            cells = self._parse(data, set(numeric))
        except pl.exceptions.PolarsError:
            return None
        # An empty row or a repeated header has no number where the first row has one.
        first = text[: text.find("\n") % (len(text) + 1)].split(self._separator)
        witness = next(
            chain(numeric, (at for at, cell in enumerate(first) if cell.isdecimal())), None
        )
        if cells.height != lines or witness is None:
            return None
        numbers = cells.to_series(witness).cast(pl.Float64, strict=False)
        return None if numbers.has_nulls() else Table(self._header, cells)

    def _runs(self, text: str) -> Iterator[pl.Series]:
        """The lines between headers. While a run is out, `_header` is its header."""
        lines = pl.Series([text]).str.split("\n").explode()
        lines = lines.filter(lines.str.contains(r'[^\s,;|"]'))
        start = 0
        # Meters repeat the header, and files joined end to end may bring another column order.
        numberless = (~lines.str.contains(rf'(^|[{self._separator}])[\s"]*[-+]?\d')).arg_true()
        known = set(map(canonical, self._header))
        separators = lines.gather(numberless).str.count_matches(self._separator, literal=True)
        for index in numberless.filter(separators >= len(known) // 2):
            line = lines[index].lstrip("\ufeff")
            cells = _split(line, self._separator)
            if len(known.intersection(map(canonical, cells))) > len(known) / 2:
                if index > start:
                    yield lines[start:index]
                check_header(cells)
                self._header, self._header_line, start = tuple(cells), line, index + 1
        yield lines[start:]

    def _read_rows(self, lines: pl.Series) -> Table:
        width, separator = len(self._header), self._separator
        if (table := self._read_clean(lines.str.join("\n").item())) is not None:
            return table
        quoted = rf'(^|[{separator}])"([^"]|"")*"'
        bare = lines.str.replace_all(quoted, "$1")
        widths = bare.str.count_matches(separator, literal=True) + 1
        stray_quote = bare.str.contains('"', literal=True)
        bad = (widths != width) | stray_quote
        errors = {
            row: "the row has an unmatched quote"
            if stray_quote[row]
            else "the line holds zero bytes or has no end"
            if lines[row] == DAMAGED_LINE
            else f"the row has {widths[row]} fields and the header has {width}"
            for row in bad.arg_true()
        }
        lines = lines.set(bad, separator * (width - 1))
        try:
            data = lines.str.join("\n").item().encode()
            return Table(self._header, self._parse(data, set()), errors)
        except pl.exceptions.PolarsError as error:
            raise UnreadableFlows(f"The CSV cannot be read: {str(error)[:200]}") from error

    def _parse(self, data: bytes, numeric: set[int]) -> pl.DataFrame:
        types = {
            f"column_{index + 1}": pl.Float64 if index in numeric else pl.String
            for index in range(len(self._header))
        }
        if not data:
            return pl.DataFrame(schema=types)
        return pl.read_csv(data, has_header=False, separator=self._separator, schema=types)


def _without_totals(table: Table) -> Table:
    """A spreadsheet's totals row would pass for one enormous flow."""
    if rows := table.cells.height:
        first = table.cells.item(rows - 1, 0)
        if isinstance(first, str) and _TOTALS.fullmatch(first):
            table.errors[rows - 1] = "the row holds totals, not a flow"
    return table


def _count(data: bytes, mark: str) -> int:
    # `bytes.count` looks at one byte at a time.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(mark)))


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
