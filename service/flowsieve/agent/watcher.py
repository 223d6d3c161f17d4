"""Send a file or a folder as it grows, recording each batch before it goes."""

import logging
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

from flowsieve.agent.destinations import FlowsRefused
from flowsieve.agent.follower import Follower
from flowsieve.agent.progress import Progress, ProgressFile
from flowsieve.agent.replay import POLL_SECONDS, file_batches, head_of
from flowsieve.agent.rotation import Generation, files_in
from flowsieve.agent.sender import Sender
from flowsieve.sources.formats.files import line_format, naming

_SUFFIXES = (".csv", ".tsv", ".ndjson", ".jsonl")
_FORGET_SECONDS = 30 * 86_400
_HOLD_SECONDS = 10

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, sender: Sender, saved: ProgressFile) -> None:
        self._sender, self._saved, self._stop = sender, saved, sender.stop
        self._held_since: float | None = time.monotonic()

    def watch(self, path: Path) -> None:
        """Runs until it is stopped, unless the file is in a format that cannot grow."""
        if not path.exists():
            log.info("Waiting for %s to appear.", path)
        progress = self._resume(path)
        with closing(Follower(path, progress.position)) as follower:
            # An empty or absent file may yet turn out to be a folder or a finished file.
            while not follower.position.heading.kind and not self._stop.requested:
                if path.is_dir():
                    return self._watch_folder(path)
                if path.is_file() and line_format(head_of(path)) is None:
                    return self._send_finished(path, progress)
                self._poll(follower, progress)
            while not self._stop.requested:
                self._poll(follower, progress)

    def _poll(self, follower: Follower, progress: Progress) -> None:
        before = follower.position
        self._catch_up(follower, progress)
        if not follower.holding or follower.position != before:
            self._held_since = time.monotonic()
        elif self._held_since is not None and time.monotonic() - self._held_since > _HOLD_SECONDS:
            log.info("%s ends in an unfinished line, or has no flows yet.", follower.path)
            self._held_since = None
        self._stop.wait(POLL_SECONDS)

    def _watch_folder(self, folder: Path) -> None:
        for name in self._saved.names():
            self._resume(folder / name)
        seen: set[Generation] = set()
        while not self._stop.requested:
            files = [
                one
                for one in files_in(folder)
                if one.path.suffix.lower() in _SUFFIXES and not one.path.name.startswith(".")
            ]
            if {one.path for one in files} != {one.path for one in seen}:
                self._forget_old({one.path.name for one in files})
            for one in files:
                if one not in seen and not self._stop.requested:
                    progress = self._saved.load(one.path.name)
                    with closing(Follower(one.path, progress.position)) as follower:
                        self._catch_up(follower, progress)
            seen = set(files)
            self._stop.wait(POLL_SECONDS)

    def _forget_old(self, present: set[str]) -> None:
        for name in set(self._saved.names()) - present:
            position = self._saved.load(name).position
            if position is None or time.time() - position.modified / 1e9 > _FORGET_SECONDS:
                self._saved.forget(name)

    def _catch_up(self, follower: Follower, progress: Progress) -> None:
        while not self._stop.requested:
            before = follower.position
            with naming(follower.path):
                batches = follower.read()
            if follower.position != progress.position:
                progress.position, progress.before = follower.position, before
                progress.unsent = batches
                self._deliver(follower.path, progress)
            if not follower.behind:
                return

    def _send_finished(self, path: Path, progress: Progress) -> None:
        stat = path.stat()
        if progress.version != (version := (stat.st_size, stat.st_mtime_ns)):
            progress = Progress(version=version)
        for batch in islice(file_batches(path), progress.batches, None):
            if self._stop.requested:
                return
            progress.unsent, progress.batches = [batch], progress.batches + 1
            self._deliver(path, progress)
        if not self._sender.sent and progress.batches:
            log.info("%s has been sent before. To repeat it, use flowsieve send.", path)

    def _resume(self, path: Path) -> Progress:
        progress = self._saved.load(path.name)
        if progress.unsent:
            self._deliver(path, progress)
        return progress

    def _deliver(self, path: Path, progress: Progress) -> None:
        self._saved.save(path.name, progress)
        while progress.unsent:
            try:
                self._sender.send(progress.unsent[0], str(path))
            except FlowsRefused as refusal:
                # Go back to the file, or replacing it with a right one would change nothing.
                if progress.version is not None:
                    progress.unsent, progress.batches = [], progress.batches - 1
                elif progress.before is not None:
                    progress.unsent, progress.position = [], progress.before
                self._saved.save(path.name, progress)
                raise FlowsRefused(f"{path}: {refusal}") from refusal
            progress.unsent, progress.before = progress.unsent[1:], None
            self._saved.save(path.name, progress)
