"""Receive request bodies within limits on size, time and total memory."""

import asyncio
import io
import zlib
from collections.abc import Iterator, Mapping

from starlette.types import Receive

from flowsieve.errors import TooLarge, UnreadableFlows
from flowsieve.limits import MAX_BODY_BYTES
from flowsieve.server.replies import Refusal

#: Bodies up to this size are always let in, so large senders cannot lock out small ones.
SMALL_BODY_BYTES = 64 * 2**10
#: Shared by the larger bodies that are arriving or waiting their turn.
BUDGET_BYTES = MAX_BODY_BYTES + 16 * 2**20
BODY_SECONDS = 60


class Budget:
    def __init__(self) -> None:
        self.used = 0


class Reception:
    """One request's share of the budget. Leaving the `with` block gives it back."""

    def __init__(self, budget: Budget, limit: int) -> None:
        self._budget, self._limit, self._held = budget, limit, 0

    def __enter__(self) -> "Reception":
        return self

    def __exit__(self, *_: object) -> None:
        self._budget.used -= self._held

    def _grow(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(
                f"The body is over the limit of {self._limit:,} bytes. Send less at once."
            )
        if size > SMALL_BODY_BYTES:
            if self._budget.used - self._held + size > BUDGET_BYTES:
                raise Refusal(503, "Too many large requests are in progress. Try again shortly.")
            self._budget.used += size - self._held
            self._held = size

    async def receive(self, receive: Receive, headers: Mapping[bytes, bytes]) -> bytes:
        encoding = headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip"):
            raise Refusal(415, "The only Content-Encoding that is understood is gzip.")
        if (declared := int(headers.get(b"content-length", 0))) > self._limit:
            self._grow(declared)
        unzip = _Unzipper() if encoding == b"gzip" else None
        # Unlike joining chunks, this never holds a large body twice.
        body, more = io.BytesIO(), True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise UnreadableFlows("The sender went away before the body was complete.")
                    chunk, more = message.get("body", b""), message.get("more_body", False)
                    for piece in unzip.feed(chunk) if unzip else (chunk,):
                        self._grow(body.tell() + len(piece))
                        body.write(piece)
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from None
        if unzip and not unzip.is_complete:
            raise UnreadableFlows("The gzip body is cut short.")
        return body.getvalue()


class _Unzipper:
    def __init__(self) -> None:
        self._stream = zlib.decompressobj(wbits=31)

    @property
    def is_complete(self) -> bool:
        return self._stream.eof

    def feed(self, data: bytes) -> Iterator[bytes]:
        """A megabyte at a time, so that a limit is met before the memory is taken."""
        try:
            while data or not self._stream.eof:
                if self._stream.eof:  # Files joined end to end are valid gzip.
                    self._stream = zlib.decompressobj(wbits=31)
                piece = self._stream.decompress(data, 2**20)
                data = (
                    self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
                )
                if not piece and not data:
                    return
                yield piece
        except zlib.error as error:
            raise UnreadableFlows(f"The body is not valid gzip: {error}.") from error
