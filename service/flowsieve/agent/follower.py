"""Follow one path through rotation and truncation, reading each whole line once."""

import hashlib
import logging
import os
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from flowsieve.agent.batches import BLOCK_BYTES, Batch, Heading, cut_lines
from flowsieve.agent.rotation import Generation, files_in, rotated
from flowsieve.limits import MAX_LINE_CHARS

_TAIL_BYTES, _OPENING_BYTES = 4_096, 65_536
_FINISHED_KEPT = 8
# Enough for a whole block of any meter's lines, since progress is saved around each batch.
_BATCH_ROWS = 4_000

log = logging.getLogger(__name__)


class Position(msgspec.Struct, frozen=True):
    inode: int = 0
    offset: int = 0
    #: A digest of the bytes just before `offset`. Inodes are reused and files are rewritten in
    #: place, so this is what says that a file is the one that was being read.
    tail: bytes = b""
    #: Rotated files up to this time have been read, or were there before the first start.
    modified: int = 0
    heading: Heading = Heading()
    #: Digests of how the last few finished files began. An archived copy may have a later time.
    finished: tuple[bytes, ...] = ()


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data[-_TAIL_BYTES:]).digest()


def _opening(file: BinaryIO) -> bytes:
    file.seek(0)
    return hashlib.sha256(file.read(_OPENING_BYTES)).digest()


class Follower:
    def __init__(self, path: Path, position: Position | None) -> None:
        self.path = path
        if position is None:
            # The last day by name need not hold the archive's latest file.
            latest = rotated(path)
            earlier = rotated(path, latest[-1].modified if latest else 0)
            position = Position(modified=earlier[-1].modified if earlier else 0)
        self.position = position
        #: Whether the last read left more to read at once.
        self.behind = False
        #: Whether it left text that is not yet a whole line under a header.
        self.holding = False
        # Kept open, so that a file that is deleted or moved far away can still be finished.
        self._open: tuple[BinaryIO, Generation] | None = None

    def read(self) -> list[Batch]:
        """The next lines, if there are any. `position` moves past them."""
        self.behind = False
        try:
            self._open = self._open or self._find()
            return [] if self._open is None else self._read(*self._open)
        except FileNotFoundError:  # Rotation is under way.
            self.behind = True
            return []
        finally:
            # With nothing read there is no telling whether it gets truncated, so look afresh.
            if not self.position.offset:
                self.close()

    def close(self) -> None:
        if self._open is not None:
            self._open[0].close()
        self._open = None

    def _read(self, file: BinaryIO, this: Generation) -> list[Batch]:
        # Looked for first: once a later file has content, the writer has left this one.
        following = self._following(file, this)
        modified = this.modified if this.zipped else os.fstat(file.fileno()).st_mtime_ns
        position, found = self.position, self._unread(file, BLOCK_BYTES)
        if found is not None and len(found[1]) == BLOCK_BYTES and b"\n" not in found[1]:
            found = self._unread(file, MAX_LINE_CHARS)
        if found is None or (following and self._replaces(following, file, this)):
            self.close()
            self.behind = True
            return []
        tail, data = found
        last = following is not None and len(data) < BLOCK_BYTES
        batches, size, heading = cut_lines(data, position.heading, last, _BATCH_ROWS)
        if following and last and size == len(data):
            log.info("%s was rotated. Going on with %s.", self.path, following.path.name)
            self._begin(following.inode, max(modified, position.modified), heading)
            finished = (*position.finished, _opening(file))[-_FINISHED_KEPT:]
            self.position = replace(self.position, finished=finished)
        elif size:
            tail = _digest(tail + data[:size])
            offset = position.offset + size
            self.position = Position(this.inode, offset, tail, modified, heading, position.finished)
        self.behind = following is not None or len(data) >= BLOCK_BYTES
        self.holding = size < len(data)
        return batches

    def _begin(self, inode: int, modified: int, heading: Heading) -> None:
        heading = replace(heading, lines=0, damaged=False)
        self.position = Position(inode, 0, b"", modified, heading, self.position.finished)

    def _unread(self, file: BinaryIO, size: int) -> tuple[bytes, bytes] | None:
        """The bytes before and after the position, or None if the file does not hold it."""
        back = min(self.position.offset, _TAIL_BYTES)
        file.seek(self.position.offset - back)
        data = file.read(back + size)  # One read, so that no truncation comes between the two.
        if back and _digest(data[:back]) != self.position.tail:
            return None
        return data[:back], data[back:]

    def _holds(self, one: Generation) -> bool:
        with one.open() as file:
            return self.position.offset > 0 and self._unread(file, 0) is not None

    def _is_copy(self, one: Generation, current: Generation | None) -> bool:
        """Whether it is an archived copy of the file being read, or of one that was finished."""
        if one == current or not (one.zipped or one.path.parent != self.path.parent):
            return False
        with one.open() as file:
            holds = self.position.offset > 0 and self._unread(file, 0) is not None
            return holds or _opening(file) in self.position.finished

    def _replaces(self, later: Generation, file: BinaryIO, this: Generation) -> bool:
        """Whether this file was swapped for a longer copy of itself, as rsync and editors do."""
        gone = not this.zipped and os.fstat(file.fileno()).st_nlink == 0
        return gone and later.path == self.path and self._holds(later)

    def _following(self, file: BinaryIO, this: Generation) -> Generation | None:
        current = Generation.at(self.path)
        if current is not None and current.inode == this.inode:
            return None
        earlier = rotated(self.path, self.position.modified)
        inodes = [one.inode for one in earlier]
        if this.inode in inodes:
            later = earlier[inodes.index(this.inode) + 1 :]
        else:
            modified = this.modified if this.zipped else os.fstat(file.fileno()).st_mtime_ns
            later = [one for one in earlier if one.modified > modified]
        for one in (*later, current):
            if one is not None and one.size and not self._is_copy(one, current):
                return one
        return None

    def _find(self) -> tuple[BinaryIO, Generation] | None:
        position, current = self.position, Generation.at(self.path)
        files = files_in(self.path.parent)
        earlier = rotated(self.path, position.modified)
        if position.offset:
            same = [one for one in files if one.inode == position.inode and not one.zipped]
            copies = [
                one
                for one in files
                if one.path.name.startswith(self.path.stem) and one.size >= position.offset
                if not one.zipped
            ]
            copies.sort(key=lambda one: one.path != self.path)
            # Compressing may round a file's time down.
            since = position.modified - 2 * 10**9
            archived = [one for one in earlier if one.modified >= since and one not in copies]
            for one in (*same, *copies, *archived):
                if self._holds(one):
                    return one.open(), one
            if current is None:
                return None
            log.warning(
                "%s was truncated or replaced, and no rotated copy was found. Any flows after its "
                "line %d were not sent. Reading the new file from the start.",
                self.path,
                position.heading.lines,
            )
            self._begin(0, position.modified, position.heading)
            return self._find()
        unread = (
            one
            for one in earlier
            if one.inode == position.inode or one.modified > position.modified
            if not self._is_copy(one, current)
        )
        first = next(unread, current)
        return None if first is None else (first.open(), first)
