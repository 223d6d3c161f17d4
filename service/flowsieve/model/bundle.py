"""A trained model on disk: one graph, the training attacks, normal references and a manifest."""

import hashlib
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from flowsieve.errors import BadBundle, FlowsieveError
from flowsieve.flows import Matrix, Schema
from flowsieve.flows.meters import METERS, meter_of
from flowsieve.limits import MAX_BODY_BYTES
from flowsieve.model.calibration import Calibration

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
FILES = (MANIFEST, "model.onnx", "attacks.npy", "references.npy")
_ADVICE = "Copy the model's folder again, or retrain it with flowsieve train."


class Manifest(msgspec.Struct, frozen=True):
    schema: Schema
    calibration: Calibration
    #: The family of each training attack.
    attack_names: tuple[str, ...]
    seed: int
    #: What training saw and did, as plain JSON values.
    summary: dict[str, Any]
    #: Plain sentences on what the model can and cannot be expected to catch.
    notes: tuple[str, ...] = ()


class _Envelope(msgspec.Struct):
    format_version: int
    checksums: dict[str, str] = {}
    model: Any = None


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graph: bytes
    #: Raw rows, in the schema's order.
    attacks: Matrix
    references: Matrix

    @cached_property
    def id(self) -> str:
        """Changes whenever anything that bears on a score does."""
        manifest = self.manifest
        scale = msgspec.json.encode([manifest.schema, manifest.calibration, manifest.seed])
        return _checksum(self.graph + scale + self.attacks.tobytes() + self.references.tobytes())[
            :12
        ]

    def files(self) -> dict[str, bytes]:
        parts = dict(
            zip(FILES[1:], (self.graph, _npy(self.attacks), _npy(self.references)), strict=True)
        )
        model = msgspec.json.decode(msgspec.json.encode(self.manifest))
        checksums = {MANIFEST: _checksum(msgspec.json.encode(model, order="sorted"))}
        checksums |= {name: _checksum(content) for name, content in parts.items()}
        envelope = msgspec.json.encode(_Envelope(FORMAT_VERSION, checksums, model))
        return {MANIFEST: msgspec.json.format(envelope) + b"\n", **parts}

    @staticmethod
    def from_files(files: Mapping[str, bytes]) -> "Bundle":
        try:
            envelope = msgspec.json.decode(files[MANIFEST], type=_Envelope)
            if envelope.format_version != FORMAT_VERSION:
                raise BadBundle(
                    f"The model has format version {envelope.format_version}, and this Flowsieve "
                    f"reads version {FORMAT_VERSION}. Upgrade Flowsieve, or retrain the model."
                )
            contents = {**files, MANIFEST: msgspec.json.encode(envelope.model, order="sorted")}
            for name in FILES:
                if _checksum(contents[name]) != envelope.checksums.get(name):
                    raise BadBundle(f"The model's {name} does not match its checksum. {_ADVICE}")
            manifest = msgspec.convert(envelope.model, Manifest)
            attacks, references = (np.load(io.BytesIO(files[name])) for name in FILES[2:])
        except KeyError as error:
            raise BadBundle(f"The model lacks its {error.args[0]}. {_ADVICE}") from error
        except (ValueError, EOFError) as error:
            raise BadBundle(f"The model's {MANIFEST} is damaged: {error}. {_ADVICE}") from error
        width = len(manifest.schema.features)
        if attacks.shape != (len(manifest.attack_names), width) or references.shape[1:] != (width,):
            raise BadBundle(f"The model's rows do not fit its columns. {_ADVICE}")
        return Bundle(manifest, files[FILES[1]], attacks, references)

    def zipped(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in self.files().items():
                archive.writestr(name, content)
        return buffer.getvalue()

    @staticmethod
    def from_zip(content: bytes) -> "Bundle":
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                entries = {entry.filename.rpartition("/")[2]: entry for entry in archive.infolist()}
                wanted = {name: entries[name] for name in FILES if name in entries}
                if sum(entry.file_size for entry in wanted.values()) > MAX_BODY_BYTES:
                    raise BadBundle(f"The model is over {MAX_BODY_BYTES >> 20} MiB when unpacked.")
                files = {name: archive.read(entry) for name, entry in wanted.items()}
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise BadBundle(f"This is not a zip of a model's folder: {error}.") from error
        return Bundle.from_files(files)

    @staticmethod
    def load(folder: Path) -> "Bundle":
        if several := models_under(folder):
            raise BadBundle(
                f"{folder} holds a model for each of several sources. Give one of them: "
                f"{', '.join(map(str, several))}."
            )
        if not (folder / MANIFEST).is_file():
            raise BadBundle(
                f"{folder} is not a model: it has no {MANIFEST}. Give the folder that "
                "flowsieve train --out wrote."
            )
        try:
            paths = [folder / name for name in FILES if (folder / name).exists()]
            return Bundle.from_files({path.name: path.read_bytes() for path in paths})
        except (BadBundle, OSError) as error:
            raise BadBundle(f"{folder}: {error}") from error

    def save(self, folder: Path) -> None:
        check_destination(folder)
        replace_folder(folder, {Path(name): content for name, content in self.files().items()})


def replace_folder(folder: Path, files: Mapping[Path, bytes]) -> None:
    """Write all of the files beside `folder`, and only then put them in its place."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix=f".{folder.name}-", dir=folder.parent))
    fresh, previous = work / "fresh", work / "previous"
    try:
        for name, content in files.items():
            (fresh / name).parent.mkdir(parents=True, exist_ok=True)
            (fresh / name).write_bytes(content)
        if folder.exists():
            folder.rename(previous)
        fresh.rename(folder)
    finally:
        if previous.exists() and not folder.exists():
            previous.rename(folder)
        shutil.rmtree(work)


def models_under(folder: Path) -> list[Path]:
    """The subfolders that `train --from` writes for several sources, each named for its source."""
    found = [] if (folder / MANIFEST).exists() else sorted(folder.glob(f"*/{MANIFEST}"))
    return [path.parent for path in found if meter_of(path.parent.name) in METERS]


def check_destination(folder: Path) -> None:
    """Refuse to replace anything but a model. Call it before training, to fail early."""
    if folder.exists() and (
        folder.is_file() or {path.name for path in folder.iterdir()} - {*FILES}
    ):
        raise FlowsieveError(f"{folder} holds something other than a model. Choose another --out.")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _npy(rows: Matrix) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(rows, np.float32))
    return buffer.getvalue()
