"""CSV as meters write it and as people save it."""

import csv
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from flowsieve.errors import UnreadableFlows
from flowsieve.flows.columns import NSL_KDD, canonical
from flowsieve.flows.schema import Schema, check_header
from flowsieve.sources.formats.cells import Table

_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
_UNTIDY_CELLS = 250_000
_NUMBER = re.compile(r"\s*[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf(inity)?)\s*", re.IGNORECASE)
_TOTALS = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
_NSL_KDD_ROW = re.compile(r'\s*"?\d+"?([,;\t])"?(tcp|udp|icmp)"?\1')


class DelimitedReader:
    """Turns consecutive blocks of whole lines into tables, remembering the header."""

    def __init__(self, schema: Schema | None = None) -> None:
        self._schema = schema
        self._header: tuple[str, ...] = ()
        self._header_line = ""
        self._separator = ","

    def rows(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """The lines that hold flows, unparsed, in runs with the header line that each is under."""
        if not self._header:
            text = self._skip_header(text)
        for lines in self._runs(text):
            yield self._header_line, lines.to_list()

    def read(self, text: str) -> Iterator[Table]:
        if not self._header:
            text = self._skip_header(text)
        table = self._read_clean(text)
        if table is None:
            for lines in self._runs(text):
                # Even a line of one character becomes a whole row of cells.
                step = _UNTIDY_CELLS // len(self._header)
                for start in range(0, max(len(lines), 1), step):
                    yield _without_totals(self._read_rows(lines.slice(start, step)))
        else:
            yield _without_totals(table)

    def _skip_header(self, text: str) -> str:
        *lines, rest = (text.lstrip("\n") + "\n").split("\n", _TITLE_LINES)
        if "\0" in lines[0]:
            raise UnreadableFlows("This is not UTF-8 text. Save it as CSV in UTF-8.")
        most, start = 1, 0
        for index, line in enumerate(lines):
            if row := _NSL_KDD_ROW.match(line):
                width = line.count(row[1]) + 1
                if not self._header and len(NSL_KDD) - 2 <= width <= len(NSL_KDD):
                    self._header, self._separator, start = NSL_KDD[:width], row[1], index
                    self._header_line = row[1].join(self._header)
                break
            separator = max(_SEPARATORS, key=line.count)
            if line.count(separator) < most:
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
        if self._schema is None or '"' in text:
            return None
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
        if cells.height != lines or not numeric or cells.to_series(numeric[0]).has_nulls():
            return None
        return Table(self._header, cells)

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
