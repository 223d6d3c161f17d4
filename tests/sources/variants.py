"""The same simulated flows, saved in many ways."""

import csv
import gzip
import io
import json

import pandas as pd
import polars as pl
import pyarrow.feather

from flowsieve import demo
from flowsieve.flows.columns import COLUMNS

_LINES = list(csv.reader(gzip.decompress(demo.FLOWS.read_bytes()).decode().splitlines()))
HEADER, *ROWS = (line[:-1] for line in _LINES[:1] + _LINES[1::100])


def as_csv(header, rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue().encode()


def _written(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def _without(*names):
    keep = [index for index, name in enumerate(HEADER) if name not in names]
    return as_csv([HEADER[i] for i in keep], [[row[i] for i in keep] for row in ROWS])


def _replacing(**cells):
    return as_csv(
        HEADER, [[cells.get(n, c) for n, c in zip(HEADER, row, strict=True)] for row in ROWS]
    )


def _twice(second):
    at = HEADER.index("fwd_header_len")
    names = [*HEADER[:at], " Fwd Header Length", *HEADER[at + 1 :], second]
    return as_csv(names, [[*row, row[at]] for row in ROWS])


def _grouped(group, mark):
    marks = str.maketrans({",": group, ".": mark})
    return [[*row[:6], *(f"{float(cell):,}".translate(marks) for cell in row[6:])] for row in ROWS]


_CLEAN = as_csv(HEADER, ROWS)
_FIRST, _REST = as_csv(HEADER, ROWS[:9]), as_csv(HEADER, ROWS[9:])
_COMMAS = [[c.replace(".", ",") if c.count(".") == 1 else c for c in row] for row in ROWS]
_FRAME = pl.read_csv(_CLEAN, infer_schema_length=None)
_OBJECTS = _FRAME.to_dicts()
_JAVA = [COLUMNS[name].spellings.split("|")[-1] or name for name in HEADER]
_CSV = {
    "clean": _CLEAN,
    "reversed columns": as_csv(HEADER[::-1], [row[::-1] for row in ROWS]),
    "other spellings": as_csv(_JAVA, ROWS),
    "upper case and padded": as_csv([f"  {name.upper()} " for name in HEADER], ROWS),
    "padded cells": _CLEAN.replace(b",", b" , "),
    "duplicate column": _twice(" Fwd Header Length"),
    "duplicate column .1": _twice(" Fwd Header Length.1"),
    "unnamed index": as_csv(["", *HEADER], [[n, *row] for n, row in enumerate(ROWS)]),
    "extra columns": as_csv([*HEADER, "note", "x"], [[*row, 'a "b", c', 1] for row in ROWS]),
    "no endpoints": _without("src_ip", "dst_ip", "src_port", "dst_port", "timestamp", "protocol"),
    "unreadable endpoints": _replacing(dst_port="http", timestamp="noon", src_ip="", protocol="?"),
    "ipv6": _replacing(src_ip="2001:db8::1", dst_ip="::ffff:192.0.2.1"),
    "header repeated": _FIRST + _REST,
    "files joined": _FIRST + b"\xef\xbb\xbf" + as_csv(_JAVA[::-1], [r[::-1] for r in ROWS[9:]]),
    "empty rows": _FIRST + (b"," * 81 + b"\n\n") * 50 + _REST.split(b"\n", 1)[1] + b",,,\n \n",
    "title": b"Flows, January\nExported by the sensor\n\n" + _CLEAN,
    "title padded by a spreadsheet": b"Flows" + b"," * 81 + b"\n" + _CLEAN,
    "byte-order mark": b"\xef\xbb\xbf" + _CLEAN,
    "crlf": as_csv(HEADER, ROWS, lineterminator="\r\n"),
    "cr": as_csv(HEADER, ROWS, lineterminator="\r"),
    "no final newline": _CLEAN[:-1],
    "quoted": as_csv(HEADER, ROWS, quoting=csv.QUOTE_ALL),
    "semicolons": b"sep=;\n" + as_csv(HEADER, _COMMAS, delimiter=";"),
    "quoted decimal commas": as_csv(HEADER, _COMMAS),
    "thousands commas": as_csv(HEADER, _grouped(",", ".")),
    "thousands points": as_csv(HEADER, _grouped(".", ","), delimiter=";"),
    "thousands spaces": as_csv(HEADER, _grouped("\xa0", ","), delimiter=";"),
    "tabs": as_csv(HEADER, ROWS, delimiter="\t"),
    "stray byte": as_csv([*HEADER, "note"], [[*r, "a?b"] for r in ROWS]).replace(b"?", b"\x96"),
}

#: By name: the content, and its format as a request body if it can be one.
VARIANTS = {name: (content, "csv") for name, content in _CSV.items()} | {
    "json": (json.dumps(_OBJECTS).encode(), "json"),
    "json indented": (b"\xef\xbb\xbf" + json.dumps(_OBJECTS, indent=2).encode(), "json"),
    "json strings": (
        json.dumps([dict(zip(HEADER, r, strict=True)) for r in ROWS]).encode(),
        "json",
    ),
    "json keys differing by row": (
        json.dumps(
            [{f"x{n}": {}, **dict(reversed(o.items()))} for n, o in enumerate(_OBJECTS)]
        ).encode(),
        "json",
    ),
    "ndjson": ("".join(json.dumps(flow) + "\r\n\n" for flow in _OBJECTS).encode(), "ndjson"),
    "parquet": (_written(_FRAME.write_parquet), None),
    "parquet from pandas": (_written(pd.DataFrame(_OBJECTS).to_parquet, index=True), None),
    "arrow file": (_written(_FRAME.write_ipc), "arrow"),
    "arrow stream": (_written(_FRAME.write_ipc_stream), "arrow"),
    "arrow compressed": (_written(_FRAME.write_ipc_stream, compression="zstd"), "arrow"),
    "feather": (_written(lambda to: pyarrow.feather.write_feather(_FRAME.to_arrow(), to)), "arrow"),
}
