"""Send a file or a folder as it grows, recording each batch before it goes."""

import logging
import time
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from flowsieve.agent import folder
from flowsieve.agent.destinations import FlowsRefused
from flowsieve.agent.follower import Follower
from flowsieve.agent.progress import Progress, ProgressFile
from flowsieve.agent.replay import POLL_SECONDS, file_batches
from flowsieve.agent.rotation import Generation
from flowsieve.agent.sender import Sender
from flowsieve.errors import UnreadableFlows
from flowsieve.sources.formats.files import line_format, naming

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
        progress = self._resume(path, path.name)
        with closing(Follower(path, progress.position)) as follower:
            # An empty or absent file may yet turn out to be a folder or a finished file.
            while not follower.position.heading.kind and not self._stop.requested:
                if path.is_dir():
                    return self._watch_folder(path)
                if path.is_file() and not _can_grow(path):
                    if (
                        self._send_finished(path, progress, path.name).batches
                        and not self._sender.sent
                    ):
                        log.info("%s has been sent before. To repeat it, use flowsieve send.", path)
                    return None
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

    def _watch_folder(self, root: Path) -> None:
        for name in self._saved.names():
            self._resume(root / name, name)
        seen: set[Generation] = set()
        finished, zeek, present = folder.Finished(root), None, None
        forget_at = 0.0
        with ExitStack() as stack:
            while not self._stop.requested:
                files, whole = folder.growing(root), finished.new()
                # It stays open, since Zeek moves it away to rotate it.
                if zeek is None and (path := folder.conn_log(root)):
                    progress = self._saved.load(path.name)
                    zeek = stack.enter_context(closing(Follower(path, progress.position))), progress
                names = {one.path.name for one in files} | ({"conn.log"} if zeek else set())
                if not names and not finished.names and present != names:
                    log.warning("%s holds nothing to follow yet. It takes %s.", root, folder.TAKEN)
                if time.monotonic() > forget_at:
                    self._forget_old(names | finished.names)
                    forget_at = time.monotonic() + 3_600
                for name in whole:
                    self._send_arrived(root / name, name)
                for one in files:
                    if one not in seen and not self._stop.requested:
                        progress = self._saved.load(one.path.name)
                        with closing(Follower(one.path, progress.position)) as follower:
                            self._catch_up(follower, progress)
                if zeek is not None:
                    self._catch_up(*zeek)
                seen, present = set(files), names
                self._stop.wait(POLL_SECONDS)

    def _send_arrived(self, path: Path, name: str) -> None:
        """One damaged file, or one that has expired, must not hold up those after it."""
        progress = self._saved.load(name)
        if progress.sent or self._stop.requested:
            return
        try:
            progress = self._send_finished(path, progress, name)
        except UnreadableFlows as error:
            log.warning("Skipped %s", error)
        except FileNotFoundError:
            return
        else:
            progress.sent = not self._stop.requested
            self._saved.save(name, progress)

    def _forget_old(self, present: set[str]) -> None:
        for name in set(self._saved.names()) - present:
            progress = self._saved.load(name)
            modified = (
                progress.position.modified if progress.position else (progress.version or (0, 0))[1]
            )
            if time.time() - modified / 1e9 > _FORGET_SECONDS:
                self._saved.forget(name)

    def _catch_up(self, follower: Follower, progress: Progress) -> None:
        while not self._stop.requested:
            before = follower.position
            with naming(follower.path):
                batches = follower.read()
            if follower.position != progress.position:
                progress.position, progress.before = follower.position, before
                progress.unsent = batches
                self._deliver(follower.path, progress, follower.path.name)
            if not follower.behind:
                return

    def _send_finished(self, path: Path, progress: Progress, name: str) -> Progress:
        stat = path.stat()
        if progress.version != (version := (stat.st_size, stat.st_mtime_ns)):
            progress = Progress(version=version)
        batches = file_batches(path, options=self._sender.options)
        for batch in islice(batches, progress.batches, None):
            if self._stop.requested:
                break
            progress.unsent, progress.batches = [batch], progress.batches + 1
            self._deliver(path, progress, name)
        return progress

    def _resume(self, path: Path, name: str) -> Progress:
        progress = self._saved.load(name)
        if progress.unsent:
            self._deliver(path, progress, name)
        return progress

    def _deliver(self, path: Path, progress: Progress, name: str) -> None:
        self._saved.save(name, progress)
        while progress.unsent:
            try:
                self._sender.send(progress.unsent[0], str(path))
            except FlowsRefused as refusal:
                # Go back to the file, or replacing it with a right one would change nothing.
                if progress.version is not None:
                    progress.unsent, progress.batches = [], progress.batches - 1
                elif progress.before is not None:
                    progress.unsent, progress.position = [], progress.before
                self._saved.save(name, progress)
                raise FlowsRefused(f"{path}: {refusal}") from refusal
            progress.unsent, progress.before = progress.unsent[1:], None
            self._saved.save(name, progress)


def _can_grow(path: Path) -> bool:
    with path.open("rb") as file:
        return line_format(file.read(4_096)) is not None
